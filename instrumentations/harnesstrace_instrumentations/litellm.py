"""Records what LiteLLM was given, to be compared with the request that it sends."""

import sys
from collections.abc import Iterator

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation
from harnesstrace_instrumentations import _shared

library = Instrumentation("litellm", "1.115")


@library.around("litellm", "completion", "acompletion")
def _complete(call: Call) -> Iterator[None]:
    messages, given = call.argument("messages"), call.kwargs
    if given.get("drop_params") or sys.modules["litellm"].drop_params:  # The caller lets it leave settings out.
        given = {}
    plain = [each for each in messages if type(each) is dict] if type(messages) is list else []
    system = _shared.plain_texts(each.get("content") for each in plain if each.get("role") == "system")
    with recording.giving(system, given.get("tool_choice"), _shared.strict_tools(given.get("tools"))):
        yield None
