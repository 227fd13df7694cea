"""CrewAI."""

import sys
from collections.abc import Iterator

from harnesstrace import recording
from harnesstrace.recording import Call, ContextKind, Decision, HookEvent, Instrumentation, Kind, Span, Status, semconv
from harnesstrace_instrumentations import _given, _shared
from harnesstrace_instrumentations._shared import is_a

library = Instrumentation("crewai", "1.15")
_EXECUTOR = "crewai.agents.agent_executor"
_RELAYS = ("crewai.tools.agent_tools.", "crewai.tools.mcp_native_tool")
library.around(_EXECUTOR, "handle_max_iterations_exceeded")(_shared.limit_reached)


@library.around("crewai.crew", "Crew.kickoff", "Crew.akickoff")
def _crew(call: Call) -> Iterator[Span | None]:
    if call.instance.stream:  # It returns at once, and calls itself again to do the work.
        return
    span = recording.agent(call.instance.name or "crew", library.library)
    yield span
    if span is not None and call.error is None:
        span.returned(getattr(call.result, "raw", None))


@library.around("crewai.flow.runtime", "Flow.kickoff_async")
def _flow(call: Call) -> Iterator[Span | None]:
    # CrewAI's own executor and memory are flows too.
    if call.instance.stream or type(call.instance).__module__.startswith("crewai."):
        return
    span = recording.agent(type(call.instance).__name__, library.library)
    yield span
    if span is not None and is_a(call.result, "HumanFeedbackPending"):
        span.status(Status.PAUSED)
    elif span is not None and call.error is None:
        span.returned(call.result.raw if is_a(call.result, "CrewOutput", "LiteAgentOutput") else call.result)


@library.around(
    "crewai.agent.core", "Agent.execute_task", "Agent.aexecute_task", "Agent.kickoff", "Agent.kickoff_async"
)
def _agent(call: Call) -> Iterator[Span | None]:
    here, agent = recording.current(), call.instance
    if here is not None and here.notes.get("agent") is agent:  # After an error it calls itself again.
        here.attributes.pop(semconv.STOP_REASON, None)
        return
    task = getattr(call.argument("task"), "description", None) or call.argument("messages")
    span = recording.agent(agent.role.strip(), library.library, task=_shared.task_of(task))
    if span is None:
        return
    span.notes["agent"] = agent
    sanitize = sys.modules[_EXECUTOR].sanitize_tool_name if _EXECUTOR in sys.modules else str
    tools = call.argument("tools") or agent.tools or ()
    if agent.use_system_prompt and not (agent.system_template or agent.prompt_template):
        span.given(_shared.plain_texts([agent.role, agent.backstory, agent.goal]))
    span.tools(registered=[sanitize(tool.name) for tool in tools if is_a(tool, "BaseTool")] or None)
    span.tools(
        watched=[
            sanitize(tool.name)
            for tool in tools
            if is_a(tool, "BaseTool") and not any(_shared.own_methods(tool, ["run"], "crewai.tools.base_tool"))
        ]
    )
    _given.exit_tools(span, [sanitize(tool.name) for tool in tools if getattr(tool, "result_as_answer", False)])
    yield span
    if call.error is None:
        span.returned(call.result.raw if is_a(call.result, "LiteAgentOutput") else call.result)


@library.around(_EXECUTOR, "AgentExecutor._execute_single_native_tool_call")
def _tool_call(call: Call) -> Iterator[Span | None]:
    if (asked := sys.modules[_EXECUTOR].extract_tool_call_info(call.argument("tool_call"))) is None:
        return
    call_id, name, arguments = asked
    span = recording.tool_call(name, call_id, arguments)
    yield span
    if span is not None and call.error is None:
        span.result(call.result.get("result")).status(Status.ERROR if call.result.get("tool_failure") else Status.OK)


@library.around("crewai.tools.base_tool", "BaseTool.run", "Tool.run", runs_tools=True)
def _execute(call: Call) -> Iterator[Span | None]:
    around = recording.enclosing(Kind.TOOL)
    call.tool = recording.ToolFunction(
        only_relays=type(call.instance).__module__.startswith(_RELAYS),
        check_arguments=lambda: call.args or call.instance._validate_kwargs(call.kwargs),
    )
    return _shared.execution(
        call,
        around.subject if around is recording.current() and around else call.instance.name,
        call.arguments(),
        function=getattr(call.instance, "func", None) or call.instance._run,
    )


@library.around(
    "crewai.tools.structured_tool", "CrewStructuredTool.invoke", "CrewStructuredTool.ainvoke", runs_tools=True
)
def _execute_a_written_call(call: Call) -> Iterator[Span | None]:
    """Observe a tool that a model called in text. That path does not go through `BaseTool.run`."""
    tool, given = call.instance, call.argument("input")
    owner = getattr(tool.func, "__self__", None)
    call.tool = recording.ToolFunction(
        only_relays=type(owner).__module__.startswith(_RELAYS), check_arguments=lambda: tool._parse_args(given)
    )
    name = sys.modules["crewai.tools.structured_tool"].sanitize_tool_name(tool.name)
    return _shared.execution(call, name, given, function=getattr(owner, "func", None) or tool.func)


@library.around("crewai.tools.base_tool", "BaseTool._validate_kwargs")
def _validated(call: Call) -> Iterator[None]:
    yield None
    if call.error is None and (span := recording.current()) and span.kind is Kind.EXECUTION:
        span.text(semconv.TOOL_ARGUMENTS, call.result)


@library.around("crewai.hooks.dispatch", "_invoke_hook")
def _hook(call: Call) -> Iterator[None]:
    hook = call.argument("hook")
    if observer := {"pre_tool_call": _before_tool, "post_tool_call": _after_tool}.get(call.argument("point").value):
        call.replace("hook", watched := recording.observed(hook, observer))
        yield None
        if call.error is not None and getattr(call.error, "source", None) is watched:
            vars(call.error)["source"] = hook


def _before_tool(call: Call) -> Iterator[Span | None]:
    context = call.args[-1]
    given, span = dict(context.tool_input), recording.hook(_shared.name_of(call.function), HookEvent.BEFORE_TOOL)
    yield span
    if span is not None and (call.result is False or is_a(call.error, "HookAborted")):
        span.decide(Decision.DENY).status(Status.OK)
    elif span is not None and call.error is None:
        span.decide(Decision.ALLOW if context.tool_input == given else Decision.MODIFY)


def _after_tool(call: Call) -> Iterator[Span | None]:
    given, span = call.args[-1].tool_result, recording.hook(_shared.name_of(call.function), HookEvent.AFTER_TOOL)
    yield span
    if span is not None and (call.result not in (None, given) or call.args[-1].tool_result != given):
        span.decide(Decision.MODIFY)


@library.around("crewai.llms.context_window", "summarize_messages", optional=True)
@library.around("crewai.llms.base_llm", "BaseLLM.summarize_messages", optional=True)
def _summarise(call: Call) -> Iterator[Span | None]:
    yield recording.context("summarize_messages", ContextKind.SUMMARY)
