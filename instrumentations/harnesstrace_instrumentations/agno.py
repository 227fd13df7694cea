"""Agno."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import (
    Call,
    ContextKind,
    Decision,
    Instrumentation,
    Intent,
    Part,
    PartType,
    Span,
    Status,
    semconv,
)
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import classify, is_a

library = Instrumentation("agno", "3.1")
_METHODS = ("run", "arun", "continue_run", "acontinue_run")
_RUN_STATUSES = {"PAUSED": Status.PAUSED, "CANCELLED": Status.CANCELLED, "ERROR": Status.ERROR}
_EVENTS = {"RunPaused": Status.PAUSED, "RunCancelled": Status.CANCELLED, "RunError": Status.ERROR}
_STATUSES = {"AgentRunException": Status.OK}
"""A tool raises these to steer the run."""
_threads: dict[str, str] = {}
"""The session of each recent run, by the run's id."""


def _setup(setting: Callable[[str, Any], Any]) -> _given.Setup:
    """Read the settings of an agent, or the arguments of its constructor."""
    prompt = [setting("system_message", None)]
    if prompt[0] is None and setting("build_context", True):
        prompt = [setting("description", None), *_given.listed(setting("instructions", None))]
        prompt += [setting("expected_output", None), setting("additional_context", None)]
    if setting("system_message_role", "system") not in ("system", "developer"):
        prompt = []
    functions, members = _functions(setting("tools", None)), setting("members", None)
    return _given.Setup(
        _shared.plain_texts(prompt),
        tuple(map(_given.tool_name, functions)),
        _given.names_with(functions, "requires_confirmation"),
        len(members) if type(members) is list else 0,
        setting("db", None) is not None and bool(setting("add_history_to_context", False)),
    )


def _held(agent: Any) -> _given.Setup:
    return _setup(functools.partial(getattr, agent))


_constructor = _given.constructor(lambda call: _setup(call.argument), _held)
library.around("agno.agent.agent", "Agent.__init__")(_constructor)
library.around("agno.team.team", "Team.__init__")(_constructor)


@library.around("agno.agent.agent", *(f"Agent.{name}" for name in _METHODS))
@library.around("agno.team.team", *(f"Team.{name}" for name in _METHODS))
def _run(call: Call) -> Iterator[Span | None]:
    agent, paused = call.instance, call.argument("run_response")
    setup, adds_history = _given.setup_of(agent, _held(agent)), call.kwargs.get("add_history_to_context")
    remembers = setup.remembers if adds_history is None else adds_history and agent.db is not None
    thread = call.kwargs.get("session_id") or agent.session_id if remembers else None
    volatile = thread is not None and is_a(agent.db, "InMemoryDb")
    earlier = getattr(paused, "run_id", None) or call.kwargs.get("run_id")
    span = recording.agent(
        agent.name or type(agent).__name__,
        library.library,
        task=_shared.task_of(call.argument("input")),
        conversation=thread,
        store=_shared.identity(agent.db) if volatile else None,
        resumes=earlier and (library.library, earlier),
    )
    if span is None:
        return
    span.set(semconv.USER_ID, call.kwargs.get("user_id") or agent.user_id)
    _note_setup(span, agent, setup, call.argument("input"))
    if thread is not None:
        _note_session(span, call, thread, volatile)
    elif not remembers and semconv.GIVEN_REPLIES not in span.attributes:
        span.limits(window=0)
    with recording.within(span):
        _note_approvals(call.kwargs.get("requirements") or getattr(paused, "requirements", None))
    streamed: list[str] = []
    call.on_item = lambda event: _note_event(span, agent, event, streamed)
    yield span
    if is_a(call.result, "RunOutput", "TeamRunOutput"):
        _finish(span, call.result, _RUN_STATUSES.get(call.result.status.value, Status.OK))
    elif call.error is None and semconv.RETURNED_TYPE not in span.attributes:
        span.returned("".join(streamed))


def _note_setup(span: Span, agent: Any, setup: _given.Setup, given: Any) -> None:
    functions = _functions(agent.tools)
    span.tools(watched=[_given.tool_name(each) for each in functions if not getattr(each, "external_execution", False)])
    span.tools(replaceable=["delegate_task_to_member"] if is_a(agent, "Team") else [])
    if not agent.pre_hooks:  # They are not recorded, and may change anything.
        _given.tools(span.given(setup.system), setup)
        _given.history(span, given)
    if not is_a(agent, "Team"):
        _given.exit_tools(span, _given.names_with(functions, "stop_after_tool_call"))


def _functions(tools: Any) -> list[Any]:
    found = []
    for tool in tools if isinstance(tools, list | tuple) else ():
        if is_a(tool, "Toolkit"):
            found += tool.functions.values()
        elif inspect.isroutine(tool) or is_a(tool, "Function"):
            found.append(tool)
    return found


def _note_session(span: Span, call: Call, thread: str, volatile: bool) -> None:
    agent = call.instance
    for owner, name in _shared.own_methods(agent.db, _STORE_METHODS, "agno.db.base"):
        library.patch(owner, name, _STORE_METHODS[name])
    if call.kwargs.get("fork") or call.kwargs.get("regenerate") or call.kwargs.get("continue_from", "end") != "end":
        _sessions.intend((library, thread), Intent.EDIT)
    _sessions.begin(span, (library, thread), volatile=volatile)
    span.notes["thread"] = thread
    drops_calls = agent.max_tool_calls_from_history is not None or not agent.store_tool_messages
    if drops_calls or agent.num_history_runs is None or getattr(agent, "compaction", None):
        span.limits(window=agent.num_history_messages or agent.num_history_runs or 0)
    else:
        span.limits(window=agent.num_history_runs).notes["runs"] = agent.num_history_runs


def _turn_of(thread: Any) -> Span | None:
    span = _shared.enclosing_agent()
    return span if span is not None and span.notes.get("thread") == thread else None


def _load(call: Call) -> Iterator[None]:
    yield None
    if call.error is None and (span := _turn_of(call.argument("session_id"))):
        runs = getattr(call.result, "runs", None) or ()
        _sessions.loaded(span, sum(map(_replies, runs)))
        if len(runs) < span.notes.pop("runs", 0):  # There is a window by default, but it cannot have cut these.
            del span.attributes[semconv.LIMIT_PREFIX + "window"]


def _save(call: Call) -> Iterator[None]:
    yield None
    run, thread = call.argument("run"), call.argument("session_id")
    if call.error is None and (span := _turn_of(thread)):
        span.set(semconv.CONVERSATION_STORED, _replies(run))
        _sessions.keep(_threads, getattr(run, "run_id", None), thread)


def _replies(run: Any) -> int:
    return sum(each.role == "assistant" and not each.from_history for each in getattr(run, "messages", None) or ())


def _edit(call: Call) -> Iterator[None]:
    """Note that the program deletes or rewrites sessions or runs, which the first argument names."""
    if _sessions.is_by_the_program():
        for each in _given.listed(next(iter(call.arguments().values()))):
            name = getattr(each, "session_id", each)
            _sessions.intend((library, _threads.get(name, name)), Intent.EDIT)
        yield None


_STORE_METHODS = {
    "get_session": _load,
    "upsert_run": _save,
    **dict.fromkeys(("delete_session", "delete_sessions", "delete_run", "delete_runs"), _edit),
}
library.around("agno.agent.agent", "Agent.save_session", "Agent.asave_session", optional=True)(_edit)


@library.around("agno.agent.agent", "Agent.fork_session", "Agent.afork_session", optional=True)
def _fork(call: Call) -> Iterator[None]:
    yield None
    if call.error is None:
        _sessions.intend((library, call.result), Intent.FORK)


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


@library.around("agno.tools.function", "FunctionCall.execute", "FunctionCall.aexecute", runs_tools=True)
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
    if function.stop_after_tool_call or getattr(call.error, "stop_execution", False):
        _given.ends_the_run(function.name)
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
