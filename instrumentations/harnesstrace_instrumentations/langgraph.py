"""LangGraph: graphs as runs, the tool node, and the nodes that LangChain's middleware becomes."""

import dataclasses
import inspect
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import FrameType
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import (
    Call,
    Decision,
    HookEvent,
    HookKind,
    Instrumentation,
    Intent,
    Kind,
    Span,
    Status,
    semconv,
)
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import classify, enclosing_agent, is_a
from harnesstrace_instrumentations.langchain import STATUSES, hook_function, note_result

_REMEDIES = (
    recording.Remedy("tools/failure-contained", "make the ToolNode with handle_tool_errors=True", "exception"),
)
library = Instrumentation("langgraph", "1.3", _REMEDIES)

_EVENTS = {
    "before_agent": HookEvent.BEFORE_RUN,
    "after_agent": HookEvent.AFTER_RUN,
    "before_model": HookEvent.BEFORE_MODEL,
    "after_model": HookEvent.AFTER_MODEL,
}
_ENTRY_METHODS = ("invoke", "ainvoke", "run", "arun")
"""A tool that overrides one of these may never reach `_run`."""
_FACTORIES = (
    ("langchain.agents.factory", "create_agent"),
    ("langgraph.prebuilt.chat_agent_executor", "create_react_agent"),
)
_DUPLICATES = "_harnesstrace_duplicates"
_pausing: ContextVar[tuple[str, Span] | None] = ContextVar("harnesstrace.pausing", default=None)
"""The name and the place of the `interrupt` that is about to raise."""


@library.around("langgraph.pregel.main", "Pregel.stream", "Pregel.astream")
def _graph(call: Call) -> Iterator[Span | None]:
    graph, own, configured = call.instance, call.instance.config or {}, _configured(call)
    thread = configured.get("thread_id") if is_a(graph.checkpointer, "BaseCheckpointSaver") else None
    if thread is not None and configured.get("checkpoint_id"):  # Going back is meant to lose what came after.
        _sessions.intend((library, str(thread)), Intent.EDIT)
        thread = None
    made_by = str(own.get("metadata", {}).get("ls_integration", ""))
    if tool := recording.enclosing(Kind.EXECUTION):
        tool.notes["child"] = True
    span = recording.agent(
        graph.name,
        next((name for name in ("deepagents", "langchain") if name in made_by), library.library),
        task=_shared.task_of(_messages(call.argument("input"))),
        conversation=None if thread is None else str(thread),
        store=None if thread is None else _shared.identity(graph.checkpointer),
    )
    if span is not None:
        span.notes["is_agent"] = bool(made_by)
        if thread is not None:
            _note_thread(span, graph.checkpointer, str(thread))
        nodes = [node.bound for node in graph.nodes.values() if is_a(getattr(node, "bound", None), "ToolNode")]
        span.tools(registered=[name for node in nodes for name in getattr(node, _DUPLICATES, ())] or None)
        tools = {name: tool for node in nodes for name, tool in node.tools_by_name.items()}
        plain = [
            name
            for name, tool in tools.items()
            if not any(_shared.own_methods(tool, _ENTRY_METHODS, "langchain_core."))
        ]
        span.tools(watched=["*"] if made_by and len(plain) == len(tools) else plain, replaceable=plain)
        _note_setup(span, graph)
        _given.history(span, _messages(call.argument("input")) if made_by else None)
    yield span
    classify(span, call.error, STATUSES)


def _configured(call: Call) -> dict[str, Any]:
    own, given = call.instance.config or {}, call.argument("config") or {}
    return {**own.get("configurable", {}), **given.get("configurable", {})}


def _note_thread(span: Span, saver: Any, thread: str) -> None:
    for name, observer in {"delete_thread": _thread_deleted, "copy_thread": _thread_copied}.items():
        for owner, method in _shared.own_methods(saver, (name, f"a{name}"), "langgraph.checkpoint.base"):
            library.patch(owner, method, observer)
    span.notes["thread"] = (library, thread)
    # A graph of the program's own chooses what its nodes send.
    _sessions.begin(span, (library, thread), volatile=is_a(saver, "InMemorySaver"), watched=span.notes["is_agent"])


def _note_setup(span: Span, graph: Any) -> None:
    """Record what a prebuilt agent's factory was given."""
    notes = _shared.notes_on(graph.builder) if getattr(graph, "builder", None) is not None else {}
    if not notes.get("sends all"):
        span.limits(window=0)  # The program's own nodes or functions choose what is sent.
    if setup := notes.get("setup"):
        # The program may take a tool off a reviewer's list between turns.
        rules = [rule for each in notes["reviewers"] for rule in getattr(each(), "interrupt_on", {}).items()]
        gated = tuple(name for name, rule in rules if not rule.get("when"))
        _given.tools(span.given(setup.system), setup._replace(gated=gated))
    if notes.get("exit tools") is not None:
        _given.exit_tools(span, notes["exit tools"])


@library.around("langgraph.graph.state", "StateGraph.__init__", optional=True)
def _builder(call: Call) -> Iterator[None]:
    """Read the arguments of a prebuilt agent's factory from its frame: it is often imported before we can patch it."""
    yield None
    frame = inspect.currentframe()
    while frame is not None and str(frame.f_globals.get("__name__")).startswith(("harnesstrace", "typing")):
        frame = frame.f_back
    if frame is None or (frame.f_globals.get("__name__"), frame.f_code.co_name) not in _FACTORIES:
        return
    given, notes = frame.f_locals, _shared.notes_on(call.instance)
    deep = _given_to_deepagents(frame)
    prompt = deep.get("system_prompt") or given.get("system_prompt") or given.get("prompt", "")
    tools = deep.get("tools") or given["tools"]
    reviewers = (each for each in given.get("middleware", ()) if type(each).__name__ == "HumanInTheLoopMiddleware")
    notes["reviewers"] = list(map(weakref.ref, reviewers))
    tools = list(tools.tools_by_name.values()) if is_a(tools, "ToolNode") else _given.listed(tools)
    tools = [tool for tool in tools if is_a(tool, "BaseTool") or inspect.isroutine(tool)]
    # deepagents hides any tool with one of these names, if its backend cannot do that.
    names = (name for name in map(_given.tool_name, tools) if not deep or name not in ("execute", "delete"))
    is_chosen_later = inspect.isroutine(given["model"])  # That function binds the tools itself.
    notes["setup"] = _given.Setup(
        _shared.plain_texts([prompt.text if is_a(prompt, "SystemMessage") else prompt]),
        () if is_chosen_later else tuple(names),
    )
    notes["sends all"] = not (callable(prompt) or is_a(prompt, "Runnable") or given.get("pre_model_hook"))
    if given["response_format"] is None and not given.get("post_model_hook"):
        tools += [tool for each in given.get("middleware", ()) for tool in getattr(each, "tools", ())]
        notes["exit tools"] = [tool.name for tool in tools if getattr(tool, "return_direct", False)]


def _given_to_deepagents(factory: FrameType) -> Mapping[str, Any]:
    """Return what deepagents was given for the agent or subagent that this frame builds. Empty for any other."""
    frame = factory.f_back
    while frame is not None and str(frame.f_globals.get("__name__")).startswith("deepagents."):
        if frame.f_code.co_name == "create_deep_agent":
            specs = (
                each for each in _given.listed(frame.f_locals["subagents"]) if each["name"] == factory.f_locals["name"]
            )
            return frame.f_locals if frame is factory.f_back else next(specs, factory.f_locals)
        frame = frame.f_back
    return factory.f_locals if frame is not factory.f_back else {}


@library.around("langgraph.pregel._loop", "PregelLoop._first")
def _loop_begins(call: Call) -> Iterator[None]:
    """Count the conversation's earlier replies, once the saved state is loaded and before the input joins it."""
    loop, span = call.instance, enclosing_agent()
    if span is not None and semconv.CONVERSATION_ID in span.attributes and "messages" in loop.channels:
        given = _given.listed(_messages(loop.input))
        _sessions.loaded(span, _given.replies([*_held(loop), *given]))
        if any(is_a(each, "RemoveMessage") for each in given):
            recording.event(Kind.INTENT, Intent.EDIT, span)
    yield None


def _messages(state: Any) -> Any:
    return state.get("messages") if isinstance(state, dict) else None


def _held(loop: Any) -> list[Any]:
    channel = loop.channels["messages"]
    return _given.listed(channel.get()) if channel.is_available() else []


@library.around("langgraph.pregel.main", "Pregel.bulk_update_state", "Pregel.abulk_update_state")
def _state_updated(call: Call) -> Iterator[None]:
    _sessions.intend((library, str(_configured(call).get("thread_id"))), Intent.EDIT)
    yield None


def _thread_deleted(call: Call) -> Iterator[None]:
    _sessions.intend((library, str(call.argument("thread_id"))), Intent.EDIT)
    yield None


def _thread_copied(call: Call) -> Iterator[None]:
    _sessions.intend((library, str(call.argument("target_thread_id"))), Intent.FORK)
    yield None


@library.around("langchain_core.messages.modifier", "RemoveMessage.__init__")
def _message_removed(call: Call) -> Iterator[None]:
    """Note that a node deletes from the history. How much it leaves, and for which turn, is not known here."""
    here = recording.current()
    for span in here.lineage() if here else ():
        if "thread" in span.notes:
            span.limits(window=0)
            _sessions.intend(span.notes["thread"], Intent.EDIT)
    yield None


@library.around("langgraph.pregel._algo", "_scratchpad")
def _task_begins(call: Call) -> Iterator[None]:
    """Observe `interrupt` through the counter that it calls, since it is often imported before we can patch it."""
    yield None
    if call.error is None:
        node = str(call.argument("task_checkpoint_ns", "")).rpartition("|")[2].partition(":")[0]
        pad = call.result
        count, answers, spare = pad.interrupt_counter, pad.resume, pad.get_null_resume

        def note(index: int) -> None:
            answer = answers[index] if index < len(answers) else spare(False)
            name = f"interrupt {index + 1} of {node}"
            if answer is not None:
                _note_answer(name, answer)
            elif here := recording.current():
                _pausing.set((name, here))

        def counted() -> int:
            recording.guarded(note)(index := int(count()))
            return index

        call.result = dataclasses.replace(pad, interrupt_counter=counted)


@library.around("langgraph.types", "Interrupt.__init__")
def _question(call: Call) -> Iterator[None]:
    if place := _pausing.get():
        _pausing.set(None)
        outermost = [span for span in place[1].lineage() if span.kind is Kind.AGENT and not span.ended]
        if outermost:
            outermost[-1].notes.setdefault("questions", []).append((call.instance, *place))
        yield None


@library.around("langgraph.pregel._loop", "SyncPregelLoop.__exit__", "AsyncPregelLoop.__aexit__")
def _loop_ends(call: Call) -> Iterator[None]:
    """Record the graph's final state or its pause, whatever the caller chose to stream."""
    yield None
    if (span := enclosing_agent()) is None:
        return
    if (before := span.attributes.get(semconv.CONVERSATION_REPLIES)) is not None:
        _sessions.stored(span, _given.replies(_held(call.instance)) - before)
    if call.argument("exc_type") is not None:
        if call.result:
            span.status(Status.PAUSED)
            _note_questions(span, call.argument("exc_value"))
    elif call.instance.status == "done":
        span.returned(_answer(call.instance.output, span.notes.get("is_agent", False)))


def _note_answer(name: str, answer: Any) -> None:
    if hook := recording.hook(name, None, HookKind.APPROVAL):
        hook.text(semconv.HOOK_ANSWER, answer).end()


def _note_questions(span: Span, pause: Any) -> None:
    """Record the questions that reach the caller. Of two in one task, the second does not."""
    raised = {id(each) for each in (pause.args[0] if pause.args else ())}
    for question, name, place in span.notes.get("questions", ()):
        if id(question) in raised and (hook := recording.hook(name, None, HookKind.APPROVAL, parent=place)):
            hook.text(semconv.HOOK_QUESTION, question.value).decide(Decision.ASK).end()


def _answer(state: Any, is_agent: bool) -> Any:
    if not isinstance(state, dict):
        return state
    messages = state.get("messages")
    if not isinstance(messages, list) or not messages or not is_a(messages[-1], "BaseMessage"):
        return _without_bulk(state)
    text = str(messages[-1].text)
    if is_agent or len(state) == 1:
        return text if state.get("structured_response") is None else state["structured_response"]
    return _without_bulk({**state, "messages": text})


def _without_bulk(state: dict[str, Any]) -> dict[str, Any]:
    """Drop embeddings, documents and tables from a state: they are working data, not the answer."""
    return {name: value for name, value in state.items() if isinstance(value, str) or not recording.is_bulky(value)}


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
    if is_a(call.error, "ParentCommand") or any(_steers(each) for each in _given.listed(call.result)):
        _given.ends_the_run(asked["name"])
    wrapper = call.instance._wrap_tool_call or call.instance._awrap_tool_call
    # The middleware of an agent that was built before `instrument()` can only be named.
    if (
        wrapper
        and not span.notes.get("wrapped")
        and (hook := recording.hook("wrap_tool_call", HookEvent.AROUND_TOOL, HookKind.MIDDLEWARE, parent=span))
    ):
        hook.end()


def _steers(result: Any) -> bool:
    """Say whether a tool's result chooses the next node, which may be the end."""
    return is_a(result, "Command") and bool(
        result.goto or (isinstance(result.update, dict) and "jump_to" in result.update)
    )


@library.around("langgraph._internal._runnable", "RunnableCallable.invoke", "RunnableCallable.ainvoke")
def _node(call: Call) -> Iterator[Span | None]:
    method = call.instance.func or call.instance.afunc
    middleware = getattr(method, "__self__", None)
    if middleware is None or not is_a(middleware, "AgentMiddleware"):
        return
    event = next((event for name, event in _EVENTS.items() if method.__name__.endswith(name)), None)
    span = recording.hook(middleware.name, event, HookKind.MIDDLEWARE)
    if span is not None:
        span.code(hook_function(method)).set(semconv.HOOK_KEEPS_SETUP, True)  # A node can change only the state.
        span.on_end(lambda ended: ended.set(semconv.HOOK_CHANGED, True if call.result else None))
    yield span
    classify(span, call.error, STATUSES)
    jumps = isinstance(call.result, dict) and call.result.get("jump_to") == "end"
    if jumps:
        _given.ends_the_run()
    if jumps and is_a(middleware, "ModelCallLimitMiddleware", "ToolCallLimitMiddleware"):
        _shared.stop_agent(Status.LIMIT)
