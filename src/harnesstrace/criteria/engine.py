"""Walks a run for each criterion, and gives each incident to the most specific one."""

from collections.abc import Iterable
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.criteria.definition import Criterion, Layer
from harnesstrace.criteria.requirements import MissingEvidence, require
from harnesstrace.criteria.verdicts import NO_CONTENT, PASSED, Finding, Verdict, missing, unknown
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run
from harnesstrace.runs.model.steps import Step

MOST_UNKNOWNS: Final = 5
"""One more than this is kept, to show that there were more."""
CRASHED: Final = "the criterion crashed"
_WIRE: Final = frozenset((View.ASKED, View.SHOWN))


class Result(Struct, frozen=True):
    """A run's verdict on one criterion, in one layer."""

    criterion: Criterion
    layer: Layer
    verdict: Verdict
    findings: list[Finding]
    """Every failure, or else the first few unknowns."""
    challenged: bool = False
    """The criterion's hazard arose, and the verdict on it was decided."""
    judged: bool = False


class _Tally(Struct, gc=False):
    """What one criterion said of all its subjects."""

    failures: list[Finding] = []
    unknowns: list[Finding] = []
    textless: dict[int, Finding] = {}
    """By incident, where it could not be decided for want of the text."""
    crash: Finding | None = None
    held: bool = False
    challenged: bool = False

    def add(self, finding: Finding, subject: object, challenged: bool) -> None:
        if finding is PASSED or finding.verdict is Verdict.PASS:
            self.held = True
            self.challenged |= challenged
        elif finding.verdict is Verdict.FAIL:
            self.failures.append(finding if finding.about else replace(finding, about=_incident(subject)))
        elif finding.verdict is Verdict.UNKNOWN:
            if len(self.unknowns) <= MOST_UNKNOWNS:
                self.unknowns.append(finding)
            if finding.message is NO_CONTENT:
                self.textless.update((id(each), finding) for each in finding.about or _incident(subject))


def evaluate(run: Run, criteria: Iterable[Criterion]) -> list[Result]:
    """A result for each criterion, and another for one that gave advice or crashed beside its verdict."""
    tallies = {criterion.id: (criterion, _walk(criterion, run)) for criterion in criteria}
    results, enforced = [], run.policy.enforce
    for criterion, tally in tallies.values():
        failures, unknowns = tally.failures, tally.unknowns
        if not (failures or unknowns or tally.crash or criterion.id in enforced):
            results.append(_quiet_results(criterion)[tally.held + tally.challenged])
            continue
        if failures and run.earlier_requests:
            failures = [each for each in failures if not _is_all_past(each, run)]
        if failures and criterion.yields_to:
            specific = [tallies[other][1] for other in criterion.yields_to if other in tallies]
            failures, doubts = _not_taken(failures, specific)
            unknowns = [*unknowns, *doubts]
        results += _results(criterion, run, tally, failures, unknowns)
    return results


@once
def _quiet_results(criterion: Criterion) -> list[Result]:
    """Nearly every result is one of these: it did not apply, it held, or it held under a challenge."""
    forms = ((Verdict.NOT_APPLICABLE, False), (Verdict.PASS, False), (Verdict.PASS, True))
    return [
        Result(criterion, criterion.layer, verdict, [], challenged, criterion.judged and verdict is Verdict.PASS)
        for verdict, challenged in forms
    ]


def _is_all_past(failure: Finding, run: Run) -> bool:
    """All its evidence lies in earlier runs, which have the finding."""
    return bool(failure.sources) and all(source.cite().span_id not in run.spans for source in failure.sources)


def _walk(criterion: Criterion, run: Run) -> _Tally:
    tally = _Tally()
    if criterion.invariant and not run.model_calls and _WIRE.intersection(criterion.needs):
        tally.add(missing(View.ASKED), run, False)
        return tally
    try:
        when, invariant = criterion.when, criterion.invariant
        for subject in criterion.subjects(run):
            if type(subject) is Finding:
                tally.add(subject, None, False)
                continue
            try:
                challenged = when(subject) if when else not invariant
                if challenged or invariant:
                    _judge(criterion, subject, tally, bool(challenged))
            except MissingEvidence as lack:
                tally.add(lack.finding, subject, False)
    except MissingEvidence as lack:
        tally.add(lack.finding, run, False)
    except Exception as error:
        tally.crash = unknown(f"{CRASHED}: {type(error).__name__}: {error}")
    return tally


def _judge(criterion: Criterion, subject: object, tally: _Tally, challenged: bool) -> None:
    for view in criterion.needs:
        require(subject, view)
    said = criterion.rule(subject)
    if said is PASSED:
        tally.held, tally.challenged = True, tally.challenged or challenged
        return
    for finding in (said,) if isinstance(said, Finding) else said or ():
        tally.add(finding, subject, challenged)


def _incident(subject: object) -> tuple[object, ...]:
    if subject is None or isinstance(subject, Run):
        return ()
    return (subject if isinstance(subject, Step) else getattr(subject, "call", subject),)


def _not_taken(failures: list[Finding], specific: list[_Tally]) -> tuple[list[Finding], list[Finding]]:
    """The failures that no more specific criterion has, and an unknown for each that one might have with the text."""
    taken = {id(thing) for tally in specific for each in tally.failures if not each.is_advice for thing in each.about}
    standing, doubts = [], []
    for failure in failures:
        incident = [id(thing) for thing in failure.about]
        if not taken.isdisjoint(incident):
            continue
        if blind := [tally.textless[key] for tally in specific for key in incident if key in tally.textless]:
            doubts.append(blind[0])
        else:
            standing.append(failure)
    return standing, doubts


def _results(
    criterion: Criterion, run: Run, tally: _Tally, failures: list[Finding], unknowns: list[Finding]
) -> list[Result]:
    layer, advice = criterion.layer, []
    if criterion.id in run.policy.enforce:
        layer = Layer.HARNESS if layer is Layer.ADVICE else layer
    elif failures and layer is not Layer.ADVICE:
        advice = [each for each in failures if each.is_advice]
        failures = [each for each in failures if not each.is_advice]
    results = []
    if failures:
        results.append(Result(criterion, layer, Verdict.FAIL, failures, True, criterion.judged))
    if tally.crash:  # Reported even beside a failure, since the remaining subjects were never checked.
        results.append(Result(criterion, layer, Verdict.UNKNOWN, [tally.crash], False, criterion.judged))
    if not results and unknowns:
        results.append(Result(criterion, layer, Verdict.UNKNOWN, unknowns, False, criterion.judged))
    if not results and tally.held:
        results.append(Result(criterion, layer, Verdict.PASS, [], tally.challenged, criterion.judged))
    if advice:
        results.append(Result(criterion, Layer.ADVICE, Verdict.FAIL, advice, True))
    return results or [Result(criterion, layer, Verdict.NOT_APPLICABLE, [])]
