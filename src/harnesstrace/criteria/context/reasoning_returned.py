from collections.abc import Iterable

from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import Part, PartType
from harnesstrace.wire.providers import traits_of


def _follows_reasoning(request: ModelCall) -> bool:
    """Tell whether a request sends back calls that came with reasoning, in the same turn and to the same model."""
    previous = request.previous
    if previous is None or not previous.calls or previous.reply[0].type is PartType.TOOL_CALL:
        return False
    if previous.name != request.name or previous.api != request.api or opens_turn(request):
        return False
    return bool(_thoughts(previous.reply)) and any(call.echo for call in previous.calls)


def _thoughts(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if part.type is PartType.REASONING]


@criterion("context/reasoning-returned", Severity.MEDIUM, on=ModelCall, when=_follows_reasoning, needs=View.SHOWN)
def reasoning_returned(request: ModelCall) -> Finding | None:
    """Thinking blocks, signatures and reasoning items go back with their tool call, where the provider asks for that.

    Without them the provider refuses the request, or the model loses its plan. Earlier turns may do without.

    Fix: put the whole reply into the history, and not only its text and calls.
    """
    previous = seen(request.previous, View.SHOWN)
    given, back = _thoughts(previous.reply), _thoughts(part for each in request.added for part in each.parts)
    signed = {part.id for part in given if part.id}
    if back and signed <= {part.id for part in back}:
        return passed()
    if request.second_hand:
        return unknown("a tracer may have left the reasoning out", request.cite_request())
    refused_for_it = request.refused and phrase("about_reasoning").search(str(request.fault))
    if not (signed or refused_for_it or traits_of(request.api).expects_unsigned_reasoning):
        return None
    thought = Citation(previous.span_id, View.ASKED, f"{len(given)} reasoning blocks, {len(signed)} signed")
    sides = thought, request.cite_request(), request if request.refused else None
    if back:
        return failed("a reasoning block went back without its signature, or not at all", *sides)
    return failed("the reasoning did not go back with its tool call", *sides)
