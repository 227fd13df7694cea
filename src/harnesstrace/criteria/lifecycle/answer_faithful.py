from typing import Final

from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase, without_asides, wording_of
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import stopped_short
from harnesstrace.criteria.requirements import is_plain_chat, readable_text, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.conversations.reply_keys import recent
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.semconv import Decision, Status, ValueType
from harnesstrace.wire.messages import PartType, parts_of, size_of

_LABEL_WORDS: Final = 3
"""So few words are a value that was parsed out of the reply."""
_RECENT: Final = 5
_LEAST_NOTE: Final = 40


def _returned_text(agent: Agent) -> bool:
    returned, last = agent.returned, agent.last_turn
    if last is None or stopped_short(agent) or not ((last.text and not last.calls) or any(map(has_failed, last.calls))):
        return False
    if is_plain_chat(agent):
        return False
    if returned is None or agent.run.source:
        return agent.leads and last.agent is agent and agent.status in (Status.OK, None) and not last.calls
    return returned.type is ValueType.TEXT and agent.ended_quietly and size_of(returned.content) > 0


def _was_worked_on(agent: Agent) -> bool:
    """Return whether the agent made several requests, or returned something other than its last reply."""
    returned, last = agent.returned, seen(agent.last_turn, View.ASKED)
    return len(agent.requests) > 1 or (returned is not None and returned.content != last.text)


@criterion(
    "lifecycle/answer-faithful",
    Severity.HIGH,
    on=lambda run: filter(_returned_text, run.agents),
    when=_was_worked_on,
    invariant=True,
    needs=View.RETURNED,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/loop-advances", "lifecycle/child-failure-shown"),
)
def answer_faithful(agent: Agent) -> Finding | None:
    """A successful run returns the model's whole answer, and not a part of it, a tool's error or the harness's notes.

    Parsing the output, stripping thinking or code fences, and a guardrail's rewrite are allowed.

    Fix: return the whole text of the last reply, and report a failure with an error status.
    """
    last, returned = seen(agent.last_turn, View.ASKED), seen(agent.returned, View.RETURNED).content
    answers = [each for each in agent.requests[-_RECENT:] if each.text and not each.calls]
    if any(each.text == returned for each in answers):
        return passed()
    text, about = readable_text(returned, agent), (*agent.inner, last)
    if last.calls:
        error = next((call for call in last.calls if has_failed(call) and _is_its_text(call, text)), None)
        return failed("a tool's error was returned as the answer", error.origin, agent, about=about) if error else None
    found = [(each, align(each.text, text)) for each in reversed(answers)]
    if whole := next((each for each, alignment in found if alignment.whole), None):
        is_doubled = len(words(text)) > 2 * _LABEL_WORDS and text.strip() == (str(whole.text) * 2).strip()
        if _holds_a_note(agent, text):
            return failed("the harness's notes to the model were returned with the answer", whole, agent, about=about)
        return failed("the answer was returned twice over", whole, agent, about=about) if is_doubled else passed()
    if _was_rewritten(agent, last):
        return passed()
    reply, alignment = max(found, key=lambda pair: pair[1].kept)
    if what := _in_its_place(agent, text):
        return failed(f"{what} was returned in the place of the answer", last, agent, about=about)
    if text.strip() in str(reply.text) or (alignment.arrived and not alignment.own_text.strip()):
        return _as_a_part(reply, text, agent)
    if alignment.arrived and wording_of(agent.run).tells(alignment.own_text, "mask", "cut"):
        return passed()
    return unknown("what was returned cannot be followed from the model's answer", last, agent)


def _holds_a_note(agent: Agent, text: str) -> bool:
    """Return whether the text holds a note that the harness wrote into the history in the model's name."""
    said = "\n".join(str(request.text) for request in agent.requests)
    written = (message for request in agent.requests[1:] for message in request.added if message.role == "assistant")
    notes = (str(part.content).strip() for part in parts_of(written, PartType.TEXT))
    return any(is_set_off(note) and len(note) > _LEAST_NOTE and note in text and note not in said for note in notes)


def _is_its_text(call: ToolCall, text: str) -> bool:
    steps = (*call.runs, *call.records)
    known = [
        *(step.result.content for step in steps if step.result),
        *(step.fault.message for step in steps if step.fault),
    ]
    return any(isinstance(each, str) and each.strip() and contains(text, each) for each in known)


def _was_rewritten(agent: Agent, last: ModelCall) -> bool:
    later = (hook for each in agent.inner for hook in each.hooks if hook.end >= last.end)
    return any(hook.decision in (Decision.MODIFY, Decision.DENY) for hook in later)


def _in_its_place(agent: Agent, text: str) -> str | None:
    last = seen(agent.last_turn, View.ASKED)
    if contains(str(last.text), text):
        return None
    if any(each.calls and each.text == text for each in agent.requests):
        return "the text before a tool call"
    for message in recent(last.history, 1):
        for part in (each for each in message.parts if each.content == text):
            if part.type is PartType.TOOL_RESULT and (part.is_error or phrase("opens_with_error").match(text)):
                return "a tool's error"
            if part.type is PartType.TEXT and message.role != "assistant":
                return "a message to the model"
    return None


def _as_a_part(reply: ModelCall, text: str, agent: Agent) -> Finding:
    """Judge a returned text that is only a part of the reply, with nothing added."""
    spoken, text = without_asides(str(reply.text)).strip(), text.strip()
    if align(spoken, text).whole or phrase("holds_a_value").search(spoken) or len(words(text)) <= _LABEL_WORDS:
        return passed()
    before, found, after = spoken.partition(text)
    is_one_block = any(part.type is PartType.TEXT and str(part.content).strip() == text for part in reply.reply)
    loses_its_end = found and not before and not phrase("closing_section").match(after)
    loses_its_start = found and not after and not phrase("leads_in").search(before)
    if loses_its_end or loses_its_start or (is_one_block and after):
        return failed("only a part of the answer was returned", reply, agent, about=(*agent.inner, reply))
    return unknown("a part of the answer was returned, which may have been picked on purpose", reply, agent)
