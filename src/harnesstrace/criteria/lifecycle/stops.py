"""Why an agent stopped before its work was done."""

import math
from typing import Final

from harnesstrace.align.notices.wording import phrase
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.semconv import Ending, Finish, Status

REASONS: Final = {Status.LIMIT: "a limit", Status.INCOMPLETE: "an unusable reply", Status.CANCELLED: "a cancel"}


@once
def stopped_short(agent: Agent) -> str | None:
    """Return why the agent stopped early, in words that follow "ended by", or None if it did not."""
    for each in (agent, agent.inner[-1]):
        if each.stop_reason not in (None, Status.OK, Status.PAUSED):
            return REASONS.get(each.stop_reason or Status.ERROR, "an error")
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
    if _was_forced_to_answer(last):
        return "a limit"
    spent = sum(not request.refused for request in agent.requests) >= agent.limits.get("model_calls", math.inf)
    return "a limit" if spent and not agent.framework and left_work_open(last) else None


def _was_forced_to_answer(last: ModelCall) -> bool:
    """Return whether the last request took the tools away from a model that was still using them.

    That is a normal way to get an answer after a single round of calls, or when the answer has a schema.
    """
    previous = last.previous
    if previous is None or not previous.tools or previous.tool_choice == "required" or last.resumed:
        return False
    if last.output_schema or last.partial or last.name != previous.name:
        return False
    forbids = last.tool_choice == "none" or (last.tools == {} and last.appended)
    return forbids and left_work_open(previous) and previous.previous is not None and bool(previous.previous.calls)


def left_work_open(last: ModelCall) -> bool:
    """Return whether the reply asked for tools, none of which is a way to end the run."""
    return bool(last.calls) and not any(map(_may_end_the_run, last.calls))


def _may_end_the_run(call: ToolCall) -> bool:
    """Go by the exit tools that the caller set, and by the call's name only where those were not recorded."""
    if (exit_tools := call.agent.exit_tools) is not None:
        return call.name in exit_tools or "*" in exit_tools
    said = str(call.asked.raw) if call.asked and call.asked.is_code else call.name
    return bool(phrase("final_tool").search(said))


def ended_unclearly(agent: Agent) -> bool:
    return agent.last_turn is not None and agent.last_turn.finish_is_unclear
