"""Pydantic AI."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Decision, Instrumentation, Kind, Part, PartType, Span, Status, guarded, semconv
from harnesstrace_instrumentations import _given, _shared
from harnesstrace_instrumentations._shared import classify, is_a

_REMEDIES = (
    recording.Remedy(
        "tools/failure-contained",
        "raise ModelRetry(cause) from the tool, or for every tool from a hook: Hooks(tool_execute_error=...)",
        "exception",
    ),
)
library = Instrumentation("pydantic-ai-slim", "2.85", _REMEDIES)

_STATUSES = {
    **dict.fromkeys(("UsageLimitExceeded", "RunTimedOut"), Status.LIMIT),
    **dict.fromkeys(("ApprovalRequired", "CallDeferred"), Status.PAUSED),
    "OutputTokenLimitExceeded": Status.INCOMPLETE,
}
_HOOK_SIGNALS = ("ModelRetry", "SkipToolExecution", "SkipModelRequest", "SkipToolValidation", "RetryModelRequest")
_HOOK_STATUSES = _STATUSES | dict.fromkeys(_HOOK_SIGNALS, Status.OK)
_HARMLESS = ("ToolSearch", "PendingMessageDrainCapability", "ProcessHistory", "Instrumentation", "Thinking")
_RETRIES = ("ToolRetryError", "UnexpectedModelBehavior")
_HIDING = ("prepare", "defer_loading", "ui_visibility")
_FILES = ("BinaryContent", "FileUrl")


@library.around("pydantic_ai.agent", "Agent.iter")
def _iter(call: Call) -> Iterator[None]:
    yield None
    if call.error is None:
        call.result = _recorded(call.result, call)


@contextlib.asynccontextmanager
async def _recorded(manager: Any, call: Call) -> AsyncIterator[Any]:
    """Record a run around the context manager that every way to run an agent enters."""
    span = _begin(call)
    with span or contextlib.nullcontext():
        _note_approvals(call)
        run = None
        try:
            async with manager as run:
                yield run
        except BaseException as error:
            _finish(span, run, error, call)
            raise
        _finish(span, run, None, call)


@guarded
def _begin(call: Call) -> Span | None:
    history, task = call.kwargs.get("message_history"), call.argument("user_prompt")
    earlier = getattr(history[-1], "run_id", None) if isinstance(history, list) and history else None
    named = call.kwargs.get("conversation_id")  # An id that the library makes up only follows the history.
    span = recording.agent(
        call.instance.name or "agent",
        library.library,
        task=_shared.text_of(task) or None,
        conversation=None if named == "new" else named,
        resumes=earlier,
    )
    if span is None:
        return None
    _note_setup(span, call)
    # A counter that is passed in may already hold other runs' calls.
    if (limits := call.kwargs.get("usage_limits")) is not None:
        span.limits(
            model_calls=limits.request_limit, tool_calls=limits.tool_calls_limit, tokens=limits.total_tokens_limit
        )
    span.tools(replaceable=_plain_output_tools(call))
    return span.tools(watched=getattr(getattr(call.instance, "_function_toolset", None), "tools", ()))


def _constructed(call: Call) -> _given.Setup:
    prompts = [*_given.listed(call.argument("system_prompt")), *_given.listed(call.argument("instructions"))]
    return _setup(prompts, _given.listed(call.argument("tools")))


def _held(agent: Any) -> _given.Setup:
    instructions = (getattr(each, "instruction", each) for each in _given.listed(agent._instructions))
    return _setup([*agent._system_prompts, *instructions], agent._function_toolset.tools.values())


def _setup(prompts: list[Any], tools: Iterable[Any]) -> _given.Setup:
    offered = [tool for tool in tools if not any(getattr(tool, setting, None) for setting in _HIDING)]
    gated = _given.names_with(offered, "requires_approval")
    return _given.Setup(_shared.plain_texts(prompts), tuple(map(_given.tool_name, offered)), gated)


library.around("pydantic_ai.agent", "Agent.__init__")(_given.constructor(_constructed, _held))


def _note_setup(span: Span, call: Call) -> None:
    agent, given = call.instance, call.kwargs
    setup = _given.setup_of(agent, _held(agent))
    if _is_overridden(agent, "instructions"):
        span.given(_shared.plain_texts(agent._system_prompts))
    else:
        span.given(_shared.plain_texts(filter(None, [setup.system, *_given.listed(given.get("instructions"))])))
    capabilities = getattr(getattr(agent, "_root_capability", None), "capabilities", ())
    # Any other capability may change the request, or end the run.
    is_plain = all(is_a(each, *_HARMLESS) for each in capabilities) and not (
        given.get("capabilities") or given.get("spec")
    )
    if is_plain and not _is_overridden(agent, "tools", "toolsets", "root_capability"):
        _given.tools(_given.history(span, given.get("message_history")), setup)
        if (given.get("output_type") or agent.output_type) is str:
            _given.exit_tools(span, ())


def _is_overridden(agent: Any, *settings: str) -> bool:
    overrides = (getattr(agent, f"_override_{setting}", None) for setting in settings)
    return any(each is not None and each.get() for each in overrides)


def _plain_output_tools(call: Call) -> list[str]:
    """Name the output tools that only build a value, leaving out those that call the user's function."""
    if (for_this_run := call.kwargs.get("output_type")) is not None:
        return ["final_result"] if isinstance(for_this_run, type) else []
    processors = getattr(getattr(call.instance, "_output_toolset", None), "processors", {})
    return [name for name, processor in processors.items() if getattr(processor, "_function_schema", True) is None]


@guarded
def _note_approvals(call: Call) -> None:
    for call_id, answer in getattr(call.kwargs.get("deferred_tool_results"), "approvals", {}).items():
        changed = getattr(answer, "override_args", None)
        if answer is False or is_a(answer, "ToolDenied"):
            decision = Decision.DENY
        else:
            decision = Decision.MODIFY if changed else Decision.ALLOW
        _shared.approval("deferred approval", decision, None, call_id, changed, getattr(answer, "message", None))


@guarded
def _finish(span: Span | None, run: Any, error: BaseException | None, call: Call) -> None:
    classify(span, error, _STATUSES | {"ToolRetriesExceeded": Status.LIMIT})
    if span is None or run is None:
        return
    recording.resumable(span, run.run_id)
    if error is not None or (result := run.result) is None:
        return
    if is_a(result.output, "DeferredToolRequests"):
        span.status(Status.PAUSED)
        for asked in result.output.approvals:
            _shared.approval("deferred approval", Decision.ASK, asked.tool_name, asked.tool_call_id, asked.args)
    else:
        span.returned(result.output)
    if call.kwargs.get("usage") is None and call.kwargs.get("conversation") is None and span.nearest(Kind.TOOL) is None:
        usage = run.usage if hasattr(run.usage, "input_tokens") else run.usage()
        span.usage(usage.input_tokens, usage.output_tokens)


def _note_result(span: Span, value: Any) -> None:
    value = value.return_value if is_a(value, "ToolReturn") else value
    items = value if type(value) is list else [value]
    if any(is_a(item, *_FILES) for item in items):
        value = [
            Part(PartType.BLOB, name="file")
            if is_a(item, *_FILES)
            else Part(PartType.TEXT, item if isinstance(item, str) else "")
            for item in items
        ]
    span.result(value)


@library.around("pydantic_ai.tool_manager", "ToolManager.execute_tool_call")
def _tool_call(call: Call) -> Iterator[Span | None]:
    asked, tool = call.argument("validated").call, call.argument("validated").tool
    span = recording.tool_call(asked.tool_name, asked.tool_call_id, asked.args)
    yield span
    classify(span, call.error, _STATUSES)
    if span is not None and call.error is None:
        _note_result(span, call.result)
    elif call.error is not None and tool is not None and (agent := _shared.enclosing_agent()):
        _note_retry_limit(agent, asked.tool_name, tool.max_retries, is_a(call.error, *_RETRIES))


def _note_retry_limit(agent: Span, name: str, limit: int, is_a_retry: bool) -> None:
    """Record a failed tool's limit on retries, unless it has also failed in a way that the limit does not count."""
    key = f"{semconv.LIMIT_PREFIX}retries.{agent.clean(name)}"
    agent.notes[key] = is_a_retry and agent.notes.get(key, True)
    if agent.notes[key]:
        agent.set(key, limit)
    else:
        agent.attributes.pop(key, None)


@library.around("pydantic_ai.toolsets.function", "FunctionToolset.call_tool", runs_tools=True)
def _execute(call: Call) -> Iterator[Span | None]:
    span = recording.execution(call.argument("name"), call.argument("tool_args"))
    yield span and span.code(getattr(call.instance.tools.get(call.argument("name")), "function", None))
    classify(span, call.error, _STATUSES)
    if span is not None and call.error is None:
        _note_result(span, call.result)
    elif span is not None and is_a(call.error, "ApprovalRequired", "CallDeferred"):
        span.set(semconv.PAUSED_AFTER_WORK, False)  # The tool is told that it was approved, and can skip ahead.


@library.around("pydantic_ai.capabilities.process_history", "_run_history_processor")
def _process_history(call: Call) -> Iterator[Span | None]:
    processor, before = call.argument("processor"), len(call.argument("messages", ()))
    span = recording.context(getattr(processor, "__name__", "history processor"))
    yield span and span.code(processor)
    if call.error is None:
        _shared.note_sizes(span, before, len(call.result))


@library.around("pydantic_ai.capabilities.hooks", "_call_entry", optional=True)
def _hook(call: Call) -> Iterator[Span | None]:
    name = str(call.argument("hook_name"))
    if name.startswith(("before_", "after_")):
        span = recording.hook(getattr(call.argument("entry").func, "__name__", name), name)
        yield span and span.code(call.argument("entry").func)
        classify(span, call.error, _HOOK_STATUSES)
        if span is not None and name == "before_tool_execute" and is_a(call.error, "SkipToolExecution"):
            span.decide(Decision.MODIFY)
