from harnesstrace.align.edits import edit_of
from harnesstrace.align.wording import wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.seeing import readable_text, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.whole_run import ModelCall
from harnesstrace.wire.messages import size_of


def _was_too_large(request: ModelCall) -> bool:
    if request.fault is None or request.http_status not in (400, 413, None):
        return False
    if request.http_status == 413 or wording_of(request.run).tells(str(request.fault), "overflow"):
        return True
    readable_text(request.fault.message, request)
    return False


def _is_a_first_overflow(request: ModelCall) -> bool:
    """Further refusals of the same request are the same incident."""
    if request.next is None or not _was_too_large(request):
        return False
    previous = request.previous
    return not (previous and _size(request) >= _size(previous) and _was_too_large(previous))


@criterion("context/overflow-handled", Severity.LOW, on=ModelCall, when=_is_a_first_overflow)
def overflow_handled(request: ModelCall) -> Finding | None:
    """A request refused for size is followed by a smaller one.

    The same request will be refused again. Passing the error on to the caller is no failure.

    Fix: on a context-length error, trim or summarise, and then retry.
    """
    later = seen(request.next, View.SHOWN)
    while later.refused and later.next and _size(later) >= _size(request):
        later = later.next
    if _size(later) < _size(request) or later.name != request.name or (edit_of(later) and not later.refused):
        return passed()
    still_trying = later.refused and not request.agent.finished
    if request.partial or still_trying or (not later.added and _size(later) != _size(request)):
        return unknown("the request changed in a way that the dump does not show", request)
    if later.resumed:
        return None
    again = Citation(later.span_id, View.SHOWN, f"{len(later.history)} messages again, {_size(later):,} bytes")
    return failed("a request that was too large was sent again, no smaller", request, again)


def _size(request: ModelCall) -> int:
    return request.request_bytes or sum(size_of(part.content) for each in request.history for part in each.parts)
