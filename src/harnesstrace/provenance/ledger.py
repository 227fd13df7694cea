"""Checks the six invariants on each kind of subject, and lists their violations."""

from harnesstrace.provenance.answers import Answer
from harnesstrace.provenance.breaches import Violation
from harnesstrace.provenance.graph import first_hop, hops_of
from harnesstrace.provenance.invariants import confined, delivered, in_place, once, sourced, unchanged
from harnesstrace.provenance.items import Hop
from harnesstrace.runs.model import caching
from harnesstrace.runs.model.run import Run


def _at_a_hop(hop: Hop) -> list[Violation]:
    request = hop.call
    if request.partial or (request.previous and request.previous.partial):
        return []
    repeated = list(once.at_a_hop(hop))
    if request.previous is None:
        return repeated
    checks = (delivered.at_a_hop, delivered.passed_over, unchanged.at_a_hop, in_place.at_a_hop, sourced.at_a_hop)
    doubled = {edge for violation in repeated for edge in violation.edges}
    return repeated + [each for check in checks for each in check(hop) if doubled.isdisjoint(each.edges)]


@caching.once
def in_the_history(run: Run) -> dict[str, list[Violation]]:
    """Return the violations in all of a run's requests, by the criterion that reports them."""
    hops = [*(first_hop(each) for each in run.model_calls if each.previous is None and not each.partial), *hops_of(run)]
    found = [violation for hop in hops for violation in _at_a_hop(hop)]
    for call, shown in run.answered:
        if not call.runs or call.result is None or call.result.content != shown.content:
            found += [*once.of_a_result(call), *sourced.of_a_result(call), *confined.of_a_result(call)]
    by_criterion: dict[str, list[Violation]] = {}
    for violation in found:
        by_criterion.setdefault(violation.breach.criterion, []).append(violation)
    return by_criterion


def of_the_answer(answer: Answer) -> list[Violation]:
    """Return the answer's violations under the first invariant that has any, since the later ones follow from those."""
    found = [*sourced.of_the_answer(answer)] or [*delivered.of_the_answer(answer)] or [*once.of_the_answer(answer)]
    if not found and answer.last.text and not answer.last.calls and answer.text.strip():
        found += unchanged.of_the_answer(answer)
    return found
