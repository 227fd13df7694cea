"""Microsoft Agent Framework."""

import contextlib
import copy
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
from harnesstrace_instrumentations import _shared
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


@library.around("agent_framework._agents", "Agent.run")
def _run(call: Call) -> Iterator[Span | None]:
    agent, given, session = call.instance, call.argument("messages"), call.kwargs.get("session")
    span = recording.agent(
        agent.name or "agent",
        library.library,
        task=given if isinstance(given, str) else None,
        conversation=getattr(session, "session_id", None),
    )
    if span is None:
        return
    tools = [tool for tool in agent.default_options.get("tools") or () if is_a(tool, "FunctionTool")]
    span.tools(watched=[tool.name for tool in tools if not tool.declaration_only])
    span.given(_shared.plain_texts([agent.default_options.get("instructions")]))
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


@library.around("agent_framework._tools", "FunctionTool._invoke_function")
def _execute(call: Call) -> Iterator[Span | None]:
    tool, given = call.instance, call.argument("call_kwargs")
    call.tool = recording.ToolFunction(only_relays=_shared.module_of(tool.func) in _RELAYS)
    arguments = _shared.without_injected(given, "FunctionInvocationContext")
    span = yield from _shared.execution(call, tool.name, arguments, _note_result, tool.func)
    classify(span, call.error, _STATUSES)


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
    if span is not None and not (passed and passed[-1][0]):
        span.decide(Decision.MODIFY)
    elif span is not None and passed[-1][1] is not context.result:
        span.set(recording.semconv.HOOK_CHANGED, True)


@library.around("agent_framework._compaction", "_run_compaction_strategy")
def _compact(call: Call) -> Iterator[Span | None]:
    yield recording.context(type(call.kwargs["strategy"]).__name__, ContextKind.ASSEMBLY)
