"""AutoGen's `AssistantAgent`, alone or in a team."""

import inspect
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Kind, Span, Status, semconv
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import is_a

library = Instrumentation("autogen-agentchat", "0.7")
_ASSISTANT = "autogen_agentchat.agents._assistant_agent"


def _constructed(call: Call) -> _given.Setup:
    default = inspect.signature(call.function).parameters["system_message"].default
    prompt = _shared.plain_texts([call.argument("system_message", default)])
    return _given.Setup(prompt, tuple(filter(None, map(_given.tool_name, _given.listed(call.argument("tools"))))))


def _held(agent: Any) -> _given.Setup:
    prompt = _shared.plain_texts(each.content for each in agent._system_messages)
    return _given.Setup(prompt, tuple(tool.name for tool in agent._tools))


library.around(_ASSISTANT, "AssistantAgent.__init__")(_given.constructor(_constructed, _held))


@library.around(_ASSISTANT, *(f"AssistantAgent.{name}" for name in ("run", "run_stream", "on_messages_stream")))
def _run(call: Call) -> Iterator[Span | None]:
    """Record the outermost of an agent's entries. A team calls only `on_messages_stream`."""
    agent, here, context = call.instance, recording.current(), call.instance.model_context
    if here is not None and here.notes.get("agent") is agent:
        return
    task = _task(call.argument("task", call.argument("messages")))
    span = recording.agent(agent.name, library.library, task=task, store=_shared.identity(context))
    if span is None:
        return
    span.notes["agent"] = agent
    _note_setup(span, agent)
    history = _sessions.OpenList(span, context, _messages(context))
    span.on_end(lambda _: history.end(_messages(context)))
    call.on_item = lambda item: _note_result(span, agent, item)
    yield span
    _note_result(span, agent, call.result)


@library.around("autogen_agentchat.teams._group_chat._base_group_chat", "BaseGroupChat.run_stream")
def _team(call: Call) -> Iterator[Span | None]:
    if span := recording.agent(call.instance.name, library.library):
        call.on_item = lambda item: is_a(item, "TaskResult") and span.end()
        yield span


def _task(given: Any) -> str | None:
    """Return the text of the last message that was given."""
    last = (_given.listed(given) or [None])[-1]
    return _shared.text_of(getattr(last, "content", last)) or None


def _note_setup(span: Span, agent: Any) -> None:
    setup, context = _given.setup_of(agent, _held(agent)), agent.model_context
    functions = [tool.name for tool in agent._tools if type(tool).__name__ == "FunctionTool"]
    span.given(setup.system).tools(registered=setup.tools or None, watched=functions)
    span.tools(replaceable=[tool.name for tool in agent._tools if is_a(tool, "TaskRunnerTool")])
    span.limits(model_calls=agent._max_tool_iterations + agent._reflect_on_tool_use)
    returns_results = agent._max_tool_iterations == 1 and not agent._reflect_on_tool_use
    _given.exit_tools(span, ["*"] if returns_results else agent._handoffs)
    if type(context).__name__ != "UnboundedChatCompletionContext":
        span.limits(window=getattr(context, "_buffer_size", getattr(context, "_tail_size", 0)))


def _messages(context: Any) -> Iterator[tuple[bool, Any]]:
    return ((type(each).__name__ == "AssistantMessage", each.content) for each in context._messages)


def _note_result(span: Span, agent: Any, result: Any) -> None:
    """Record the final message and end the span, since a caller may stop reading there."""
    if not is_a(result, "TaskResult", "Response"):
        return
    last = result.chat_message if is_a(result, "Response") else (result.messages or [None])[-1]
    if is_a(last, "HandoffMessage"):
        recording.event(Kind.HANDOFF, last.target, span, {semconv.AGENT_NAME: last.target})
    elif getattr(last, "tool_calls", None) and span.notes.get("rounds", 0) >= agent._max_tool_iterations > 1:
        span.status(Status.LIMIT)
    span.returned(getattr(last, "content", "")).end()


@library.around("autogen_agentchat.messages", "ToolCallRequestEvent.__init__")
def _round(call: Call) -> Iterator[None]:
    if span := _shared.enclosing_agent():
        span.notes["rounds"] = span.notes.get("rounds", 0) + 1
        yield None


@library.around(_ASSISTANT, "AssistantAgent._execute_tool_call", runs_tools=True)
def _tool_call(call: Call) -> Iterator[Span | None]:
    asked = call.argument("tool_call")
    span = recording.tool_call(asked.name, asked.id, asked.arguments)
    yield span
    if span is not None and call.error is None:
        result = call.result[1]
        span.result(result.content).status(Status.ERROR if result.is_error else Status.OK)


@library.around("autogen_core.tools._function_tool", "FunctionTool.run", runs_tools=True)
def _function(call: Call) -> Iterator[None]:
    """Observe the program's function. A plain one runs in a thread that does not inherit the context."""
    tool, around = call.instance, recording.enclosing(Kind.TOOL)

    def execute(inner: Call) -> Iterator[Span | None]:
        inner.tool = recording.ToolFunction(only_relays=_shared.module_of(tool._func).startswith("autogen_"))
        with recording.within(around):
            steps = _shared.execution(inner, tool.name, _shared.without_injected(inner.kwargs, "CancellationToken"))
            span = next(steps)
        yield span
        next(steps, None)

    call.on_copy(_func=recording.observed(tool._func, execute))
    yield None
