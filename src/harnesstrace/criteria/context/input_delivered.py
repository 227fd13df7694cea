import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Final, NamedTuple

from harnesstrace.align.diff.alignment import Alignment, Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import holds_a_reply, opens_turn, turn_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.model_hooks import hooks_before, was_changed_by_a_hook
from harnesstrace.criteria.requirements import require
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unexplained, unknown
from harnesstrace.runs.conversations.reply_keys import is_question, recent
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Given
from harnesstrace.wire.messages import Content, Message, PartType, parts_of, text_of
from harnesstrace.wire.providers import traits_of

_LEAST_KEPT: Final = 0.5
"""Of a prompt, for the rest to be a template's blanks or a mask."""
_PLAIN_WORDS: Final = re.compile(r'(?:^|(?<=[^\\]"))[A-Za-z][A-Za-z0-9-]*(?: [A-Za-z0-9-]+){0,4}(?<=[\w -]{8})')
"""At the start of a text or of a JSON string. They read the same however a transcript quotes them."""


class _Handed(NamedTuple):
    """What a library was given, and the requests that it made of that. The first is `call`."""

    call: ModelCall
    requests: list[ModelCall]
    span_id: str
    given: Given
    agent: Agent | None = None


def _handed(run: Run) -> Iterator[_Handed | Finding]:
    for agent in run.agents:
        if (agent.given or (agent.input and agent.leads)) and agent.requests and agent.finished and not run.source:
            requests = [
                each
                for inner in agent.inner
                for each in inner.model_calls
                if turn_of(each) is each or each is agent.requests[0]
            ]
            yield _Handed(agent.requests[0], requests, agent.span_id, agent.given or Given(None, None, ()), agent)
    yield from (
        _Handed(each, [each], each.span_id, each.given) for each in run.model_calls if each.given and each.finished
    )
    for agent in run.agents:
        if agent.handoffs_keep_history and "window" not in agent.limits:
            yield from _handed_off(agent)
    for request in filter(_has_no_question, run.model_calls):
        sides = request.cite_request(list(request.history)), request
        yield unexplained("the first request holds no message from the user", *sides, about=request)


def _handed_off(agent: Agent) -> Iterator[Finding]:
    """Find each receiver that lacks a call that ran before the handoff. Any form will do."""
    for before, request in pairwise(agent.turns):
        if not any(before.start <= step.start <= request.start for step in agent.handoffs):
            continue
        if request.partial or not request.finished or was_changed_by_a_hook(request):
            continue
        had, shown = _all_text(before), _all_text(request)
        if had is None or shown is None:
            continue
        done = (call for call in agent.tool_calls if call.ran and call.ran.finished and call.ran.end <= before.start)
        if lost := next((call for call in done if any(x in had and x not in shown for x in _traces(call))), None):
            message = "the work before a handoff was not passed on, though nothing was set to filter it"
            yield failed(message, lost, request.cite_request(), about=request)


def _all_text(request: ModelCall) -> str | None:
    """Return the contents and tool names of a request's messages, or None if some are not recorded."""
    parts = [part for message in request.history for part in message.parts]
    is_whole = all(isinstance(part.content, str) for part in parts)
    return "\n".join(f"{part.name} {part.content}" for part in parts) if is_whole else None


def _traces(call: ToolCall) -> list[str]:
    """Return the tool's name, and the first plain words of the arguments and of the result."""
    contents = (call.asked and call.asked.raw, call.result and call.result.content)
    found = (_PLAIN_WORDS.search(each) for each in contents if isinstance(each, str))
    return [call.name, *(each[0].strip() for each in found if each)]


def _has_no_question(request: ModelCall) -> bool:
    """Return whether the run's first request is only a prompt, where the user's input was not recorded."""
    agent = request.agent
    if request.previous is not None or request.side or request.partial or request.second_hand or not agent.leads:
        return False
    if request not in agent.top.requests[:1] or any(each.input for each in agent.lineage()):
        return False
    return bool(request.history) and all(message.role == "system" for message in request.history)


def _is_at_risk(handed: _Handed) -> bool:
    """There is a setting to translate, or a history that the prompt must be put together with."""
    given = handed.given
    return bool(given.strict) or given.tool_choice not in (None, "auto") or holds_a_reply(handed.call)


@criterion(
    "context/input-delivered",
    Severity.HIGH,
    on=_handed,
    when=_is_at_risk,
    invariant=True,
    yields_to=("context/instructions-retained", "context/summary-sound"),
)
def input_delivered(handed: _Handed) -> Iterator[Finding]:
    """The prompt, history, task and settings that the caller gave are in the request, whole and in their roles.

    The settings are `tool_choice` and a tool's `strict`. Templates may be filled or wrapped, and text may be masked.
    A handoff that nothing filters passes on the calls that were made before it.

    Fix: send what was given with every history, and raise where the provider cannot take a setting.
    """
    given, agent = handed.given, handed.agent
    if given.system:
        yield _delivery("system prompt", given.system, handed)
    if agent is not None and agent.input and agent.leads:
        yield _delivery("task", agent.input, handed)
    request = handed.call
    if given.replies and agent is not None and "window" not in agent.limits:
        yield _history(handed, agent)
    if given.tool_choice not in (None, "auto") and request.tools:
        said = Citation(handed.span_id, View.RECORDED, f"tool_choice: {given.tool_choice}")
        sent = Citation(request.span_id, View.SHOWN, f"tool_choice: {request.tool_choice or 'not set'}")
        kept = request.tool_choice == given.tool_choice
        yield passed() if kept else failed("the tool_choice that was given is not in the request", said, sent)
    offered = [request.tools[name] for name in given.strict if request.tools and name in request.tools]
    if offered and traits_of(request.api).has_strict_flag:
        lax = ", ".join(tool.name for tool in offered if not tool.strict)
        said, sent = (
            Citation(handed.span_id, View.RECORDED, f"strict: {lax}"),
            Citation(request.span_id, View.SHOWN, f"not strict: {lax}"),
        )
        yield failed("a tool's strict flag is not in the request", said, sent) if lax else passed()


def _history(handed: _Handed, agent: Agent) -> Finding:
    request = handed.call
    if any(map(holds_a_reply, handed.requests)) or was_changed_by_a_hook(request):
        return passed()
    require(request, View.SHOWN)
    said = Citation(handed.span_id, View.RECORDED, f"earlier replies among the messages: {handed.given.replies}")
    sides = said, request.cite_request(_places(request))
    if request.partial or hooks_before(request) or any(each.side for each in agent.model_calls):
        return unknown("the history that was given may have been replaced on purpose", *sides)
    return failed("the history that was given is not in the request", *sides, about=request)


def _delivery(what: str, content: Content, handed: _Handed) -> Finding:
    request, said = handed.call, Citation(handed.span_id, View.RECORDED, content)
    role = "system" if what == "system prompt" else "user"
    places = [message for each in handed.requests for message in _places(each)]
    if _holds([each for each in places if each.role == role], content, role):
        return passed()
    if not isinstance(content, str):
        return no_content(said)
    there = _in_its_place(request, role)
    shown = request.cite_request(there or _places(request))
    if _holds(places, content, role):
        if _is_a_graph(handed) or (role == "system" and not there and len(_places(request)) == 1):
            return passed()  # For a model that has no system role, the prompt is joined to the task.
        return unexplained(f"the {what} that was given is in the request in another role", said, shown)
    require(request, View.SHOWN)
    found = align(content, text_of(there))
    if found.fate is Fate.CUT and not found.own_text.strip() and not found.tail:
        return failed(f"the {what} that was given was cut without a mark", said, shown)
    if found.whole:
        return passed()
    if there and was_changed_by_a_hook(request, on_setup=role == "system"):
        return passed()
    if found.kept >= _LEAST_KEPT * len(content):
        fate = _fate_of_a_part(content, text_of(there), found)
        return unexplained(f"a part of the {what} was {fate}", said, shown) if fate else passed()
    if _is_a_graph(handed):
        return unknown(f"the {what} may be for another node of the graph", said, shown)
    if there and _may_be_rewritten(handed, role):
        return unexplained(f"the {what} that was given is not in the request, and another is", said, shown)
    return failed(f"the {what} that was given is not in the request", said, shown)


def _holds(messages: list[Message], content: Content, role: str) -> bool:
    """Return whether the messages hold all of the content, be it wrapped or, for a prompt, with its blanks filled."""
    texts = [part.content for part in parts_of(messages, PartType.TEXT)]
    if content in texts or not isinstance(content, str):
        return content in texts
    pieces = phrase("template_blank").split(content) if role == "system" else [content]
    text = "\n".join(map(str, texts))
    if all(piece.strip() in text for piece in pieces):
        return True
    return all(contains(text, line) for line in content.splitlines() if line.strip())


def _fate_of_a_part(content: str, text: str, found: Alignment) -> str | None:
    """Return what became of the part that did not arrive, or None if it was only masked or is a filled blank."""
    if not found.own_text.strip() or _lacks_a_line(content, text):
        return "left out"
    return None if all(is_set_off(each.after) or "{" in each.before for each in found.changed) else "changed"


def _lacks_a_line(content: str, text: str) -> bool:
    """Return whether a whole line is gone, which a mask or a filled blank does not explain."""
    lines = (phrase("template_blank").sub("", line).strip() for line in content.splitlines())
    return any(line not in text and align(line, text).kept < _LEAST_KEPT * len(line) for line in lines)


def _places(request: ModelCall) -> list[Message]:
    """Where a prompt or a task stands: at the start, or after the last reply."""
    messages = [*request.history.between(0, 4), *recent(request.history, 3)[-8:]]
    return [each for each in dict.fromkeys(messages) if each.role in ("system", "user")]


def _in_its_place(request: ModelCall, role: str) -> list[Message]:
    if role == "system":
        return [each for each in _places(request) if each.role == role]
    return [each for each in recent(request.history, 1)[-1:] if is_question(each)]


def _is_a_graph(handed: _Handed) -> bool:
    """Return whether the agent is a graph of the program's own, whose nodes make their own requests."""
    return handed.agent is not None and handed.agent.framework == "langgraph" and not handed.given.system


def _may_be_rewritten(handed: _Handed, role: str) -> bool:
    """Return whether the text that stands in the place of what was given may be the program's own wording of it."""
    agent = handed.agent
    if agent is None:
        return False
    if role == "user":
        return opens_turn(handed.call)
    was_handed_off = any(step.start <= handed.call.start for step in agent.handoffs)
    return bool(hooks_before(handed.call, on_setup=True) or was_handed_off or agent.resumes)
