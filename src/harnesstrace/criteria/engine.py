"""Checks each criterion where its trigger is, and gives each incident to the most specific criterion."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Final, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.criteria.definition import Criterion, Layer
from harnesstrace.criteria.requirements import MissingEvidence, require
from harnesstrace.criteria.verdicts import NO_CONTENT, PASSED, Finding, Verdict, missing, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run
from harnesstrace.runs.model.steps import Step

MOST_UNKNOWNS: Final = 5
"""One more than this is kept, to show that there were more."""
CRASHED: Final = "the criterion crashed"
_PASS: Final = Verdict.PASS
_WIRE: Final = frozenset((View.ASKED, View.SHOWN))


class Result(Struct, frozen=True):
    """A run's verdict on one criterion, in one layer."""

    criterion: Criterion
    layer: Layer
    verdict: Verdict
    findings: list[Finding]
    """Every failure, or else every unexplained difference, or else the first few unknowns."""
    challenged: bool = False
    """The criterion's hazard arose, and the verdict on it was decided."""
    judged: bool = False
    differences: Sequence[Finding] = ()
    """Beside failures, the unexplained differences."""
    unknowns: Sequence[Finding] = ()
    """Beside failures or differences, the first few unknowns. They count if the policy accepts all the rest."""


class _Tally(Struct, gc=False):
    """What one criterion said of all its subjects."""

    failures: list[Finding] = []
    """With the unexplained differences."""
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
        elif finding.verdict is Verdict.FAIL or finding.is_unexplained:
            self.failures.append(finding if finding.about else replace(finding, about=_incident(subject)))
        elif finding.verdict is Verdict.UNKNOWN:
            if len(self.unknowns) <= MOST_UNKNOWNS:
                self.unknowns.append(finding)
            if finding.message is NO_CONTENT:
                self.textless.update((id(each), finding) for each in finding.about or _incident(subject))


Tallies: TypeAlias = dict[str, tuple[Criterion, _Tally]]
"""By id, the criteria that were triggered in one run."""


def evaluate(run: Run, criteria: Iterable[Criterion]) -> list[Result]:
    """Return the results of the criteria that applied. One that gave advice or crashed may have several."""
    return results_of(run, check_runs([run], criteria)[0])


def check_runs(runs: Sequence[Run], criteria: Iterable[Criterion]) -> list[Tallies]:
    """Apply each criterion in turn to those subjects of all the runs that trigger it."""
    found: list[Tallies] = [{} for _ in runs]
    for criterion in criteria:
        for number, tally in _check(criterion, runs).items():
            found[number][criterion.id] = criterion, tally
    return found


def results_of(run: Run, tallies: Tallies) -> list[Result]:
    """Decide a run's results, leaving each incident to the most specific criterion."""
    results = []
    for criterion, tally in tallies.values():
        failures, unknowns = tally.failures, tally.unknowns
        if tally.held and not (failures or unknowns or tally.crash):
            layer = criterion.layer_under(run.policy.enforce)
            results.append(Result(criterion, layer, _PASS, [], tally.challenged, criterion.judged))
            continue
        if failures and run.earlier_requests:
            failures = [each for each in failures if not _is_all_past(each, run)]
        if failures and criterion.yields_to:
            specific = [tallies[other][1] for other in criterion.yields_to if other in tallies]
            failures, doubts = _not_taken(failures, specific)
            unknowns = [*unknowns, *doubts]
        results += _results(criterion, run, tally, failures, unknowns)
    return results


def _is_all_past(failure: Finding, run: Run) -> bool:
    """Tell whether all of a failure's evidence lies in earlier runs, which report it themselves."""
    return bool(failure.sources) and all(source.cite().span_id not in run.spans for source in failure.sources)


def _check(criterion: Criterion, runs: Sequence[Run]) -> dict[int, _Tally]:
    """Return a tally for each run in which the criterion was triggered, by the run's position."""
    tallies: defaultdict[int, _Tally] = defaultdict(_Tally)
    subjects, when, invariant = criterion.subjects, criterion.when, criterion.invariant
    needs_a_model_call = invariant and not _WIRE.isdisjoint(criterion.needs)
    for number, run in enumerate(runs):
        try:
            if needs_a_model_call and not run.model_calls:
                raise MissingEvidence(missing(View.ASKED))
            for subject in subjects(run):
                try:
                    if type(subject) is Finding:
                        tallies[number].add(subject, None, False)
                    elif when(subject) if when else not invariant:
                        _apply_rule(criterion, subject, tallies[number], challenged=True)
                    elif invariant:
                        _apply_rule(criterion, subject, tallies[number], challenged=False)
                except MissingEvidence as lack:
                    tallies[number].add(lack.finding, subject, False)
        except MissingEvidence as lack:
            tallies[number].add(lack.finding, run, False)
        except Exception as error:
            tallies[number].crash = unknown(f"{CRASHED}: {type(error).__name__}: {error}")
    return tallies


def _apply_rule(criterion: Criterion, subject: Any, tally: _Tally, challenged: bool) -> None:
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
    """Drop the failures that a more specific criterion reports. Where it lacked the text, return its unknown."""
    reported = [each for tally in specific for each in tally.failures if not (each.is_advice or each.is_unexplained)]
    taken = {id(thing) for each in reported for thing in each.about}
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
    layer, advice = criterion.layer_under(run.policy.enforce), []
    differences = [each for each in failures if each.is_unexplained]
    failures = [each for each in failures if not each.is_unexplained]
    if failures and layer is not Layer.ADVICE and criterion.id not in run.policy.enforce:
        advice = [each for each in failures if each.is_advice]
        failures = [each for each in failures if not each.is_advice]
    results = []
    if failures:
        results.append(Result(criterion, layer, Verdict.FAIL, failures, True, criterion.judged, differences, unknowns))
    if tally.crash:  # Reported even beside a failure, since the remaining subjects were never checked.
        results.append(Result(criterion, layer, Verdict.UNKNOWN, [tally.crash], False, criterion.judged))
    if not results and (differences or unknowns):
        found = differences or unknowns
        results.append(Result(criterion, layer, Verdict.UNKNOWN, found, False, criterion.judged, (), unknowns))
    if not results and tally.held:
        results.append(Result(criterion, layer, Verdict.PASS, [], tally.challenged, criterion.judged))
    if advice:
        results.append(Result(criterion, Layer.ADVICE, Verdict.FAIL, advice, True))
    return results
