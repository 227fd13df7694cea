from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import holds_a_reply, opens_turn, turn_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import require
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unknown
from harnesstrace.runs.conversations.reply_keys import is_question, recent
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, ModelCall, Run
from harnesstrace.runs.model.steps import Given
from harnesstrace.wire.messages import Content, Message, PartType, parts_of, text_of
from harnesstrace.wire.providers import traits_of

_LEAST_KEPT: Final = 0.5
"""Of a prompt, for the rest to be a template's blanks or a mask."""


class _Handed(NamedTuple):
    """What a library was given, and the requests that it made of that. The first is `call`."""

    call: ModelCall
    requests: list[ModelCall]
    span_id: str
    given: Given
    agent: Agent | None = None


def _handed(run: Run) -> Iterator[_Handed]:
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
    """The system prompt, task and settings that the caller gave are in the request.

    The settings are `tool_choice` and a tool's `strict`. Templates may be filled or wrapped, and text may be masked.

    Fix: send what was given with every history, and raise where the provider cannot take a setting.
    """
    given, agent = handed.given, handed.agent
    if given.system:
        yield _delivery("system prompt", given.system, handed)
    if agent is not None and agent.input and agent.leads:
        yield _delivery("task", agent.input, handed)
    request = handed.call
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


def _delivery(what: str, content: Content, handed: _Handed) -> Finding:
    request, said = handed.call, Citation(handed.span_id, View.RECORDED, content)
    role = "system" if what == "system prompt" else "user"
    texts = [part.content for each in handed.requests for part in parts_of(_places(each), PartType.TEXT)]
    if content in texts:
        return passed()
    if not isinstance(content, str):
        return no_content(said)
    pieces = phrase("template_blank").split(content) if role == "system" else [content]
    text = "\n".join(map(str, texts))
    if all(piece.strip() in text for piece in pieces) or all(
        contains(text, line) for line in content.splitlines() if line.strip()
    ):
        return passed()
    require(request, View.SHOWN)
    there = _in_its_place(request, role)
    found, shown = align(content, text_of(there)), request.cite_request(there or _places(request))
    if found.fate is Fate.CUT and not found.own_text.strip() and not found.tail:
        return failed(f"the {what} that was given was cut without a mark", said, shown)
    if found.whole or found.kept >= _LEAST_KEPT * len(content):
        return (
            passed()
            if found.own_text.strip() or found.whole
            else unknown(f"a part of the {what} was left out", said, shown)
        )
    if _may_be_rewritten(handed, bool(there), role):
        return unknown(f"the {what} may have been rewritten on purpose", said, shown)
    return failed(f"the {what} that was given is not in the request", said, shown)


def _places(request: ModelCall) -> list[Message]:
    """Where a prompt or a task stands: at the start, or after the last reply."""
    messages = [*request.history.between(0, 4), *recent(request.history, 3)[-8:]]
    return [each for each in dict.fromkeys(messages) if each.role in ("system", "user")]


def _in_its_place(request: ModelCall, role: str) -> list[Message]:
    if role == "system":
        return [each for each in _places(request) if each.role == role]
    return [each for each in recent(request.history, 1)[-1:] if is_question(each)]


def _may_be_rewritten(handed: _Handed, has_other_text: bool, role: str) -> bool:
    agent = handed.agent
    if agent is None:
        return False
    if agent.framework == "langgraph":  # A graph's nodes make their own requests.
        return True
    is_an_old_task = role == "user" and not opens_turn(handed.call)
    return (
        has_other_text
        and not is_an_old_task
        and (role == "user" or bool(agent.hooks or agent.handoffs or agent.resumes))
    )
