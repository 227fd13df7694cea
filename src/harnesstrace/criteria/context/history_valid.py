from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.criteria.context.refusals import was_too_large
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import Message, Part, PartType, parts_of
from harnesstrace.wire.providers import traits_of

_WEIGHTS: Final = {PartType.TOOL_CALL: 1, PartType.TOOL_RESULT: -1}


class _Pairing(NamedTuple):
    """A request that added or dropped calls or results, and by id those that it left without their other half."""

    call: ModelCall
    unpaired: dict[str, int]
    """Above 0 for a call, and below for a result."""


def _pairings(run: Run) -> Iterator[_Pairing]:
    for requests in run.conversations:
        balance: dict[str, int] = {}
        late = {call.asked.id for each in requests for call in each.calls if call.asked and call.asked.answered_later}
        # A call that was written as text is no part of a message, and its result has no id.
        written = [call for each in requests for call in each.calls if call.asked and call.asked.written]
        exempt = late | {key for call in written for key in ("", call.name)}
        for request in requests:
            if not (touched := _tally(balance, request) - exempt):
                continue
            # Results with no id, or with a tracer's own, can only be counted.
            if ("" in touched or request.second_hand) and not sum(balance[key] for key in touched):
                balance |= dict.fromkeys(touched, 0)
            if not request.carried:
                yield _Pairing(request, {key: balance[key] for key in touched if balance[key]})


def _key(part: Part) -> str:
    return part.id or part.name or ""


def _tally(balance: dict[str, int], request: ModelCall) -> set[str]:
    """Count each call up and each result down, as the request adds or drops them, and return their keys."""
    touched = set()
    for messages, sign in ((request.dropped, -1), (request.added, 1)):
        for message in messages:
            for part in message.parts:
                if weight := _WEIGHTS.get(part.type):
                    touched.add(key := _key(part))
                    balance[key] = balance.get(key, 0) + sign * weight
    return touched


@criterion(
    "context/history-valid",
    Severity.MEDIUM,
    on=_pairings,
    when=lambda pairing: pairing.call.dropped,
    invariant=True,
    needs=View.SHOWN,
    yields_to=("tools/call-answered", "governance/roles-preserved", "context/nothing-repeated"),
)
def history_valid(pairing: _Pairing) -> Finding:
    """In each request, every call has its result and every result its call, in that order.

    Providers refuse such a request, or the model makes up the missing half.

    Fix: trim calls and results in pairs, and give an interrupted call a result that says so.
    """
    request, unpaired = pairing
    if not unpaired:
        return _in_order(request)
    what = "a call with no result" if max(unpaired.values()) > 0 else "a result with no call"
    parts = [Message(m.role, (p,)) for m in (*request.added, *request.dropped) for p in m.parts if _key(p) in unpaired]
    earlier = request.previous.calls if request.previous else []
    calls = [each for each in earlier if each.asked and each.asked.id in unpaired]
    evidence = (calls[0].origin or calls[0]) if calls else None
    return failed(f"the request holds {what}", evidence, request.cite_request(parts), about=(request, *calls))


def _in_order(request: ModelCall) -> Finding:
    """Check that each of the last reply's calls stands before its result, with no refused text between them."""
    if len(request.added) < 2 or request.previous is None:
        return passed()
    calls = {part.id for part in request.previous.reply if part.id and part.type is PartType.TOOL_CALL}
    told = {part.id for part in parts_of(request.added, PartType.TOOL_CALL)} & calls
    waiting: set[str | None] = set()
    for message in request.added:
        for part in message.parts:
            if part.type is PartType.TOOL_CALL and part.id in told:
                told.discard(part.id)
                waiting.add(part.id)
            elif part.type is PartType.TOOL_RESULT and part.id in told:
                return failed("a result stands before its call", request.cite_request())
            elif part.type is PartType.TOOL_RESULT:
                waiting.discard(part.id)
            elif waiting and message.role != "assistant" and part.type is PartType.TEXT and _was_refused(request):
                return failed("a text stands between a call and its result", request.cite_request())
    return passed()


def _was_refused(request: ModelCall) -> bool:
    """Tell whether the provider may have refused the request for a text between a call and its result."""
    return request.http_status == 400 and not traits_of(request.api).takes_late_results and not was_too_large(request)
