"""LangGraph: graphs as runs, the tool node, and the nodes that LangChain's middleware becomes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, HookEvent, HookKind, Instrumentation, Kind, Span, Status
from harnesstrace_instrumentations import _shared
from harnesstrace_instrumentations._shared import classify, enclosing_agent, is_a
from harnesstrace_instrumentations.langchain import STATUSES, note_result

library = Instrumentation("langgraph", "1.3")

_EVENTS = {
    "before_agent": HookEvent.BEFORE_RUN,
    "after_agent": HookEvent.AFTER_RUN,
    "before_model": HookEvent.BEFORE_MODEL,
    "after_model": HookEvent.AFTER_MODEL,
}
_WAYS_IN = ("invoke", "ainvoke", "run", "arun")
"""A tool that has its own may never reach `_run`."""
_DUPLICATES = "_harnesstrace_duplicates"


@library.around("langgraph.pregel.main", "Pregel.stream", "Pregel.astream")
def _graph(call: Call) -> Iterator[Span | None]:
    graph, own = call.instance, call.instance.config or {}
    configured = {**own.get("configurable", {}), **(call.argument("config") or {}).get("configurable", {})}
    thread = configured.get("thread_id") if is_a(graph.checkpointer, "BaseCheckpointSaver") else None
    # Going back to an earlier checkpoint is meant to lose what came after it.
    thread = None if configured.get("checkpoint_id") else thread
    made_by = str(own.get("metadata", {}).get("ls_integration", ""))
    if tool := recording.enclosing(Kind.EXECUTION):
        tool.notes["child"] = True
    span = recording.agent(
        graph.name,
        next((name for name in ("deepagents", "langchain") if name in made_by), library.library),
        task=_task(call.argument("input")),
        conversation=None if thread is None else str(thread),
        store=None if thread is None else _shared.identity(graph.checkpointer),
    )
    if span is not None:
        span.notes["is_agent"] = bool(made_by)
        nodes = [node.bound for node in graph.nodes.values() if is_a(getattr(node, "bound", None), "ToolNode")]
        span.tools(registered=[name for node in nodes for name in getattr(node, _DUPLICATES, ())] or None)
        tools = {name: tool for node in nodes for name, tool in node.tools_by_name.items()}
        plain = [
            name for name, tool in tools.items() if not any(_shared.own_methods(tool, _WAYS_IN, "langchain_core."))
        ]
        span.tools(watched=["*"] if made_by and len(plain) == len(tools) else plain, replaceable=plain)
    yield span
    classify(span, call.error, STATUSES)


def _task(given: Any) -> Any:
    messages = given.get("messages") if isinstance(given, dict) else None
    last = messages[-1] if isinstance(messages, list) and messages else messages
    text = (
        last.get("content")
        if isinstance(last, dict)
        else last[-1]
        if isinstance(last, tuple)
        else getattr(last, "content", last)
    )
    return text if isinstance(text, str) else None


@library.around("langgraph.pregel._loop", "SyncPregelLoop.__exit__", "AsyncPregelLoop.__aexit__")
def _loop_ends(call: Call) -> Iterator[None]:
    """Here the final state is known, whatever the caller chose to stream."""
    yield None
    if (span := enclosing_agent()) is None:
        return
    if call.argument("exc_type") is not None:
        if call.result:
            span.status(Status.PAUSED)
    elif call.instance.status == "done":
        span.returned(_answer(call.instance.output, span.notes.get("is_agent", False)))


def _answer(state: Any, is_agent: bool) -> Any:
    messages = state.get("messages") if isinstance(state, dict) else None
    if not isinstance(messages, list) or not messages or not is_a(messages[-1], "BaseMessage"):
        return state
    text = str(messages[-1].text)
    if is_agent or len(state) == 1:
        return text if state.get("structured_response") is None else state["structured_response"]
    return {**state, "messages": text}


@library.around("langgraph.prebuilt.tool_node", "ToolNode.__init__")
def _tool_node(call: Call) -> Iterator[None]:
    yield None
    tools = call.argument("tools")
    names = Counter(
        getattr(tool, "name", getattr(tool, "__name__", ""))
        for tool in (tools if isinstance(tools, list | tuple) else ())
    )
    if twice := [name for name in names.elements() if name and names[name] > 1]:
        setattr(call.instance, _DUPLICATES, twice)


@library.around("langgraph.prebuilt.tool_node", "ToolNode._run_one", "ToolNode._arun_one")
def _tool_call(call: Call) -> Iterator[Span | None]:
    asked = call.argument("call")
    span = recording.tool_call(asked["name"], asked.get("id"), asked.get("args"))
    yield span
    classify(span, call.error, STATUSES)
    if span is None:
        return
    if call.error is None:
        note_result(span, call.result)
    wrapper = call.instance._wrap_tool_call or call.instance._awrap_tool_call
    # The middleware of an agent that was built before `instrument()` can only be named.
    if (
        wrapper
        and not span.notes.get("wrapped")
        and (hook := recording.hook("wrap_tool_call", HookEvent.AROUND_TOOL, HookKind.MIDDLEWARE, parent=span))
    ):
        hook.end()


@library.around("langgraph._internal._runnable", "RunnableCallable.invoke", "RunnableCallable.ainvoke")
def _node(call: Call) -> Iterator[Span | None]:
    method = call.instance.func or call.instance.afunc
    middleware = getattr(method, "__self__", None)
    if middleware is None or not is_a(middleware, "AgentMiddleware"):
        return
    event = next((event for name, event in _EVENTS.items() if method.__name__.endswith(name)), None)
    span = recording.hook(middleware.name, event, HookKind.MIDDLEWARE)
    yield span
    classify(span, call.error, STATUSES)
    jumps = isinstance(call.result, dict) and call.result.get("jump_to") == "end"
    if jumps and is_a(middleware, "ModelCallLimitMiddleware", "ToolCallLimitMiddleware"):
        _shared.stop_agent(Status.LIMIT)
