"""The OpenAI Agents SDK."""

import functools
import time
import types
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Decision, HookEvent, HookKind, Instrumentation, Intent, Kind, Span, Status
from harnesstrace_instrumentations import _agents_builtins, _given, _sessions, _shared
from harnesstrace_instrumentations._shared import as_blocks, classify, enclosing_agent, is_a

_REMEDIES = (
    recording.Remedy(
        "governance/denial-enforced", "make the guardrail with run_in_parallel=False", "refused the input"
    ),
    recording.Remedy(
        "observability/error-cause-shown",
        "give the tool a failure_error_function, as in @function_tool(failure_error_function=lambda context, error: "
        "f'Error: {error}')",
    ),
    recording.Remedy("tools/bad-call-recoverable", "pass RunConfig(tool_not_found_behavior='return_error_to_model')"),
    recording.Remedy(
        "tools/result-faithful", "make the MCP server with use_structured_content=True", "structured", only_mcp=True
    ),
)
library = Instrumentation("openai-agents", "0.30", _REMEDIES)

_STATUSES = {
    "MaxTurnsExceeded": Status.LIMIT,
    **{f"{kind}GuardrailTripwireTriggered": Status.DENIED for kind in ("Input", "Output", "ToolInput", "ToolOutput")},
}
_HOOKS = {
    **dict.fromkeys(("on_agent_start", "on_start"), "agent_start"),
    **dict.fromkeys(("on_agent_end", "on_end"), "agent_end"),
    "on_handoff": "handoff",
    "on_llm_start": HookEvent.BEFORE_MODEL,
    "on_llm_end": HookEvent.AFTER_MODEL,
    "on_tool_start": HookEvent.BEFORE_TOOL,
    "on_tool_end": HookEvent.AFTER_TOOL,
}
_FUNCTION = "the_func"
_EDITS = {
    **dict.fromkeys(("pop_item", "clear_session", "delete_branch"), (Intent.EDIT,)),
    **dict.fromkeys(("create_branch_from_turn", "switch_to_branch"), (Intent.EDIT, Intent.FORK)),
}
_FILTERS = ("input_filter", "handoff_input_filter", "nest_handoff_history", "call_model_input_filter")
_PERSISTENCE = "agents.run_internal.session_persistence"


def _begin(call: Call) -> Span | None:
    agent, task, session = call.argument("starting_agent"), call.argument("input"), call.kwargs.get("session")
    resumed = is_a(task, "RunState")
    span = recording.agent(
        agent.name,
        library.library,
        task=_shared.task_of(task),
        conversation=getattr(session, "session_id", None) or call.kwargs.get("conversation_id"),
        store=None if session is None else _store(session),
        resumes=_pause_key(task.get_interruptions()) if resumed else None,
    )
    if span is None:
        return None
    span.notes["has a used context"] = is_a(call.kwargs.get("context"), "RunContextWrapper")
    functions = [tool for tool in agent.tools if is_a(tool, "FunctionTool")]
    if not resumed:  # A resumed run may go on with another agent.
        offered = tuple(tool.name for tool in functions if _is_always_offered(tool))
        members = sum(is_a(each, "Agent") or each.is_enabled is True for each in agent.handoffs)
        _given.tools(span, _given.Setup("", offered, _given.names_with(functions, "needs_approval"), members))
    span.tools(watched=[tool.name for tool in functions if _closure(tool.on_invoke_tool)])
    span.tools(replaceable=[tool.name for tool in functions if getattr(tool, "_is_agent_tool", False)])
    for hooks in (call.kwargs.get("hooks"), agent.hooks):
        for owner, name in _shared.own_methods(hooks, _HOOKS, "agents."):
            library.patch(owner, name, _lifecycle_hook)
    config = call.kwargs.get("run_config")
    if session is not None:
        _note_session(span, session, config)
    if not resumed and getattr(config, "call_model_input_filter", None) is None:
        choice = getattr(getattr(config, "model_settings", None), "tool_choice", None)
        span.given(_shared.plain_texts([agent.instructions]), choice or agent.model_settings.tool_choice)
        _given.history(span, task)
    return span.limits(model_calls=call.kwargs.get("max_turns"))


def _note_session(span: Span, session: Any, config: Any) -> None:
    for owner, name in _shared.own_methods(session, _EDITS, "\0"):
        library.patch(owner, name, _edited)
    is_the_librarys = type(session).__module__.startswith("agents.")
    volatile = str(getattr(session, "db_path", "")) == ":memory:"
    _sessions.begin(span, (library, session.session_id), volatile=volatile, watched=is_the_librarys)
    for owner in (session, config):
        span.limits(window=getattr(getattr(owner, "session_settings", None), "limit", None))
    if getattr(config, "session_input_callback", None) or hasattr(session, "run_compaction"):
        span.limits(window=0)  # Either may replace all of the history.


def _edited(call: Call) -> Iterator[None]:
    if _sessions.is_by_the_program():
        _sessions.intend((library, call.instance.session_id), *_EDITS[call.function.__name__])
        yield None


@library.around(_PERSISTENCE, "_session_get_items", optional=True)
def _load(call: Call) -> Iterator[None]:
    yield None
    if call.error is None:
        _sessions.loaded(enclosing_agent(), _replies(call.result))


@library.around(_PERSISTENCE, "_session_add_items", optional=True)
def _save(call: Call) -> Iterator[None]:
    yield None
    if call.error is None:
        _sessions.stored(enclosing_agent(), _replies(call.argument("items")))


def _replies(items: list[Any]) -> int:
    return sum(each.get("role") == "assistant" or each.get("type") == "function_call" for each in items)


def _exit_tools(agent: Any) -> list[str]:
    behaviour = agent.tool_use_behavior
    if isinstance(behaviour, dict):
        return list(behaviour.get("stop_at_tool_names", ()))
    return [] if behaviour == "run_llm_again" else ["*"]


def _is_always_offered(tool: Any) -> bool:
    return tool.is_enabled is True and not getattr(tool, "defer_loading", False)


def _store(session: Any) -> str:
    path = str(getattr(session, "db_path", ":memory:"))
    return _shared.identity(session) if path == ":memory:" else f"{hash(path) & 0xFFFFFFFF:x}"


def _pause_key(interruptions: list[Any]) -> tuple[str, ...] | None:
    calls = [getattr(item.raw_item, "call_id", None) for item in interruptions]
    return (library.library, *map(str, calls)) if calls else None


def _finish(span: Span, result: Any) -> None:
    if key := _pause_key(getattr(result, "interruptions", [])):
        recording.resumable(span.status(Status.PAUSED), key)
    else:
        _given.exit_tools(span, _exit_tools(result.last_agent)).returned(result.final_output)
    usage = result.context_wrapper.usage
    is_a_child = span.parent is not None and span.nearest(Kind.TOOL, Kind.HOOK) is not None
    if not (is_a_child or span.notes.get("has a used context")):  # Either shares its counter with another run.
        span.usage(usage.input_tokens, usage.output_tokens)


@library.around("agents.run", "AgentRunner.run")
def _run(call: Call) -> Iterator[Span | None]:
    span = _begin(call)
    yield span
    classify(span, call.error, _STATUSES)
    if span is not None and call.error is None:
        _finish(span, call.result)


@library.around("agents.run", "AgentRunner.run_streamed")
def _run_streamed(call: Call) -> Iterator[Span | None]:
    span = _begin(call)
    yield span
    if span is None or call.error is not None:
        return
    result, call.keep_open = call.result, True
    _shared.notes_on(result)["span"] = span

    @recording.guarded
    def done(task: Any) -> None:
        # Asking the task for its exception would silence asyncio's own report of it.
        error = task._exception or result._stored_exception
        classify(span, error, _STATUSES)
        if span.notes.get("tripped"):
            span.status(Status.DENIED)
        elif task.cancelled() or result._cancel_mode != "none":
            span.status(Status.CANCELLED)
        elif (
            error is None
            and result.final_output is None
            and result.current_turn > (result.max_turns or result.current_turn)
        ):
            span.status(Status.LIMIT)
        elif error is None:
            _finish(span, result)
        span.end(error)

    (getattr(result, "run_loop_task", None) or result._run_impl_task).add_done_callback(done)


@library.around("agents.result", "RunResultStreaming.stream_events")
def _events(call: Call) -> Iterator[None]:
    """Note when the caller was handed the event that it is at, if that comes of a model's reply."""
    notes = _shared.notes_on(call.instance)
    call.on_item = lambda event: notes.update(at=None if is_a(event, "AgentUpdatedStreamEvent") else time.time_ns())
    yield None
    notes.pop("at", None)


@library.around("agents.result", "RunResultStreaming.cancel")
def _cancel(call: Call) -> Iterator[None]:
    """Record a cancel. One that waits for the turn's end counts from the event that the caller is at."""
    notes = _shared.notes_on(call.instance)
    if (span := notes.get("span")) is None:
        return
    is_at_once = call.argument("mode", "immediate") == "immediate"
    at = None if is_at_once or call.instance._waiting_on_event_queue else notes.pop("at", None)
    if is_at_once and not span.ended:
        recording.event(Kind.CANCEL, "", span)
    elif at and (cancel := recording.step(Kind.CANCEL, recording.semconv.Cancel.AFTER_TURN, span)):
        cancel.start_time = at
        cancel.start(announce=False).end()
    yield None


@library.around("agents.run_internal.error_handlers", "resolve_run_error_handler_result", optional=True)
@library.around("agents.run", "resolve_run_error_handler_result", optional=True)
def _handled_error(call: Call) -> Iterator[None]:
    yield None
    if call.result is not None and call.kwargs.get("error_kind") == "max_turns":
        _shared.stop_agent(Status.LIMIT)


@library.around("agents.run_internal.tool_execution", "_FunctionToolBatchExecutor._run_single_tool")
def _tool_call(call: Call) -> Iterator[Span | None]:
    asked, tool = call.kwargs["tool_call"], call.kwargs["func_tool"]
    span = recording.tool_call(asked.name, asked.call_id, asked.arguments)
    if _closure(tool.on_invoke_tool) and (agent := enclosing_agent()):
        agent.tools(watched=[tool.name])
    yield span
    classify(span, call.error, _STATUSES)
    if span is None or call.error is not None:
        return
    if not is_a(call.result, "FunctionToolResult"):
        span.result(as_blocks(call.result))
    elif is_a(call.result.run_item, "ToolApprovalItem"):
        _shared.approval("needs_approval", Decision.ASK, asked.name, asked.call_id, asked.arguments)
        span.status(Status.PAUSED)
    else:
        span.result(call.result.output).status(Status.DENIED)


@library.around("agents.tool", "maybe_invoke_function_tool_failure_error_function")
def _tool_failed(call: Call) -> Iterator[None]:
    if span := recording.enclosing(Kind.TOOL):
        span.fail(call.kwargs["error"])
        yield None


def _closure(invoker: Any) -> Any:
    """Return the function that `function_tool` built around the user's, or None for another kind of tool."""
    built = getattr(invoker, "_invoke_tool_impl", None)
    return built if _FUNCTION in getattr(getattr(built, "__code__", None), "co_freevars", ()) else None


@library.around("agents.tool", "_FailureHandlingFunctionToolInvoker.__call__", runs_tools=True)
def _invoke(call: Call) -> Iterator[None]:
    """Observe the user's function. Only a closure holds it, so this one call gets a copy of that closure."""
    if (built := _closure(call.instance)) is None:
        return
    name = call.instance._function_tool.name

    def execute(inner: Call) -> Iterator[Span | None]:
        arguments = _shared.without_injected(inner.arguments(), "RunContextWrapper")
        inner.tool = recording.ToolFunction(only_relays=getattr(call.instance._function_tool, "_is_agent_tool", False))
        return _shared.execution(inner, name, arguments)

    cells = dict(zip(built.__code__.co_freevars, built.__closure__, strict=True))
    cells[_FUNCTION] = types.CellType(recording.observed(cells[_FUNCTION].cell_contents, execute))
    call.on_copy(_invoke_tool_impl=types.FunctionType(built.__code__, built.__globals__, closure=tuple(cells.values())))
    yield None


@library.around("agents.run_context", "RunContextWrapper.get_approval_status")
def _approval(call: Call) -> Iterator[None]:
    yield None
    agent, call_id = enclosing_agent(), call.argument("call_id")
    if call.result is not None and agent and agent.notes.get(f"approval {call_id}") is not call.result:
        agent.notes[f"approval {call_id}"] = call.result
        _shared.approval(
            "needs_approval", Decision.ALLOW if call.result else Decision.DENY, call.argument("tool_name"), call_id
        )


@library.around("agents.guardrail", "InputGuardrail.run", "OutputGuardrail.run")
def _guardrail(call: Call) -> Iterator[Span | None]:
    event = HookEvent.BEFORE_RUN if is_a(call.instance, "InputGuardrail") else HookEvent.AFTER_RUN
    span = recording.hook(call.instance.get_name(), event, HookKind.GUARDRAIL)
    yield span and span.code(call.instance.guardrail_function)
    if span is not None and call.error is None:
        tripped = call.result.output.tripwire_triggered
        span.decide(Decision.DENY if tripped else Decision.ALLOW, call.result.output.output_info)
        if tripped and (agent := enclosing_agent()):
            agent.notes["tripped"] = True


@library.around("agents.tool_guardrails", "ToolInputGuardrail.run", "ToolOutputGuardrail.run")
def _tool_guardrail(call: Call) -> Iterator[Span | None]:
    context = call.argument("data").context
    event = HookEvent.BEFORE_TOOL if is_a(call.instance, "ToolInputGuardrail") else HookEvent.AFTER_TOOL
    span = recording.hook(
        call.instance.get_name(), event, HookKind.GUARDRAIL, tool=context.tool_name, call_id=context.tool_call_id
    )
    yield span and span.code(call.instance.guardrail_function)
    if span is not None and call.error is None:
        behaviour = call.result.behavior
        span.decide(Decision.ALLOW if behaviour["type"] == "allow" else Decision.DENY, behaviour.get("message"))


def _lifecycle_hook(call: Call) -> Iterator[Span | None]:
    name = call.function.__name__
    call_id = getattr(call.args[0] if call.args else None, "tool_call_id", None) if "tool" in name else None
    yield recording.hook(f"{type(call.instance).__name__}.{name}", _HOOKS.get(name), call_id=call_id)


@library.around("agents.run_internal.run_loop", "maybe_filter_model_input")
def _model_input(call: Call) -> Iterator[Span | None]:
    span, before = recording.context("model input"), len(call.argument("input_items", ()))
    yield span and span.code(call.argument("run_config").call_model_input_filter)
    if call.error is None:
        _shared.note_sizes(span, before, len(call.result.input))


@library.around("agents.run_internal.turn_resolution", "execute_handoffs")
def _handoff(call: Call) -> Iterator[None]:
    for each in call.kwargs["run_handoffs"][:1]:
        settings = (
            getattr(owner, name, None) for owner in (each.handoff, call.kwargs["run_config"]) for name in _FILTERS
        )
        _shared.handoff(each.handoff.agent_name, keeps_history=not any(settings))
    yield None


library.around(_agents_builtins.MODULE, *_agents_builtins.ACTIONS)(
    functools.partial(_agents_builtins.tool_call, library)
)
library.around(_agents_builtins.MODULE, "ComputerAction._execute_action_and_capture")(_agents_builtins.computer_action)
