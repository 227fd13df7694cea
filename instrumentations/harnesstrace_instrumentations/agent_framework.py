"""Microsoft Agent Framework."""

import contextlib
import copy
import inspect
import types
import weakref
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import (
    Call,
    ContextKind,
    Decision,
    HookEvent,
    HookKind,
    Instrumentation,
    Part,
    PartType,
    Span,
    Status,
    guarded,
)
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import classify, is_a

_REMEDIES = (
    recording.Remedy(
        "observability/error-cause-shown",
        "set function_invocation_configuration['include_detailed_errors'] = True on the client",
    ),
)
library = Instrumentation("agent-framework-core", "1.26", _REMEDIES)
_FINISHES = {"length": Status.INCOMPLETE, "content_filter": Status.DENIED}
_STATUSES = {"UserInputRequiredException": Status.PAUSED, "MiddlewareTermination": Status.OK}
_RELAYS = ("agent_framework._agents", "agent_framework._mcp")
_MISTAKES = (AttributeError, TypeError, KeyError, IndexError, NameError)


def _setup(instructions: Any, tools: Any) -> _given.Setup:
    functions = [tool for tool in _given.listed(tools) if is_a(tool, "FunctionTool") or inspect.isroutine(tool)]
    gated = _given.names_with(functions, "approval_mode", "always_require")
    return _given.Setup(_shared.plain_texts([instructions]), tuple(map(_given.tool_name, functions)), gated)


def _held(agent: Any) -> _given.Setup:
    return _setup(agent.default_options.get("instructions"), agent.default_options.get("tools"))


def _constructed(call: Call) -> _given.Setup:
    options = call.argument("default_options") or {}
    return _setup(
        options.get("instructions", call.argument("instructions")), options.get("tools", call.argument("tools"))
    )


library.around("agent_framework._agents", "Agent.__init__")(_given.constructor(_constructed, _held))


def _note_setup(span: Span, call: Call) -> None:
    agent, given = call.instance, call.kwargs
    setup, owners = _given.setup_of(agent, _held(agent)), (agent, agent.client)
    span.given(setup.system)
    has_middleware = given.get("middleware") or agent.middleware or getattr(agent.client, "chat_middleware", None)
    strategies = [given.get("compaction_strategy"), *(getattr(each, "compaction_strategy", None) for each in owners)]
    compacts = any(each and type(each).__name__ != "SummarizationStrategy" for each in strategies)
    if has_middleware or compacts or not all(map(_keeps_everything, agent.context_providers)):
        span.limits(window=0)  # Each may choose what is sent.
    if not has_middleware:  # That on runs and on model calls is not recorded.
        _given.tools(_given.history(_given.exit_tools(span, ()), call.argument("messages")), setup)


def _keeps_everything(provider: Any) -> bool:
    if not is_a(provider, "HistoryProvider"):
        return not is_a(provider, "CompactionProvider")
    return bool(provider.load_messages and provider.store_inputs and provider.store_outputs)


def _messages(session: Any) -> Iterator[tuple[bool, Any]]:
    """Yield the messages that history providers keep in a session's state."""
    for state in session.state.values():
        for message in _given.listed(state.get("messages")) if type(state) is dict else ():
            yield _shared.role_of(message) == "assistant", getattr(message, "text", None)


@library.around("agent_framework._agents", "Agent.run")
def _run(call: Call) -> Iterator[Span | None]:
    agent, given, session = call.instance, call.argument("messages"), call.kwargs.get("session")
    span = recording.agent(
        agent.name or "agent",
        library.library,
        task=_shared.task_of(given),
        conversation=getattr(session, "session_id", None),
    )
    if span is None:
        return
    tools = [tool for tool in agent.default_options.get("tools") or () if is_a(tool, "FunctionTool")]
    span.tools(watched=[tool.name for tool in tools if not tool.declaration_only])
    _note_setup(span, call)
    if session is not None and all(
        type(each).__name__ == "InMemoryHistoryProvider" for each in agent.context_providers
    ):
        history = _sessions.OpenList(span, session, _messages(session))
        span.on_end(lambda _: history.end(_messages(session)))
    with recording.within(span):
        _note_approvals(given)
    yield span
    classify(span, call.error, _STATUSES)
    if is_a(call.result, "ResponseStream"):
        call.keep_open = True
        _follow(call.result, span)
    elif call.error is None:
        _finish(span, call.result)


def _follow(stream: Any, span: Span) -> None:
    @contextlib.contextmanager
    def pulling() -> Iterator[None]:
        try:
            with recording.within(span):
                yield
        except StopAsyncIteration:
            raise
        except BaseException as error:
            span.end(error)
            raise

    def ended(response: Any) -> None:
        _finish(span, response)
        span.end()

    stream.with_pull_context_manager(pulling).with_result_hook(ended)
    weakref.finalize(stream, span.end, GeneratorExit()).atexit = False


def _note_approvals(given: Any) -> None:
    for item in given if type(given) is list else [given]:
        for content in getattr(item, "contents", [item]):
            if getattr(content, "type", None) == "function_approval_response":
                _note_decision(Decision.ALLOW if content.approved else Decision.DENY, content.function_call)


def _note_decision(decision: Decision, asked: Any) -> None:
    if asked is not None:
        _shared.approval("approval_mode", decision, asked.name, asked.call_id, asked.arguments)


@guarded
def _finish(span: Span, response: Any) -> None:
    if requests := response.user_input_requests:
        span.status(Status.PAUSED)
        with recording.within(span):
            for request in requests:
                _note_decision(Decision.ASK, request.function_call)
    else:
        span.returned(response.text).status(_FINISHES.get(response.finish_reason, Status.OK))
    if usage := response.usage_details:
        span.usage(usage.get("input_token_count"), usage.get("output_token_count"))


@library.around("agent_framework._tools", "_auto_invoke_function")
def _tool_call(call: Call) -> Iterator[Span | None]:
    asked = call.argument("function_call_content")
    asked = asked if asked.type == "function_call" else asked.function_call
    span = recording.tool_call(asked.name, asked.call_id, asked.arguments) if asked and asked.name else None
    yield span
    classify(span, call.error, _STATUSES)
    if span is None or call.error is not None:
        return
    if call.result.type == "function_result":
        span.result(call.result.result).status(Status.OK if call.result.exception is None else Status.ERROR)
    else:
        span.status(Status.PAUSED)


@library.around("agent_framework._tools", "FunctionTool._invoke_function", runs_tools=True)
def _execute(call: Call) -> Iterator[Span | None]:
    tool, given = call.instance, call.argument("call_kwargs")
    call.tool = recording.ToolFunction(only_relays=_shared.module_of(tool.func) in _RELAYS)
    arguments = _shared.without_injected(given, "FunctionInvocationContext")
    span = yield from _shared.execution(call, tool.name, arguments, _note_result, tool.func)
    classify(span, call.error, _STATUSES)
    if span is not None and _shared.module_of(tool.func) == _RELAYS[0] and type(call.error) in _MISTAKES:
        span.set(recording.semconv.ERROR_OUTSIDE_TOOL, True)  # An agent as a tool has no function of the program's.


def _note_result(span: Span, value: Any) -> None:
    items = value if type(value) is list else [value]
    if items and all(is_a(item, "Content") for item in items):
        value = [
            Part(PartType.BLOB, name="file") if item.uri else Part(PartType.TEXT, item.text or "") for item in items
        ]
    span.result(value)


@library.around("agent_framework._middleware", "FunctionMiddlewarePipeline.execute")
def _pipeline(call: Call) -> Iterator[None]:
    own = [getattr(each, "func", each.process) for each in call.instance._middleware]
    call.on_copy(_middleware=[types.SimpleNamespace(process=recording.observed(each, _middleware)) for each in own])
    yield None


def _middleware(call: Call) -> Iterator[Span | None]:
    *_, context, call_next = call.args
    if not is_a(context, "FunctionInvocationContext"):
        return
    span = recording.hook(_shared.name_of(call.function), HookEvent.AROUND_TOOL, HookKind.MIDDLEWARE)
    before, passed = copy.deepcopy(context.arguments) if type(context.arguments) is dict else None, []

    def go_on(_inner: Call) -> Iterator[None]:
        arguments_are_the_same = before in (None, context.arguments)
        yield None
        passed.append((arguments_are_the_same, context.result))

    call.args = (*call.args[:-1], recording.observed(call_next, go_on))
    yield span
    classify(span, call.error, _STATUSES)
    if is_a(call.error, "MiddlewareTermination"):
        _given.ends_the_run()
    if span is not None and not (passed and passed[-1][0]):
        span.decide(Decision.MODIFY)
    elif span is not None and passed[-1][1] is not context.result:
        span.set(recording.semconv.HOOK_CHANGED, True)


@library.around("agent_framework._compaction", "_run_compaction_strategy")
def _compact(call: Call) -> Iterator[Span | None]:
    name = type(call.kwargs["strategy"]).__name__
    yield _shared.summary(name, name == "SummarizationStrategy", ContextKind.ASSEMBLY)
    if name == "SummarizationStrategy" and call.result is not False and (agent := _shared.enclosing_agent()):
        agent.limits(window=0)  # Only now, since it drops nothing until it has written a summary.
