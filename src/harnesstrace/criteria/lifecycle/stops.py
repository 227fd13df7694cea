"""Why an agent stopped before its work was done."""

import math
from typing import Final

from harnesstrace.align.wording import phrase
from harnesstrace.runs.caching import once
from harnesstrace.runs.whole_run import Agent, ModelCall
from harnesstrace.semconv import Ending, Finish, Status

_REASONS: Final = {Status.LIMIT: "a limit", Status.INCOMPLETE: "an unusable reply", Status.CANCELLED: "a cancel"}


@once
def stopped_short(agent: Agent) -> str | None:
    """The reason, in words that follow "ended by"."""
    for each in (agent, agent.inner[-1]):
        if each.stop_reason not in (None, Status.OK, Status.PAUSED):
            return _REASONS.get(each.stop_reason or Status.ERROR, "an error")
    last = agent.last_turn
    if last is None or not last.finished or last.ending is Ending.ABANDONED:
        return None
    if last.refused:
        return "an error of the model's API"
    if last.cut_off and last.finish != Finish.INCOMPLETE:
        return "a reply that was cut off"
    if last.finish in (Finish.CONTENT_FILTER, Finish.ERROR, Finish.INCOMPLETE):
        return "a reply that the provider stopped"
    if any(call.asked and (call.asked.malformed or call.asked.unknown_tool) and not call.runs for call in last.calls):
        return "a call that could not be used"
    spent = sum(not request.refused for request in agent.requests) >= agent.limits.get("model_calls", math.inf)
    return "a limit" if spent and not agent.framework and left_work_open(last) else None


def left_work_open(last: ModelCall) -> bool:
    """The last reply asked for tools, and none of them is a way to end the run."""
    return bool(last.calls) and not any(phrase("final_tool").search(call.name) for call in last.calls)


def ended_unclearly(agent: Agent) -> bool:
    return agent.last_turn is not None and agent.last_turn.finish_is_unclear
