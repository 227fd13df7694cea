"""Gives each violation of an invariant its verdict: excused, a finding, advice or an unexplained difference."""

from collections.abc import Iterable, Iterator

from harnesstrace.criteria.requirements import partial_requests
from harnesstrace.criteria.verdicts import Finding, advised, failed, no_content, passed, unexplained, unknown
from harnesstrace.provenance import ledger
from harnesstrace.provenance.allowances import Evidence, best_excuse, mark
from harnesstrace.provenance.breaches import End, Violation
from harnesstrace.provenance.graph import hops_of
from harnesstrace.runs.model.run import Run


def verdicts_on(violations: Iterable[Violation]) -> list[Finding]:
    """Return the verdicts on the violations that stand. A loss that the model is told of counts as a pass."""
    return [verdict for violation in violations if (verdict := _verdict_on(violation))]


def in_the_history(run: Run, criterion_id: str) -> Iterator[Finding]:
    """Yield a criterion's verdicts on a run's requests, and an unknown for each whose changes cannot be read."""
    yield from verdicts_on(ledger.in_the_history(run).get(criterion_id, ()))
    for hop in hops_of(run):
        if hop.unseen:
            yield no_content(hop.call.cite_request())


def unread_requests(run: Run) -> Iterator[Finding]:
    """Yield an unknown if the dump holds a request only in part, so that nothing follows from what it lacks."""
    if any(each.partial for each in run.model_calls) or any(hop.previous.partial for hop in hops_of(run)):
        yield partial_requests()


def _verdict_on(violation: Violation) -> Finding | None:
    breach, sides, about = violation.breach, violation.sides, violation.about
    message = breach.message.format(count=violation.count)
    evidence, allowance = best_excuse(violation) or (None, None)
    if violation.hop and violation.hop.unseen:
        return no_content(*sides)
    if allowance and evidence is Evidence.EXCUSES:
        return passed() if allowance.weigh is mark else None
    if any(not edge.whole and not isinstance(edge.source.content, str) for edge in violation.edges):
        return no_content(*sides)
    if allowance and evidence is Evidence.UNSEEN:
        return unknown(f"{message}: {allowance.doubt}", *sides)
    if allowance:
        return unexplained(f"{message}: {allowance.doubt}", *sides, about=about)
    if breach.end is End.UNEXPLAINED:
        return unexplained(message, *sides, about=about)
    return advised(message, *sides, about=about) if breach.end is End.ADVICE else failed(message, *sides, about=about)
