"""Agno."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, ContextKind, Decision, Instrumentation, Part, PartType, Span, Status, semconv
from harnesstrace_instrumentations import _shared
from harnesstrace_instrumentations._shared import classify, is_a

library = Instrumentation("agno", "3.1")
_METHODS = ("run", "arun", "continue_run", "acontinue_run")
_RUN_STATUSES = {"PAUSED": Status.PAUSED, "CANCELLED": Status.CANCELLED, "ERROR": Status.ERROR}
_EVENTS = {"RunPaused": Status.PAUSED, "RunCancelled": Status.CANCELLED, "RunError": Status.ERROR}
_STATUSES = {"AgentRunException": Status.OK}
"""A tool raises these to steer the run."""


@library.around("agno.agent.agent", *(f"Agent.{name}" for name in _METHODS))
@library.around("agno.team.team", *(f"Team.{name}" for name in _METHODS))
def _run(call: Call) -> Iterator[Span | None]:
    agent, task, paused = call.instance, call.argument("input"), call.argument("run_response")
    remembers = agent.db is not None and call.kwargs.get("add_history_to_context", agent.add_history_to_context)
    earlier = getattr(paused, "run_id", None) or call.kwargs.get("run_id")
    span = recording.agent(
        agent.name or type(agent).__name__,
        library.library,
        task=task if isinstance(task, str) else None,
        conversation=call.kwargs.get("session_id") or agent.session_id if remembers else None,
        resumes=earlier and (library.library, earlier),
    )
    if span is None:
        return
    span.set(semconv.USER_ID, call.kwargs.get("user_id") or agent.user_id).tools(watched=_names(agent.tools))
    span.tools(replaceable=["delegate_task_to_member"] if is_a(agent, "Team") else [])
    with recording.within(span):
        _note_approvals(call.kwargs.get("requirements") or getattr(paused, "requirements", None))
    streamed: list[str] = []
    call.on_item = lambda event: _note_event(span, agent, event, streamed)
    yield span
    if is_a(call.result, "RunOutput", "TeamRunOutput"):
        _finish(span, call.result, _RUN_STATUSES.get(call.result.status.value, Status.OK))
    elif call.error is None and semconv.RETURNED_TYPE not in span.attributes:
        span.returned("".join(streamed))


def _names(tools: Any) -> Iterator[str]:
    for tool in tools if type(tools) is list else ():
        if is_a(tool, "Toolkit"):
            yield from tool.functions
        elif inspect.isroutine(tool) or (is_a(tool, "Function") and not tool.external_execution):
            yield getattr(tool, "name", None) or tool.__name__


def _note_event(span: Span, agent: Any, event: Any, streamed: list[str]) -> None:
    """Record an event of this agent's stream. A team's stream has its members' events too, which are skipped."""
    if getattr(event, "team_id" if is_a(agent, "Team") else "agent_id", None) != agent.id:
        return
    kind = str(getattr(event, "event", "")).removeprefix("Team")
    if is_a(event, "RunOutput", "TeamRunOutput"):
        _finish(span, event, _RUN_STATUSES.get(event.status.value, Status.OK))
    elif kind in _EVENTS:
        _finish(span, event, _EVENTS[kind])
    elif kind == "RunContent" and event.content is not None:
        streamed.append(event.content) if isinstance(event.content, str) else span.returned(event.content)


def _finish(span: Span, output: Any, status: Status) -> None:
    span.status(status)
    if status is not Status.PAUSED:
        span.returned(output.content)
    elif not span.notes.get("asked"):
        span.notes["asked"] = True
        recording.resumable(span, (library.library, output.run_id))
        with recording.within(span):
            _note_approvals(output.requirements)


def _note_approvals(requirements: Any) -> None:
    decisions = {True: Decision.ALLOW, False: Decision.DENY, None: Decision.ASK}
    for tool in (getattr(each, "tool_execution", None) for each in requirements or ()):
        if tool is not None and tool.requires_confirmation:
            decision, reason = decisions[tool.confirmed], tool.confirmation_note
            _shared.approval(
                "requires_confirmation", decision, tool.tool_name, tool.tool_call_id, tool.tool_args, reason
            )


@library.around("agno.tools.function", "FunctionCall.execute", "FunctionCall.aexecute")
def _tool_call(call: Call) -> Iterator[Span | None]:
    """Record a tool call. The function is shared between calls, so this call gets an observed copy of it."""
    asked, function = call.instance, call.instance.function
    span = recording.tool_call(function.name, asked.call_id, asked.arguments)
    if span is None or function.entrypoint is None:
        yield span
        return

    def execute(inner: Call) -> Iterator[Span | None]:
        own = inspect.unwrap(function.entrypoint)
        inner.tool = recording.ToolFunction(
            only_relays=_shared.module_of(own).startswith(("agno.team.", "agno.utils.mcp")),
            check_arguments=_shared.fits_signature(function.entrypoint, inner),
        )
        arguments = {key: value for key, value in inner.kwargs.items() if key in (asked.arguments or ())}
        ran = recording.execution(function.name, arguments, asked.call_id, span)
        streamed: set[bool] = set()
        inner.on_item = lambda _: streamed.add(True)
        yield ran and ran.code(own)
        classify(ran, inner.error, _STATUSES)
        if ran is not None and inner.error is None and not streamed:
            ran.result(_as_result(inner.result))

    twin = vars(asked)["function"] = copy.copy(function)
    vars(twin)["entrypoint"] = recording.observed(function.entrypoint, execute)
    before = dict(vars(twin))
    yield span
    # A hook may have changed it, as by setting `stop_after_tool_call`.
    vars(function).update({key: value for key, value in vars(twin).items() if value is not before.get(key)})
    vars(asked)["function"] = function
    classify(span, call.error, _STATUSES)
    if call.error is None and call.result.status != "success":
        span.result(call.result.error).status(Status.ERROR)
    elif call.error is None and not (inspect.isgenerator(asked.result) or inspect.isasyncgen(asked.result)):
        span.result(_as_result(asked.result))


def _as_result(value: Any) -> Any:
    if not is_a(value, "ToolResult"):
        return value
    blobs = [Part(PartType.BLOB, name="image") for _ in value.images or ()]
    return [Part(PartType.TEXT, value.content), *blobs]


@library.around(
    "agno.compression.manager", "CompressionManager.compress", "CompressionManager.acompress", optional=True
)
def _compress(call: Call) -> Iterator[Span | None]:
    yield recording.context("CompressionManager", ContextKind.SUMMARY)
