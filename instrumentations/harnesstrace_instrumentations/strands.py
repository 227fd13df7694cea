"""Strands Agents."""

import copy
import json
import os
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import (
    Call,
    ContextKind,
    Decision,
    HookEvent,
    Instrumentation,
    Kind,
    Part,
    PartType,
    Span,
    Status,
)
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import classify, is_a

_REMEDIES = (
    recording.Remedy("context/instructions-retained", "use SlidingWindowConversationManager(pin_first=1)", "the task"),
)
library = Instrumentation("strands-agents", "1.70", _REMEDIES)

_STOPS = {
    "cancelled": Status.CANCELLED,
    **dict.fromkeys(("interrupt", "checkpoint"), Status.PAUSED),
    **dict.fromkeys(("guardrail_intervened", "content_filtered", "refusal"), Status.DENIED),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), Status.INCOMPLETE),
}
_STATUSES = {"MaxTokensReachedException": Status.INCOMPLETE, "InterruptException": Status.PAUSED}
_TEAM_STATUSES = {"failed": Status.ERROR, "interrupted": Status.PAUSED}
_EVENTS = {
    "BeforeInvocationEvent": HookEvent.BEFORE_RUN,
    "AfterInvocationEvent": HookEvent.AFTER_RUN,
    "BeforeModelCallEvent": HookEvent.BEFORE_MODEL,
    "AfterModelCallEvent": HookEvent.AFTER_MODEL,
    "BeforeToolCallEvent": HookEvent.BEFORE_TOOL,
    "AfterToolCallEvent": HookEvent.AFTER_TOOL,
}
_MANAGERS = ("NullConversationManager", "SlidingWindowConversationManager", "SummarizingConversationManager")
_running: dict[int, Span] = {}
_folders: dict[str, int] = {}
"""A digest of each recent session's folder of messages, as its last turn left it."""


def _constructed(call: Call) -> _given.Setup:
    names = (tool.tool_name for tool in _given.listed(call.argument("tools")) if is_a(tool, "AgentTool"))
    return _given.Setup(_shared.text_of(call.argument("system_prompt")), tuple(names))


def _held(agent: Any) -> _given.Setup:
    return _given.Setup(_shared.plain_texts([agent.system_prompt]), tuple(agent.tool_registry.registry))


library.around("strands.agent.agent", "Agent.__init__")(_given.constructor(_constructed, _held))


def _folder(agent: Any) -> tuple[str, int] | None:
    """Return the folder in which a file session keeps an agent's messages, and a digest of its listing."""
    manager: Any = getattr(agent, "_session_manager", None)
    if type(manager).__name__ != "FileSessionManager":
        return None
    path = os.path.dirname(manager._get_message_path(manager.session_id, agent.agent_id, 0))
    try:
        with os.scandir(path) as files:
            return path, hash(frozenset((each.name, each.stat().st_mtime_ns) for each in files))
    except FileNotFoundError:  # Nothing was stored.
        return path, hash(frozenset())
    except OSError:
        return None


@library.around("strands.agent.agent", "Agent.__init__")
def _restored(call: Call) -> Iterator[None]:
    """Watch a history that was restored from a folder which nothing has touched since the last turn."""
    yield None
    if call.error is None and (folder := _folder(call.instance)) and _folders.get(folder[0]) == folder[1]:
        _sessions.unedited(call.instance, _messages(call.instance))


def _end_turn(history: _sessions.OpenList, agent: Any) -> None:
    history.end(_messages(agent))
    if folder := _folder(agent):
        _sessions.keep(_folders, *folder)


def _note_setup(span: Span, call: Call) -> None:
    agent, manager = call.instance, call.instance.conversation_manager
    setup = _given.setup_of(agent, _held(agent))
    if not setup.system and span.nearest(Kind.TOOL):  # Strands itself resets the prompt of an agent that is a tool.
        setup = setup._replace(system=_given.at_first(agent).system)
    _given.tools(span.given(setup.system), setup)
    if not (call.kwargs.get("structured_output_model") or getattr(agent, "_default_structured_output_model", None)):
        _given.exit_tools(span, ())
    if type(manager).__name__ not in _MANAGERS or getattr(agent, "context_manager", None):
        span.limits(window=0)  # What it drops is not recorded.
    elif manager.removed_message_count:
        span.limits(window=getattr(manager, "window_size", len(agent.messages)))


def _messages(agent: Any) -> Iterator[tuple[bool, Any]]:
    return ((each["role"] == "assistant", each["content"]) for each in agent.messages)


@library.around("strands.agent.agent", "Agent.stream_async")
def _run(call: Call) -> Iterator[Span | None]:
    agent, task = call.instance, call.argument("prompt")
    session = getattr(getattr(agent, "_session_manager", None), "session_id", None)
    span = recording.agent(
        agent.name,
        library.library,
        task=_shared.task_of(task),
        conversation=session,
        store=None if session else _shared.identity(agent, renew=not agent.messages),
    )
    if span is None:
        return
    _note_setup(span, call)
    history = _sessions.OpenList(span, agent, _messages(agent))
    span.on_end(lambda _: _end_turn(history, agent))
    tools = agent.tool_registry.registry
    span.tools(
        watched=[
            name for name, tool in tools.items() if type(tool).__name__ in ("DecoratedFunctionTool", "MCPAgentTool")
        ]
    )
    span.tools(replaceable=[name for name, tool in tools.items() if type(tool).__name__ == "_AgentAsTool"])
    limits = call.kwargs.get("limits")
    span.limits(model_calls=limits.get("turns") if isinstance(limits, dict) else None)
    _running[id(agent)] = span

    def on_item(event: Any) -> None:
        result: Any = event.get("result") if isinstance(event, dict) else None
        if is_a(result, "AgentResult"):
            reason = str(result.stop_reason)
            if isinstance(result.state, dict) and result.state.get("stop_event_loop"):
                _given.exit_tools(span, ["*"])
            span.returned(result.structured_output or str(result).removesuffix("\n"))
            # A caller may stop reading at the result.
            span.status(Status.LIMIT if reason.startswith("limit_") else _STOPS.get(reason, Status.OK)).end()

    call.on_item = on_item
    yield span
    _running.pop(id(agent), None)
    classify(span, call.error, _STATUSES)


@library.around("strands.multiagent.graph", "Graph.stream_async")
@library.around("strands.multiagent.swarm", "Swarm.stream_async")
def _team(call: Call) -> Iterator[Span | None]:
    if (span := recording.agent(type(call.instance).__name__, library.library)) is None:
        return

    def on_item(event: Any) -> None:
        result: Any = event.get("result") if isinstance(event, dict) else None
        if is_a(result, "MultiAgentResult"):
            span.status(_TEAM_STATUSES.get(result.status.value, Status.OK)).end()

    call.on_item = on_item
    yield span


@library.around("strands.agent.agent", "Agent.cancel")
def _cancel(call: Call) -> Iterator[None]:
    yield None
    span = _running.get(id(call.instance))
    if span is not None and call.kwargs.get("after_current_tools"):
        _given.exit_tools(span, ["*"])
    elif span is not None:
        recording.event(Kind.CANCEL, "", span)


def _note_result(span: Span, value: Any) -> None:
    if not (isinstance(value, dict) and "status" in value and isinstance(value.get("content"), list)):
        span.result(value)
        return
    span.result([_part(block) for block in value["content"]] or "").status(
        Status.ERROR if value["status"] == "error" else Status.OK
    )


def _part(block: Any) -> Part:
    if isinstance(block, dict) and "json" in block:
        return Part(PartType.TEXT, json.dumps(block["json"], ensure_ascii=False, default=str))
    if isinstance(block, dict) and "text" not in block:
        return Part(PartType.BLOB, name=str(next(iter(block), "file")))
    return Part(PartType.TEXT, str(block["text"]) if isinstance(block, dict) else "")


@library.around("strands.tools.executors._executor", "ToolExecutor._stream")
def _tool_call(call: Call) -> Iterator[Span | None]:
    asked = call.argument("tool_use")
    if (span := recording.tool_call(asked["name"], asked.get("toolUseId"), asked.get("input"))) is None:
        return

    def on_item(event: Any) -> None:
        if is_a(event, "ToolInterruptEvent"):
            span.status(Status.PAUSED)
        elif is_a(event, "ToolResultEvent"):
            _note_result(span, event.tool_result)

    call.on_item = on_item
    yield span


@library.around("strands.tools.decorator", "DecoratedFunctionTool.stream", runs_tools=True)
def _stream(call: Call) -> Iterator[None]:
    name = call.instance.tool_name

    def execute(inner: Call) -> Iterator[Span | None]:
        arguments = _shared.without_injected(inner.arguments(), "ToolContext", "Agent")
        span = yield from _shared.execution(inner, name, arguments, _note_result)
        classify(span, inner.error, _STATUSES)

    call.on_copy(_tool_func=recording.observed(call.instance._tool_func, execute))
    yield None


@library.around("strands.hooks.registry", "HookRegistry.invoke_callbacks_async")
def _hooks(call: Call) -> Iterator[None]:
    registry = call.instance

    def get_callbacks_for(event: Any) -> Iterator[Any]:
        # Strands does its own housekeeping in hooks too.
        for each in registry.get_callbacks_for(event):
            yield each if _is_housekeeping(each) else recording.observed(each, _hook)

    if type(call.argument("event")).__name__ in _EVENTS:
        call.on_copy(get_callbacks_for=get_callbacks_for)
    yield None
    if getattr(call.argument("event"), "end_turn", False):
        _given.ends_the_run()


def _hook(call: Call) -> Iterator[Span | None]:
    event = next((each for each in call.args if type(each).__name__ in _EVENTS), None)
    if event is None:
        return
    moment, asked = _EVENTS[type(event).__name__], getattr(event, "tool_use", {})
    before = copy.deepcopy((asked.get("input"), getattr(event, "result", None) if asked else None))
    was_denied = getattr(event, "cancel_tool", None)
    span = recording.hook(
        _shared.name_of(call.function), moment, tool=asked.get("name"), call_id=asked.get("toolUseId")
    )
    yield span
    if span is not None and is_a(call.error, "InterruptException"):
        span.decide(Decision.ASK).status(Status.OK)
        call.error = None
    elif span is None or call.error is not None or not asked:
        return
    elif (reason := getattr(event, "cancel_tool", None)) and not was_denied:
        span.decide(Decision.DENY, reason if isinstance(reason, str) else None)
    elif before != (event.tool_use.get("input"), getattr(event, "result", None)):
        span.decide(Decision.MODIFY)
    elif moment is HookEvent.BEFORE_TOOL and not was_denied:
        span.decide(Decision.ALLOW)


def _is_housekeeping(callback: Any) -> bool:
    module = str(getattr(callback, "__module__", ""))
    return module.startswith("strands.") and "intervention" not in module and "steering" not in module


@library.around(
    "strands.agent.conversation_manager.sliding_window_conversation_manager",
    "SlidingWindowConversationManager.apply_management",
    "SlidingWindowConversationManager.reduce_context",
)
@library.around(
    "strands.agent.conversation_manager.summarizing_conversation_manager",
    "SummarizingConversationManager.reduce_context",
)
def _manage(call: Call) -> Iterator[Span | None]:
    agent, summarises = call.argument("agent"), is_a(call.instance, "SummarizingConversationManager")
    span = recording.context(type(call.instance).__name__, ContextKind.SUMMARY if summarises else ContextKind.ASSEMBLY)
    before = len(agent.messages)
    yield span
    _shared.note_sizes(span, before, len(agent.messages))
