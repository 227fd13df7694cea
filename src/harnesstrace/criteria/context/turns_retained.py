from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.align.turns import lost_of_old_turns, opens_turn
from harnesstrace.criteria.context.trims import both_sides, holds_a_reply, starts_afresh, trim_of, was_trimmed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.conversations.reply_keys import is_question
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall


def _lost_an_old_turn(request: ModelCall) -> bool:
    """Return whether the request drops an old turn. User-role text alone may be context fetched for one turn."""
    if (
        not request.dropped
        or not was_trimmed(request)
        or not any(each.role != "user" for each in lost_of_old_turns(request))
    ):
        return False
    memory = request.agent.memory
    if starts_afresh(request):  # Unless the framework held more, the chat was cleared or this is a side call.
        return bool(memory and memory.replies) and not any(
            map(holds_a_reply, request.agent.top.requests[:1] + request.agent.top.requests[-1:])
        )
    previous = seen(request.previous, View.SHOWN)
    is_an_edit = opens_turn(request) and not any(each.role == "assistant" for each in request.added)
    return not is_an_edit or previous.refused


@criterion(
    "context/turns-retained",
    Severity.LOW,
    on=ModelCall,
    when=_lost_an_old_turn,
    advice=True,
    yields_to=("context/resume-faithful", "context/history-valid", "context/summary-sound"),
)
def turns_retained(request: ModelCall) -> Finding:
    """When old turns or their tool calls are dropped, a note says so.

    Keeping only recent turns is a common choice. But without a note, the model cannot know that the user told it more,
    or where an earlier answer came from.

    Fix: leave a short note or a summary where the old turns were.
    """
    says, lost = trim_of(request).says, lost_of_old_turns(request)
    if says is Disclosure.YES:
        return passed()
    if says is Disclosure.UNCLEAR:
        return unknown(
            "old turns were dropped, and it is unclear whether the new text says so", *both_sides(request, lost)
        )
    if any(is_question(each) for each in lost):
        return failed("old turns were dropped without a mark", *both_sides(request, lost))
    return failed("the tool calls of old turns were dropped without a mark", *both_sides(request, lost))
