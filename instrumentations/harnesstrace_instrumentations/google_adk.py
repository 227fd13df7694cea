"""Google's Agent Development Kit."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Decision, Instrumentation, Intent, Kind, Span, Status
from harnesstrace_instrumentations import _given, _sessions, _shared
from harnesstrace_instrumentations._shared import classify, enclosing_agent, is_a

_REMEDIES = (
    recording.Remedy(
        "tools/failure-contained",
        "give the agent an on_tool_error_callback that returns {'error': str(error)}",
        "exception",
    ),
)
library = Instrumentation("google-adk", "2.17", _REMEDIES)

_STATUSES = {"LlmCallsLimitExceededError": Status.LIMIT}
_CALLER = "google.adk.flows.llm_flows.tools._caller"
_questions: dict[str, tuple[str, str | None]] = {}
"""The tool and the call that each recent request for a confirmation is about, by that request's id."""


@library.around("google.adk.runners", "Runner.run_async")
def _run(call: Call) -> Iterator[Span | None]:
    runner, given = call.instance, call.kwargs
    root = runner.agent
    # In a team, each agent is shown its own rendering of the session.
    single = not getattr(root, "sub_agents", True) and getattr(root, "include_contents", "default") == "default"
    span = recording.agent(
        getattr(root, "name", runner.app_name),
        library.library,
        task=_text(given.get("new_message")) or None,
        conversation=f"{given.get('user_id')}/{given.get('session_id')}" if single else None,
        store=_shared.identity(runner.session_service) if single else None,
    )
    if span is None:
        return
    span.set(recording.semconv.USER_ID, given.get("user_id"))
    if single:
        _note_session(span, call)
    span.notes["has plugins"] = bool(runner.plugin_manager.plugins)
    if recent := getattr(given.get("run_config"), "get_session_config", None):
        span.limits(window=recent.num_recent_events or 0)
    if getattr(runner.app, "events_compaction_config", None):
        span.limits(window=0)
    if is_a(root, "LlmAgent") and not root.sub_agents:
        _note_setup(span, root)
    tools = getattr(root, "tools", ())
    functions = [tool for tool in tools if type(tool).__name__ == "FunctionTool" or inspect.isfunction(tool)]
    span.tools(watched=[getattr(tool, "name", None) or getattr(tool, "__name__", "") for tool in functions])
    span.tools(replaceable=[tool.name for tool in tools if type(tool).__name__ == "AgentTool"])
    span.tools(replaceable=["set_model_response"] if getattr(root, "output_schema", None) else [])
    span.limits(model_calls=max(getattr(given.get("run_config"), "max_llm_calls", 0), 0) or None)
    with recording.within(span):
        _note_approvals(given.get("new_message"))
    call.on_item = lambda event: _note_event(span, event)
    span.returned("")  # Until a final response says more.
    yield span
    if call.error is not None and not isinstance(call.error, GeneratorExit):
        span.attributes.pop(recording.semconv.STATUS, None)
    classify(span, call.error, _STATUSES)


def _note_setup(span: Span, agent: Any) -> None:
    """Record what the agent that speaks first was given."""
    # Beside a static instruction, the other is sent as the user's.
    span.given(_shared.plain_texts([getattr(agent, "static_instruction", None) or agent.instruction]))
    may_be_changed = agent.before_model_callback or span.notes["has plugins"]  # Each may change a request in place.
    if may_be_changed or agent.include_contents != "default":
        span.limits(window=0)
    if may_be_changed:
        return
    tools = [tool for tool in agent.tools if is_a(tool, "FunctionTool", "AgentTool") or inspect.isroutine(tool)]
    gated = _given.names_with(
        (tool for tool in tools if type(tool).__name__ == "FunctionTool"), "_require_confirmation"
    )
    members = 0 if agent.output_schema else sum(is_a(each, "LlmAgent") for each in agent.sub_agents)
    _given.tools(span, _given.Setup("", tuple(map(_given.tool_name, tools)), gated, members))
    if not (agent.output_schema or agent.sub_agents):
        _given.exit_tools(span, ())


def _note_session(span: Span, call: Call) -> None:
    service = call.instance.session_service
    for owner, name in _shared.own_methods(service, _SESSION_METHODS, "google.adk.sessions.base_session_service"):
        library.patch(owner, name, _SESSION_METHODS[name])
    _sessions.begin(span, _session_key(call), volatile=is_a(service, "InMemorySessionService"))
    span.notes["session"] = _session_key(call)


def _session_key(call: Call) -> tuple[Any, ...]:
    return library, call.kwargs.get("user_id"), call.kwargs.get("session_id")


def _load(call: Call) -> Iterator[None]:
    yield None
    if call.error is None and (span := enclosing_agent()) and span.notes.get("session") == _session_key(call):
        _sessions.loaded(span, sum(map(_is_a_reply, getattr(call.result, "events", ()))))


def _save(call: Call) -> Iterator[None]:
    yield None
    if call.error is None and (span := enclosing_agent()) and "session" in span.notes:
        _sessions.stored(span, _is_a_reply(call.argument("event")))


def _is_a_reply(event: Any) -> bool:
    return not event.partial and getattr(event.content, "role", None) == "model"


@library.around("google.adk.runners", "Runner.rewind_async", optional=True)
def _edit(call: Call) -> Iterator[None]:
    _sessions.intend(_session_key(call), Intent.EDIT)
    yield None


_SESSION_METHODS = {"get_session": _load, "append_event": _save, "delete_session": _edit}


def _text(content: Any) -> str:
    return "".join(part.text for part in getattr(content, "parts", None) or () if part.text and not part.thought)


def _wire_id(call_id: Any) -> str | None:
    """Return a call's id, or None for one that ADK made up, which is never on the wire."""
    return None if call_id is None or str(call_id).startswith("adk-") else str(call_id)


def _note_questions(event: Any) -> None:
    questions = [each for each in event.get_function_calls() if each.name == "adk_request_confirmation"]
    for question in questions:
        asked = question.args["originalFunctionCall"]
        if (call_id := _wire_id(asked.get("id"))) or len(questions) == 1:
            _sessions.keep(_questions, question.id, (asked["name"], call_id))


def _note_approvals(message: Any) -> None:
    """Record the approvals that the caller gave, so that one which never reaches its tool is seen."""
    for answer in (getattr(part, "function_response", None) for part in getattr(message, "parts", None) or ()):
        if answer and (asked := _questions.pop(answer.id, None)) and (answer.response or {}).get("confirmed") is True:
            _shared.approval("confirmation", Decision.ALLOW, *asked)


def _note_event(span: Span, event: Any) -> None:
    """Update the run's status and result at each event, since callers often stop reading at a final response."""
    if event.partial:
        return
    _note_questions(event)
    if event.get_function_responses() and (event.is_final_response() or event.actions.escalate):
        _given.exit_tools(span, ["*"])  # A tool has asked for that.
    if event.long_running_tool_ids or event.actions.requested_tool_confirmations:
        span.status(Status.PAUSED)
    elif event.error_code:
        span.status(Status.INCOMPLETE if "MAX_TOKENS" in str(event.error_code) else Status.ERROR)
    elif getattr(event, "output", None) is not None:  # A workflow's node gives this.
        span.returned(event.output).status(Status.OK)
    elif event.is_final_response() and event.content and not event.get_function_responses():
        span.returned(_text(event.content)).status(Status.OK)


@library.around("google.adk.agents.base_agent", "BaseAgent.run_async")
def _agent(call: Call) -> Iterator[None]:
    name, span = call.instance.name, enclosing_agent()
    if span is None:
        return
    is_first = "has plugins" in span.notes and "speaker" not in span.notes
    if is_first and is_a(call.instance, "LlmAgent") and name == span.subject and call.instance.sub_agents:
        _note_setup(span, call.instance)  # In a tree, a turn begins with whoever spoke last.
    if span.notes.setdefault("speaker", span.subject) != name:
        span.notes["speaker"] = name
        _shared.handoff(name, keeps_history=not span.notes.get("has plugins", True) and _sees_all(call.instance))
        yield None


def _sees_all(agent: Any) -> bool:
    """Say whether an agent is shown what those above it did: all of them are plain agents of one chat."""
    if type(agent).__name__ != "LlmAgent" or getattr(agent, "mode", None) not in (None, "chat"):
        return False
    is_plain = agent.include_contents == "default" and not agent.before_model_callback
    return is_plain and (agent.parent_agent is None or _sees_all(agent.parent_agent))


@library.around(_CALLER, "_execute_single_prepared_call")
def _tool_call(call: Call) -> Iterator[Span | None]:
    prepared = call.argument("prepared_call")
    asked = prepared.function_call
    call_id = _wire_id(asked.id)
    span = recording.tool_call(asked.name, call_id, prepared.function_args)
    if (confirmation := prepared.tool_context.tool_confirmation) is not None:
        _shared.approval(
            "confirmation", Decision.ALLOW if confirmation.confirmed else Decision.DENY, asked.name, call_id
        )
    yield span
    if span is None or call.result is None:
        return
    if call.result.actions.requested_tool_confirmations:
        span.status(Status.PAUSED)
    for response in call.result.get_function_responses()[:1]:
        span.result(response.response)
        flagged = isinstance(response.response, dict) and (
            response.response.get("error") or response.response.get("isError")
        )
        if flagged and not span.notes.get("returned") and not call.result.actions.requested_tool_confirmations:
            span.status(Status.ERROR)


@library.around("google.adk.tools.function_tool", "FunctionTool._invoke_callable", runs_tools=True)
def _execute(call: Call) -> Iterator[Span | None]:
    if call.argument("target") is not call.instance.func:
        return
    arguments = _shared.without_injected(call.argument("args_to_call"), "ReadonlyContext", "Context")
    around = recording.enclosing(Kind.TOOL)
    yield from _shared.execution(call, call.instance.name, arguments, function=call.instance.func)
    if around is not None:
        around.notes["returned"] = call.error is None


def _callback(call: Call, name: str, event: str) -> Iterator[Span | None]:
    given = call.arguments()
    arguments = given.get("args", given.get("tool_args"))
    before = copy.deepcopy(arguments)
    span = recording.hook(name, event)
    yield span
    if span is None or call.error is not None or "tool" not in event:
        return
    if event == "before_tool" and isinstance(call.result, dict) and "error" in call.result:
        span.decide(Decision.DENY, call.result["error"])
    elif call.result is not None or arguments != before:
        span.decide(Decision.MODIFY)


@library.around(_CALLER, "_run_callbacks")
def _agent_callbacks(call: Call) -> Iterator[None]:
    call.args = ([recording.observed(each, _agent_callback) for each in call.args[0] or ()], *call.args[1:])
    yield None


def _agent_callback(call: Call) -> Iterator[Span | None]:
    given = call.arguments()
    event = "after_tool" if "tool_response" in given else "on_tool_error" if "error" in given else "before_tool"
    return _callback(call, _shared.name_of(call.function), event)


@library.around("google.adk.plugins.plugin_manager", "PluginManager._run_callbacks")
def _plugins(call: Call) -> Iterator[None]:
    method = call.argument("callback_name")
    for plugin in call.instance.plugins if method != "on_event_callback" else ():
        for owner, name in _shared.own_methods(plugin, [method], "google.adk.plugins.base_plugin"):
            library.patch(owner, name, _plugin_callback)
    yield None


def _plugin_callback(call: Call) -> Iterator[Span | None]:
    return _callback(call, call.instance.name, call.function.__name__.removesuffix("_callback"))


@library.around("google.adk.apps.llm_event_summarizer", "LlmEventSummarizer.maybe_summarize_events")
def _summarise(call: Call) -> Iterator[Span | None]:
    yield _shared.summary("LlmEventSummarizer", type(call.instance).__name__ == "LlmEventSummarizer")
