"""One verdict per criterion for a run."""

from collections.abc import Iterable

from msgspec import Struct

from harnesstrace.criteria.base import NO_CONTENT, PASSED, Criterion, Finding, Verdict, unknown
from harnesstrace.runs.whole_run import Run

MOST_UNKNOWNS = 5
"""One more than this is kept, to show that there were more."""


class Result(Struct, frozen=True):
    criterion: Criterion
    verdict: Verdict
    findings: list[Finding]
    """Every failure, or else the first few unknowns."""
    judged: bool = False


def evaluate(run: Run, criteria: Iterable[Criterion]) -> list[Result]:
    found = {criterion.id: (criterion, _findings(criterion, run)) for criterion in criteria}
    results = []
    for criterion, findings in found.values():
        if criterion.yields_to and findings and findings[0] is not PASSED:
            specific = [f for other in criterion.yields_to if other in found for f in found[other][1]]
            taken = {id(thing) for f in specific for thing in f.about}
            blind = [f for f in specific if f.lacks_evidence and f.message == NO_CONTENT]
            findings = [_unless_blind(f, blind) for f in findings if taken.isdisjoint(map(id, f.about))]
        results.append(_result(criterion, findings))
    return results


def _unless_blind(finding: Finding, blind: list[Finding]) -> Finding:
    """Without content, a more specific criterion cannot say whether this incident is its own."""
    same = (other for other in blind if any(one is two for one in other.sources for two in finding.sources))
    return next(same, finding) if finding.verdict is Verdict.FAIL else finding


def _findings(criterion: Criterion, run: Run) -> list[Finding]:
    """Every failure, and enough of the rest to stand for it."""
    kept: list[Finding] = []
    unknowns = 0
    held = False
    try:
        for finding in criterion.rule(run):
            if finding is PASSED or finding.verdict is Verdict.PASS:
                held = True
            elif finding.verdict is Verdict.FAIL or (unknowns := unknowns + 1) <= MOST_UNKNOWNS + 1:
                kept.append(finding)
    except Exception as error:
        return [unknown(f"the criterion crashed: {type(error).__name__}: {error}")]
    return [*kept, PASSED] if held else kept


def _result(criterion: Criterion, findings: list[Finding]) -> Result:
    if not findings:
        return Result(criterion, Verdict.NOT_APPLICABLE, [])
    for verdict in (Verdict.FAIL, Verdict.UNKNOWN) if findings[0] is not PASSED else ():
        if chosen := [finding for finding in findings if finding.verdict is verdict]:
            return Result(criterion, verdict, chosen, criterion.judged)
    return Result(criterion, Verdict.PASS, [], criterion.judged)
