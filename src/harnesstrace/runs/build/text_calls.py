"""Gives a reply the calls that it wrote as text, where the harness took them for calls."""

import re
from bisect import bisect_left
from typing import Final

from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Asked, ModelCall, ToolCall
from harnesstrace.wire.messages import PartType, parts_of
from harnesstrace.wire.text_calls import Protocol, calls_in, is_taught

_OBSERVATION: Final = re.compile(
    r"\s*(?:[<\[{]|(?:observation|result|tool|output|std(?:out|err)|(?:exit|return) ?code|error|call id|execution)\b)",
    re.IGNORECASE,
)
"""How a harness opens the message that brings a block's output, and a user hardly would."""


def add_written_calls(request: ModelCall, tool_starts: list[int]) -> None:
    """Add the calls that a reply wrote as text. `tool_starts` has the start of each tool step, in order."""
    if request.calls or request.tools or not isinstance(request.text, str) or not (found := calls_in(request.text)):
        return
    later = request.next if request.next and not request.next.resumed else None
    until = later.start if later else request.agent.end if request.agent.ended else request.run.end + 1
    has_run = bisect_left(tool_starts, request.end) < bisect_left(tool_starts, until)
    for call in found:
        is_code = call.protocol is Protocol.CODE
        if is_taught(call, _prompt(request.first)) and (has_run or (later and (not is_code or _brings_output(later)))):
            asked = Asked(request, call.name, None, call.arguments, written=call)
            request.calls.append(ToolCall(name=call.name, agent=request.agent, asked=asked))


@once
def _prompt(first: ModelCall) -> str:
    return "\n".join(str(part.content) for part in parts_of(first.history.between(0, 3), PartType.TEXT))


def _brings_output(later: ModelCall) -> bool:
    """Tell whether a request brings a code block's output, and not a user's answer to the code."""
    told = [message for message in later.added if message.role != "assistant"]
    return any(_OBSERVATION.match(str(part.content)) for part in parts_of(told, PartType.TEXT, PartType.TOOL_RESULT))
