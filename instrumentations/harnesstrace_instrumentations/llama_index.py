"""LlamaIndex's agents."""

import inspect
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Intent, Part, PartType, Span, Status, semconv
from harnesstrace_instrumentations import _given, _sessions, _shared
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
    memory = call.kwargs.get("memory")
    store = None if memory is None else _shared.identity(memory)
    span = recording.agent(agents[0].name, library.library, task=_shared.task_of(task), store=store)
    if span is None:
        return
    if len(agents) == 1:
        _note_setup(span, agents[0])
        _given.exit_tools(span, ["*"] if agents[0].tool_retriever else _exit_tools(agents[0]))
    else:
        span.notes["awaits a speaker"] = True
    if store is None:
        _given.history(span, call.kwargs.get("chat_history"))
    else:
        _note_memory(span, memory, is_replaced=bool(call.kwargs.get("chat_history")))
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


def _setup(prompt: Any, tools: Any) -> _given.Setup:
    tools = [tool for tool in _given.listed(tools) if is_a(tool, "BaseTool") or inspect.isroutine(tool)]
    names = (_given.tool_name(tool.metadata if is_a(tool, "BaseTool") else tool) for tool in tools)
    return _given.Setup(_shared.plain_texts([prompt]), tuple(names))


def _held(agent: Any) -> _given.Setup:
    return _setup(agent.system_prompt, agent.tools)


library.around(_AGENT, "BaseWorkflowAgent.__init__")(
    _given.constructor(lambda call: _setup(call.argument("system_prompt"), call.argument("tools")), _held)
)


def _note_setup(span: Span, agent: Any, members: int = 0) -> None:
    if type(agent).__name__ == "FunctionAgent":  # The other kinds write their own prompts.
        setup = _given.setup_of(agent, _held(agent))
        _given.tools(span.given(setup.system), setup._replace(members=members))


def _exit_tools(agent: Any) -> tuple[str, ...]:
    return _given.names_with((tool.metadata for tool in agent.tools or () if is_a(tool, "BaseTool")), "return_direct")


@library.around(_TEAM, "AgentWorkflow.get_tools", optional=True)
def _speaker(call: Call) -> Iterator[None]:
    """Record what a team's first speaker was given. A turn begins with whoever spoke last."""
    span, team = _shared.enclosing_agent(), call.instance
    if span is not None and span.notes.pop("awaits a speaker", False) and type(team).__name__ == "AgentWorkflow":
        agent = team.agents[call.argument("agent_name")]
        targets = team.agents.keys() & (team.agents if agent.can_handoff_to is None else agent.can_handoff_to)
        _note_setup(span, agent, len(targets - {agent.name}))
    yield None


def _note_memory(span: Span, memory: Any, is_replaced: bool) -> None:
    for owner, name in _shared.own_methods(memory, ("reset", "areset", "set", "aset"), "\0"):
        library.patch(owner, name, _edit)
    if is_replaced:
        _sessions.intend(_shared.identity(memory), Intent.EDIT)
    _sessions.begin(span.limits(window=getattr(memory, "token_limit", 0)), _shared.identity(memory), volatile=False)
    if type(memory).__name__ == "ChatMemoryBuffer" and type(memory.chat_store).__name__ == "SimpleChatStore":
        history = _sessions.OpenList(span, memory, _messages(memory))
        span.on_end(lambda _: _end_turn(span, history, memory))


def _messages(memory: Any) -> list[tuple[bool, str]]:
    held = memory.chat_store.store.get(memory.chat_store_key, ())
    return [(each.role == "assistant", each.content or "") for each in held]


def _end_turn(span: Span, history: _sessions.OpenList, memory: Any) -> None:
    history.end(messages := _messages(memory))
    # No token is shorter than a byte, so the limit cannot have cut these. An empty one counts as "None".
    if sum(len(text.encode(errors="replace")) + len("None ") for _, text in messages) < memory.token_limit:
        span.attributes.pop(semconv.LIMIT_PREFIX + "window", None)


def _edit(call: Call) -> Iterator[None]:
    if _sessions.is_by_the_program():
        _sessions.intend(_shared.identity(call.instance), Intent.EDIT)
        yield None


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
        _shared.handoff(str(arguments.get("to_agent")), keeps_history=False)  # The memory may drop anything.


@library.around("llama_index.core.tools.function_tool", "FunctionTool.call", "FunctionTool.acall", runs_tools=True)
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
