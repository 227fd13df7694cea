from harnesstrace.align.turns import opens_turn, turn_of
from harnesstrace.criteria.context.refusals import Refusal, why_refused
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown
from harnesstrace.runs.model.run import ModelCall


def _was_called_malformed(request: ModelCall) -> bool:
    return request.http_status in (400, 422) and why_refused(request) in (Refusal.MALFORMED, Refusal.UNCLEAR)


@criterion(
    "context/request-accepted",
    Severity.MEDIUM,
    on=ModelCall,
    when=_was_called_malformed,
    yields_to=(
        "context/history-valid",
        "context/reasoning-returned",
        "context/nothing-repeated",
        "tools/call-answered",
    ),
)
def request_accepted(request: ModelCall) -> Finding | None:
    """The provider does not refuse a request as malformed.

    Refusals over a key, a quota, a content policy or an unknown model do not count. Nor does an attempt that the
    harness corrects and sends again successfully. If the faulty message stays in the history, every later turn is
    refused too.

    Fix: correct what the provider's error names, and keep a refused message out of the history.
    """
    later = request.next
    if later is not None and not opens_turn(later) and later.agent.top is request.agent.top:
        return None if later.refused else passed()  # The last try has the verdict.
    if later is not None and later.http_status == request.http_status:
        return None  # The last turn of those that were refused has it.
    if why_refused(request) is Refusal.UNCLEAR:
        return unknown("the provider refused the request, and it is unclear why", request)
    if later is None and not request.agent.finished:
        return unknown("the recording ends before a second try could be seen", request)
    sides = request, request.cite_request()
    if _is_wedged(request):
        return failed(
            "the conversation is wedged: the provider refuses each turn as malformed", *sides, basis=Basis.WORDING
        )
    return failed("the provider refused the request as malformed", *sides, basis=Basis.WORDING)


def _is_wedged(request: ModelCall) -> bool:
    """Tell whether the turn before ended in this refusal, and this turn met it with its first request."""
    opening = turn_of(request)
    return opening.previous is not None and opening.previous.http_status == opening.http_status == request.http_status
