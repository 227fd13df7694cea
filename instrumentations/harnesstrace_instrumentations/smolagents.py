"""smolagents."""

from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, ContextKind, Instrumentation, Kind, Span, Status, semconv
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import is_a

_REMEDIES = (
    recording.Remedy(
        "lifecycle/stop-reason-surfaced",
        "make the agent with return_full_result=True, and check the result's state",
        "a limit",
    ),
)
library = Instrumentation("smolagents", "1.26", _REMEDIES)
_running: dict[int, Span] = {}
library.around("smolagents.agents", "MultiStepAgent._handle_max_steps_reached")(_shared.limit_reached)


def _goes_through_call(tool: Any) -> bool:
    return (
        is_a(tool, "Tool") and next(kind for kind in type(tool).__mro__ if "__call__" in vars(kind)).__name__ == "Tool"
    )


def _constructed(call: Call) -> _given.Setup:
    tools = [*_given.listed(call.argument("tools")), *_given.listed(call.argument("managed_agents"))]
    return _given.Setup(_shared.plain_texts([call.argument("instructions")]), tuple(map(_given.tool_name, tools)))


def _held(agent: Any) -> _given.Setup:
    return _given.Setup(_shared.plain_texts([agent.instructions]), (*agent.tools, *agent.managed_agents))


library.around("smolagents.agents", "MultiStepAgent.__init__")(_given.constructor(_constructed, _held))


def _steps(agent: Any) -> Iterator[tuple[bool, Any]]:
    for step in agent.memory.steps:
        yield is_a(step, "ActionStep"), [getattr(step, name, None) for name in ("task", "model_output", "observations")]


@library.around("smolagents.agents", "MultiStepAgent.run")
def _run(call: Call) -> Iterator[Span | None]:
    agent, reset = call.instance, call.argument("reset", True)
    memory = _shared.identity(agent.memory, renew=reset)
    span = recording.agent(
        agent.name or type(agent).__name__, library.library, task=call.argument("task"), store=memory
    )
    if span is None:
        return
    setup = _given.setup_of(agent, _held(agent))
    if is_a(agent, "ToolCallingAgent"):
        _given.exit_tools(span, ["final_answer"]).tools(registered=dict.fromkeys([*setup.tools, "final_answer"]))
    history = _sessions.OpenList(span, agent.memory, () if reset else _steps(agent))
    span.on_end(lambda _: history.end(_steps(agent)))
    span.tools(watched=[name for name, tool in agent.tools.items() if _goes_through_call(tool)])
    span.tools(
        watched=["python"] if is_a(getattr(agent, "python_executor", None), "LocalPythonExecutor") else [],
        replaceable=(),
    )
    span.tools(replaceable=agent.managed_agents).given(setup.system)
    _running[id(agent)] = span
    call.on_item = lambda step: is_a(step, "FinalAnswerStep") and span.returned(step.output)
    yield span
    _running.pop(id(agent), None)
    if call.error is not None:
        if agent.interrupt_switch:
            span.status(Status.CANCELLED)
    elif is_a(call.result, "RunResult"):
        span.returned(call.result.output).status(Status.OK if call.result.state == "success" else Status.LIMIT)
    elif not call.argument("stream"):
        span.returned(call.result)


@library.around("smolagents.agents", "MultiStepAgent.__call__")
def _managed(call: Call) -> Iterator[Span | None]:
    """Record a subagent that a code agent calls directly, with no tool call around it."""
    here = recording.current()
    if here is not None and (here.kind is Kind.AGENT or here.notes.get("interpreter")):
        yield recording.subagent(call.instance.name, call.argument("task"))


@library.around("smolagents.agents", "MultiStepAgent.interrupt")
def _interrupt(call: Call) -> Iterator[None]:
    if span := _running.get(id(call.instance)):
        recording.event(Kind.CANCEL, "", span)
        yield None


@library.around("smolagents.agents", "MultiStepAgent.write_memory_to_messages")
def _memory(call: Call) -> Iterator[Span | None]:
    yield recording.context("write_memory_to_messages")


@library.around("smolagents.agents", "MultiStepAgent._generate_planning_step")
def _plan(call: Call) -> Iterator[Span | None]:
    yield recording.context("planning", ContextKind.ASSEMBLY)


@library.around("smolagents.agents", "MultiStepAgent._validate_final_answer")
def _check(call: Call) -> Iterator[None]:
    yield None
    recording.event(Kind.CHECK, "final_answer_checks", None, {semconv.CHECK_PASSED: call.error is None})


@library.around("smolagents.agents", "ToolCallingAgent.execute_tool_call")
def _tool_call(call: Call) -> Iterator[Span | None]:
    span = recording.tool_call(call.argument("tool_name"), None, call.argument("arguments"))
    yield span
    if span is not None and call.error is None:
        span.result(call.result)


@library.around("smolagents.tools", "Tool.__call__", runs_tools=True)
def _execute(call: Call) -> Iterator[Span | None]:
    tool = call.instance
    arguments: Any = {**dict(zip(tool.inputs, call.args, strict=False)), **call.kwargs}
    arguments.pop("sanitize_inputs_outputs", None)
    if (
        len(call.args) == 1
        and not call.kwargs
        and isinstance(call.args[0], dict)
        and call.args[0].keys() <= tool.inputs.keys()
    ):
        arguments = call.args[0]
    relays = type(tool).__name__ == "FinalAnswerTool" or type(tool).__module__.startswith("mcpadapt.")
    call.tool = recording.ToolFunction(only_relays=relays)
    return _shared.execution(call, tool.name, arguments, function=tool.forward)


@library.around("smolagents.local_python_executor", "LocalPythonExecutor.__call__", runs_tools=True)
def _interpret(call: Call) -> Iterator[Span | None]:
    here = recording.current()
    if here is None or here.kind is not Kind.AGENT:
        return
    if (span := recording.execution("python", call.argument("code_action"))) is None:
        return
    call.tool, span.notes["interpreter"] = recording.ToolFunction(only_relays=True), True
    yield span
    if call.error is None:
        span.result(call.result.logs or call.result.output)
