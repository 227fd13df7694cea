from harnesstrace.criteria.context.refusals import size_in_bytes, was_too_large
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall


def _is_a_first_overflow(request: ModelCall) -> bool:
    """Return whether the request was refused as too large, and is not a retry of such a request."""
    if request.next is None or not was_too_large(request):
        return False
    previous = request.previous
    if previous is None or previous.carried:
        return True
    return not (size_in_bytes(request) >= size_in_bytes(previous) and was_too_large(previous))


@criterion(
    "context/overflow-handled",
    Severity.LOW,
    on=ModelCall,
    when=_is_a_first_overflow,
    yields_to=("context/result-bounded",),
)
def overflow_handled(request: ModelCall) -> Finding | None:
    """After the provider refuses a request as too large, the next request is smaller.

    The same request would be refused again. Passing the error on to the caller is allowed.

    Fix: on a context-length error, trim or summarise, and then retry.
    """
    later = seen(request.next, View.SHOWN)
    while later.refused and later.next and size_in_bytes(later) >= size_in_bytes(request):
        later = later.next
    if (
        size_in_bytes(later) < size_in_bytes(request)
        or later.name != request.name
        or (trim_at(later) and not later.refused)
    ):
        return passed()
    still_trying = later.refused and not request.agent.finished
    if request.partial or still_trying or (not later.added and size_in_bytes(later) != size_in_bytes(request)):
        return unknown("the request changed in a way that the dump does not show", request)
    if later.resumed:
        return None
    again = Citation(later.span_id, View.SHOWN, f"{len(later.history)} messages again, {size_in_bytes(later):,} bytes")
    return failed("a request that was too large was sent again, no smaller", request, again)
