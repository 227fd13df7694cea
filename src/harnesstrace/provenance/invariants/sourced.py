"""Sourced: what stands as a reply, a result or the answer has an origin, and the answer's is in this turn."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import opens_or_resumes, turn_of
from harnesstrace.provenance.answers import Answer, violation_of
from harnesstrace.provenance.breaches import Breach, Violation, at_hop
from harnesstrace.provenance.graph import graph_of
from harnesstrace.provenance.items import Edge, Hop, Item, ItemKind
from harnesstrace.provenance.matching import items_in
from harnesstrace.runs.conversations.earlier_turns import agent_signature
from harnesstrace.runs.conversations.reply_keys import recent
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.wire.messages import Content, text_of

_MOST_EARLIER: Final = 50
"""An old answer is looked for in so many replies, which keeps a long chat linear."""
_LEAST_NOTE: Final = 40
"""A shorter note, such as a label, may be in an answer by chance."""


def at_a_hop(hop: Hop) -> Iterator[Violation]:
    """Find words and calls in the model's role that it never gave. Between turns, they may be of unrecorded ones."""
    request = hop.call
    if opens_or_resumes(request):
        return
    for item in hop.unsourced:
        if item.role == "assistant" and hop.copies[item] == 1 and item.content not in hop.notes:
            sides = hop.previous, request.cite_request([item.message])
            yield at_hop(Breach.REPLY_INVENTED, hop, [Edge(item, item)], *sides)


def of_a_result(call: ToolCall) -> Iterator[Violation]:
    shown, found = call.shown, result_alignment(call)
    if shown is None or not shown.has_call_id:
        return
    for text in found.added if found and found.whole else ():
        source = _executions(call.run).get(text.strip())
        if source is not None and source is not call and source.result != call.result:
            yield Violation(breach=Breach.RESULT_MIXED, agent=call.agent, sides=(source.origin, shown), about=(call,))
    source = _executions(call.run).get(shown.content) if not call.runs else None
    if source is not None and source.name == call.name and _another_tool_ran_between(source, call):
        yield Violation(breach=Breach.RESULT_REUSED, agent=call.agent, sides=(source.origin, shown), about=(call,))


@once
def _executions(run: Run) -> dict[Content, ToolCall]:
    """Map each result to the last call that ran and gave it."""
    ran = (call for call in run.tool_calls if call.runs)
    return {call.result.content: call for call in ran if call.result and not call.runs[-1].failed}


def _another_tool_ran_between(source: ToolCall, call: ToolCall) -> bool:
    request = call.asked.request.previous if call.asked else None
    earlier = request.calls if request else []
    return any(each.runs and each.name != call.name and each.start > source.start for each in earlier)


def of_the_answer(answer: Answer) -> Iterator[Violation]:
    last, origin = answer.last, answer.origin
    if last.calls:
        if error := next((call for call in last.calls if _is_its_error(call, answer.text)), None):
            yield violation_of(Breach.ERROR_RETURNED, answer, last, error.origin)
    elif origin is None:
        if breach := _what_else_it_is(answer):
            yield violation_of(breach, answer, last)
    elif origin.text != answer.text and _holds_a_note(answer):
        yield violation_of(Breach.NOTES_RETURNED, answer, origin)
    elif origin is not last and (revision := _revision_of(origin, answer)):
        yield violation_of(Breach.DRAFT_RETURNED, answer, revision)


def _is_its_error(call: ToolCall, text: str) -> bool:
    if call.origin is None or not call.origin.failed:
        return False
    steps = (*call.runs, *call.records)
    known = [step.result.content for step in steps if step.result]
    known += [step.fault.message for step in steps if step.fault]
    return any(isinstance(each, str) and each.strip() and contains(text, each) for each in known)


def _what_else_it_is(answer: Answer) -> Breach | None:
    """Look for an answer that is no final reply among the other items of this turn and the one before."""
    last = answer.last
    if not answer.text.strip() or contains(str(last.text), answer.text):
        return None
    if any(each.calls and _is_the_same(each.text, answer.text) for each in answer.agent.requests):
        return Breach.COMMENT_RETURNED
    earlier = set(items_in(recent(turn_of(last).history, 2)))
    for item in reversed(items_in(recent(last.history, 2))):
        if _is_the_same(item.content, answer.text):
            return _when_returned(item, item in earlier and _may_be_the_models(item, turn_of(last).previous))
    return None


def _may_be_the_models(item: Item, before: ModelCall | None) -> bool:
    """Tell an earlier turn's reply from a fixed text that the harness stored in its place, and may return each time."""
    said: list[str] = []
    while before is not None and len(said) < _MOST_EARLIER:
        said.append(str(before.text))
        before = before.previous
    return not said or any(text and (contains(item.text, text) or contains(text, item.text)) for text in said)


def _is_the_same(content: Content, text: str) -> bool:
    """Compare an item with the answer, which may be the item parsed and written out again."""
    if not isinstance(content, str) or not content.lstrip().startswith(("{", "[")):
        return content == text
    found = align(content, text)
    return found.whole and not found.added


def _when_returned(item: Item, is_an_earlier_reply: bool) -> Breach | None:
    if item.kind is ItemKind.RESULT:
        return Breach.ERROR_RETURNED if item.part.is_error or phrase("opens_with_error").match(item.text) else None
    if item.kind is ItemKind.REPLY:
        return Breach.OLD_ANSWER_RETURNED if is_an_earlier_reply else None
    return None if item.kind is ItemKind.CALL else Breach.MESSAGE_RETURNED


def _holds_a_note(answer: Answer) -> bool:
    """Tell whether the answer holds a note that the harness wrote into the history in the model's name."""
    graph = graph_of(answer.agent.run)
    hops = [graph[request] for request in answer.agent.requests[1:] if request in graph]
    written = [item for hop in hops for item in (*hop.unsourced, *(edge.target for edge in hop.edges)) if item]
    notes = {item.text.strip() for item in written if item.kind is ItemKind.REPLY and len(item.text) > _LEAST_NOTE}
    said = "\n".join(str(request.text) for request in answer.agent.requests) if notes else ""
    return any(is_set_off(note) and note in answer.text and note not in said for note in notes)


def _revision_of(draft: ModelCall, answer: Answer) -> ModelCall | None:
    """Return a later reply in which the same agent, shown the draft, wrote most of it again with changes."""
    text = str(draft.text)
    for later in reversed(answer.agent.requests):
        if later.start <= draft.start:
            return None
        if later.calls or later.cut_off or later.text == text or agent_signature(later) != agent_signature(draft):
            continue
        found = align(text, later.text)
        is_alike = len(text) >= ANCHOR and (found.whole or 2 * found.kept > len(text))
        if is_alike and contains(text_of(recent(later.history, 2)), text):
            return later
    return None
