"""Gives a reply the calls that it wrote as text, where the harness took them for calls."""

from bisect import bisect_left

from harnesstrace.runs.build.match_results import appended_to_the_reply
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Asked, ModelCall, ToolCall
from harnesstrace.wire.messages import PartType, parts_of
from harnesstrace.wire.text_calls import is_an_observation, taught_calls


def add_written_calls(request: ModelCall, tool_starts: list[int]) -> None:
    """Add the calls that a reply wrote as text. `tool_starts` has the start of each tool step, in order."""
    if request.calls or request.tools or not isinstance(request.text, str):
        return
    if not (found := taught_calls(request.text, lambda: _prompt(request.first))):
        return
    later = request.next if request.next and not request.next.resumed else None
    until = later.start if later else request.agent.end if request.agent.ended else request.run.end + 1
    has_run = bisect_left(tool_starts, request.end) < bisect_left(tool_starts, until)
    for call in found:
        if has_run or (later and (not call.may_be_for_a_reader or _brings_output(later, request))):
            asked = Asked(request, call.name, None, call.arguments, written=call)
            request.calls.append(ToolCall(name=call.name, agent=request.agent, asked=asked))


@once
def _prompt(first: ModelCall) -> str:
    return "\n".join(str(part.content) for part in parts_of(first.history.between(0, 3), PartType.TEXT))


def _brings_output(later: ModelCall, reply: ModelCall) -> bool:
    """Tell whether a request brings a block's output, and not a user's answer to the block."""
    told = [
        (
            message.role,
            appended_to_the_reply(part.content, reply, later) if message.role == "assistant" else part.content,
        )
        for message in later.added
        for part in parts_of([message], PartType.TEXT, PartType.TOOL_RESULT)
    ]
    roles = {role for role, text in told if text}
    return (bool(roles) and "user" not in roles) or any(is_an_observation(str(text)) for _, text in told)
