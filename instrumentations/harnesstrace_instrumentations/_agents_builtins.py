"""Records the OpenAI Agents SDK's shell, patch, computer and custom tools, which are not function tools."""

import sys
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Decision, Instrumentation, Kind, Part, PartType, Span, Status
from harnesstrace_instrumentations import _shared
from harnesstrace_instrumentations._shared import enclosing_agent, is_a

MODULE = "agents.run_internal.tool_actions"
ACTIONS = tuple(f"{name}Action.execute" for name in ("Shell", "LocalShell", "ApplyPatch", "CustomTool", "Computer"))
_FIELDS = ("shell_tool", "local_shell_tool", "apply_patch_tool", "custom_tool", "computer_tool")
_EDITS = ("create_file", "update_file", "delete_file")


def tool_call(library: Instrumentation, call: Call) -> Iterator[Span | None]:
    run = call.kwargs.get("call") or call.kwargs["action"]
    field = next(name for name in _FIELDS if hasattr(run, name))
    tool, item = getattr(run, field), run.tool_call if isinstance(run.tool_call, dict) else vars(run.tool_call)
    name = tool.name if field == "custom_tool" else field.removesuffix("_tool")
    if (span := recording.tool_call(name, item.get("call_id"), item.get("input"))) is None:
        return
    span.notes["builtin"] = True
    if agent := enclosing_agent():
        agent.tools(watched=[name], replaceable=())
    # The SDK refuses a call whose tool has changed since the request, so no copy of the tool would do.
    if field == "apply_patch_tool":
        for owner, method in _shared.own_methods(tool.editor, _EDITS, "agents."):
            library.patch(owner, method, _execute)
    elif field != "computer_tool":
        library.patch(type(tool), "__getattribute__", _look_up_function)
    yield span
    if is_a(call.result, "ToolApprovalItem"):
        _shared.approval("needs_approval", Decision.ASK, name, item.get("call_id"))
        span.status(Status.PAUSED)
    elif call.error is None and field != "computer_tool":
        output = call.result.raw_item
        has_failed = type(output) is dict and output.get("status") in ("failed", "incomplete")
        span.result(call.result.output).status(Status.ERROR if has_failed else Status.OK)


def _look_up_function(call: Call) -> Iterator[None]:
    """Give the SDK's action an observed function to call. Everyone else gets the tool's own."""
    if call.args[0] not in ("executor", "on_invoke_tool"):
        return
    frame = sys._getframe()
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("harnesstrace"):
        frame = frame.f_back
    is_the_action = frame.f_globals.get("__name__") == MODULE
    del frame
    yield None
    if is_the_action and callable(call.result):
        call.result = recording.observed(call.result, _execute)


def _execute(call: Call) -> Iterator[Span | None]:
    around = recording.current()
    if around is None or not around.notes.get("builtin"):
        return
    given: Any = call.args[-1] if call.args else None
    if is_a(given, "ApplyPatchOperation"):
        given = {"type": given.type, "path": given.path, "diff": given.diff}
    elif is_a(given, "ShellCommandRequest", "LocalShellCommandRequest"):
        given = given.data.action
    yield from _shared.execution(call, around.subject, given, _note_result)


def _note_result(span: Span, value: Any) -> None:
    if is_a(value, "ShellResult"):
        texts = (getattr(each, stream, None) for each in value.output for stream in ("stdout", "stderr"))
        span.result([Part(PartType.TEXT, text) for text in texts if text] or "")
    elif is_a(value, "ApplyPatchResult"):
        span.result(value.output).status(Status.ERROR if value.status == "failed" else Status.OK)
    else:
        span.result(value)


def computer_action(call: Call) -> Iterator[Span | None]:
    if recording.enclosing(Kind.TOOL):
        asked = call.argument("tool_call")
        given = getattr(asked, "action", None) or getattr(asked, "actions", None)
        yield from _shared.execution(
            call, "computer", given, lambda span, _: span.result([Part(PartType.BLOB, name="image")])
        )
