"""LlamaIndex's agents."""

from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Kind, Part, PartType, Span, Status, semconv
from harnesstrace_instrumentations import _shared
from harnesstrace_instrumentations._shared import classify, is_a

library = Instrumentation("llama-index-core", "0.14")
_AGENT, _TEAM = (f"llama_index.core.agent.workflow.{name}" for name in ("base_agent", "multi_agent_workflow"))
_STATUSES = {"WaitingForEvent": Status.PAUSED, "WorkflowTimeoutError": Status.LIMIT}
_RELAYS = ("llama_index.core.agent.workflow", "llama_index.tools.mcp")
library.around(_AGENT, "BaseWorkflowAgent._generate_early_stopping_response", optional=True)(_shared.limit_reached)
library.around(_TEAM, "AgentWorkflow._generate_early_stopping_response", optional=True)(_shared.limit_reached)


@library.around(_AGENT, "BaseWorkflowAgent.run")
@library.around(_TEAM, "AgentWorkflow.run")
def _run(call: Call) -> Iterator[Span | None]:
    workflow, task = call.instance, call.kwargs.get("user_msg", next(iter(call.args), None))
    agents = list(workflow.agents.values()) if is_a(workflow, "AgentWorkflow") else [workflow]
    span = recording.agent(agents[0].name, library.library, task=task if isinstance(task, str) else None)
    if span is None:
        return
    span.tools(
        watched=[tool.metadata.name for agent in agents for tool in agent.tools or () if is_a(tool, "FunctionTool")]
    )
    yield span
    if call.error is not None:
        return
    call.keep_open = True

    @recording.guarded
    def done(task: Any) -> None:
        # Asking the task for its exception would silence asyncio's own report of it.
        error = task._exception
        classify(span, error, _STATUSES)
        if task.cancelled():
            span.status(Status.CANCELLED)
        elif error is None and is_a(output := task.result().result, "AgentOutput"):
            span.returned(output.structured_response or output.response.content or "")
        span.end(error)

    call.result._result_task.add_done_callback(done)


@library.around(_AGENT, "BaseWorkflowAgent._call_tool")
@library.around(_TEAM, "AgentWorkflow._call_tool")
def _tool_call(call: Call) -> Iterator[Span | None]:
    name, arguments = call.argument("tool").metadata.get_name(), call.argument("tool_input")
    span = recording.tool_call(name, None, arguments)
    yield span
    classify(span, call.error, _STATUSES)
    if span is None or call.error is not None:
        return
    span.result(call.result.content).status(Status.ERROR if call.result.is_error else Status.OK)
    if name == "handoff" and call.result.tool_name == name and is_a(call.instance, "AgentWorkflow"):
        receiver = str(arguments.get("to_agent"))
        recording.event(Kind.HANDOFF, receiver, span.parent, {semconv.AGENT_NAME: receiver})


@library.around("llama_index.core.tools.function_tool", "FunctionTool.call", "FunctionTool.acall")
def _call(call: Call) -> Iterator[None]:
    tool, field = call.instance, "_async_fn" if call.function.__name__ == "acall" else "_fn"

    def execute(inner: Call) -> Iterator[Span | None]:
        inner.tool = recording.ToolFunction(
            only_relays=_shared.module_of(tool.real_fn).startswith(_RELAYS),
            check_arguments=_shared.fits_signature(tool.real_fn, inner),
        )
        hidden = (tool.ctx_param_name, *tool.partial_params)
        arguments = {key: value for key, value in inner.arguments().items() if key not in hidden}
        span = yield from _shared.execution(inner, tool.metadata.get_name(), arguments, _note_result, tool.real_fn)
        classify(span, inner.error, _STATUSES)

    call.on_copy(**{field: recording.observed(getattr(tool, field), execute)})
    yield None


def _note_result(span: Span, value: Any) -> None:
    items = value if type(value) is list else [value]
    if items and all(is_a(item, "TextBlock", "ImageBlock", "AudioBlock", "DocumentBlock") for item in items):
        value = [
            Part(PartType.TEXT, each.text) if is_a(each, "TextBlock") else Part(PartType.BLOB, name="file")
            for each in items
        ]
    span.result(value)
