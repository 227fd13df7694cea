"""Unchanged: every edge aligns whole."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase, without_asides
from harnesstrace.provenance.answers import Answer, violation_of
from harnesstrace.provenance.breaches import Breach, Violation, at_hop
from harnesstrace.provenance.items import Hop, ItemKind
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import PartType

_BY_KIND: Final = {
    ItemKind.PROMPT: Breach.PROMPT_CHANGED,
    ItemKind.NOTE: Breach.NOTE_CHANGED,
    ItemKind.TASK: Breach.NOTE_CHANGED,
    ItemKind.REPLY: Breach.REPLY_CHANGED,
    ItemKind.CALL: Breach.CALL_CHANGED,
    ItemKind.RESULT: Breach.RESULT_CHANGED,
}


def at_a_hop(hop: Hop) -> Iterator[Violation]:
    for edge in hop.edges:
        if edge.is_altered:
            yield at_hop(_BY_KIND[edge.source.kind], hop, [edge])


def of_the_answer(answer: Answer) -> Iterator[Violation]:
    if answer.origin is not None:
        if (start := _unfinished_start(answer.origin)) and not contains(answer.text, str(start.text)):
            breach = Breach.ANSWER_CUT if _goes_on_from(answer.origin) else Breach.ANSWER_PICKED
            yield violation_of(breach, answer, start)
        return
    reply, alignment = answer.nearest, answer.alignment
    if answer.text.strip() in str(reply.text) or (alignment.arrived and not alignment.own_text.strip()):
        is_cut = _is_cut_at_random(reply, answer.text.strip())
        yield violation_of(Breach.ANSWER_CUT if is_cut else Breach.ANSWER_PICKED, answer, reply)
    else:
        yield violation_of(Breach.ANSWER_CHANGED, answer, reply)


def _unfinished_start(reply: ModelCall) -> ModelCall | None:
    """Return the reply before this one if it was cut off, and this one's request holds it."""
    before = reply.previous
    if before is None or not (before.cut_off and before.text and reply.appended) or before.calls or reply.resumed:
        return None
    return before


def _goes_on_from(reply: ModelCall) -> bool:
    """Tell whether a reply takes up a text in mid-sentence, and so cannot stand alone."""
    text = str(reply.text)
    return reply.added[-1].role == "assistant" or text[:1].islower() or text[:1].isspace()


def _is_cut_at_random(reply: ModelCall, text: str) -> bool:
    """Tell whether a part of a reply ends or begins where no section does, so that nobody would pick it."""
    before, found, after = without_asides(str(reply.text)).strip().partition(text)
    if after and any(part.type is PartType.TEXT and str(part.content).strip() == text for part in reply.reply):
        return True  # One block of several.
    if found and not before:
        return not phrase("closing_section").match(after)
    return bool(found) and not after and not phrase("leads_in").search(before)
