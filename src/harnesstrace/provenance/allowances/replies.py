"""Allowances for what becomes of a reply's text, in the history and in the answer."""

from bisect import bisect_left
from typing import Final

from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import informative_words, phrase, without_asides
from harnesstrace.provenance.allowances.definition import MOST_SEARCHED, PARTS, UNUSED, B, Evidence, allowance, hop_of
from harnesstrace.provenance.breaches import Violation
from harnesstrace.provenance.items import Hop, ItemKind
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import loads_or

_LABEL_WORDS: Final = 3
"""So few words are a value, such as a verdict or a route, and not prose."""


@allowance(B.REPLY_CHANGED, B.REPLY_LOST, B.COMMENT_LOST, B.LAST_REPLY_LOST, B.ANSWER_LOST, *PARTS)
def asides(violation: Violation) -> bool:
    """Only what is no part of the answer was removed: reasoning in tags, code fences, citations or a keyword."""
    for edge in violation.edges:
        spoken = without_asides(edge.source.text).strip()
        if spoken and (edge.target is None or not align(spoken, edge.target.text).whole):
            return False
    return True


@allowance(*PARTS, *UNUSED, B.REPLY_CHANGED)
def parsed(violation: Violation) -> bool:
    """The reply is a record or a label for the harness to read, or a value was read out of it."""
    edge, returned = violation.edges[0], violation.agent.returned
    said = without_asides(edge.source.text).strip()
    if violation.breach in UNUSED:
        is_a_title = "\n" not in said and said[-1:].isalnum()
        return is_a_title or _is_a_value(said)
    if edge.target is None:
        return False
    if edge.target.kind is ItemKind.ANSWER and returned and returned.type is not ValueType.TEXT:
        # A framework's record must come from the reply. The application may return data of its own.
        is_from_elsewhere = violation.agent.framework and not edge.alignment.arrived and not _is_a_value(said)
        return not is_from_elsewhere and not any(change.certain for change in edge.alignment.changed)
    is_a_part = violation.breach is not B.ANSWER_CHANGED and not edge.alignment.own_text.strip()
    is_a_part |= edge.target.text.strip() in edge.source.text
    return is_a_part and (len(words(edge.target.text)) <= _LABEL_WORDS or bool(phrase("holds_a_value").search(said)))


def _is_a_value(text: str) -> bool:
    return len(words(text)) <= _LABEL_WORDS or bool(phrase("holds_a_value").search(text))


@allowance(B.REPLY_PASSED_OVER, doubt="it may be thinking aloud")
def own_loop(violation: Violation) -> Evidence | bool:
    """Nothing recorded says when the loop ends, so it may ask for more on purpose."""
    return Evidence.DOUBTS if violation.agent.exit_tools is None else False


@allowance(B.REPLY_UNUSED)
def vote(violation: Violation) -> bool:
    """The same question was asked several times, as in a vote, a hedged request or a best of several."""
    return violation.count > 1


@allowance(B.DRAFT_RETURNED, doubt="if it was picked as the best, say so with run.discarded()")
def best_draft(violation: Violation) -> Evidence | bool:
    """An earlier draft may be the best one, unless a judge's verdict changed with the revision."""
    revision, requests = violation.origin, violation.agent.requests
    assert revision is not None
    verdicts = [(each.start > revision.start, found) for each in requests if (found := _verdict_in(each))]
    before, after = ([found for is_later, found in verdicts if is_later is side] for side in (False, True))
    return False if before and after and after[0] not in before else Evidence.DOUBTS


def _verdict_in(request: ModelCall) -> list[object]:
    """Return a reply's flags, or the one word that it consists of. A score does not say that a draft was refused."""
    text = request.text.strip() if isinstance(request.text, str) else ""
    return [text.casefold()] if text.isalpha() else [leaf for leaf in leaves(loads_or(text)) if isinstance(leaf, bool)]


@allowance(B.REPLY_CHANGED)
def returned_answer(violation: Violation) -> bool:
    """The history holds the reply as it was returned. `lifecycle/answer-faithful` judges the difference."""
    target, agents = violation.edges[0].target, hop_of(violation).previous.agent.lineage()
    return target is not None and any(each.returned and each.returned.content == target.content for each in agents)


@allowance(B.REPLY_INVENTED, B.REPLY_CHANGED, B.COMMENT_LOST)
def harness_note(violation: Violation) -> bool:
    """Text in the model's role is set off as a note, retells its calls, is another agent's reply, or is a prefill."""
    hop, target = hop_of(violation), violation.edges[0].target
    if hop.previous.refused:
        return True  # The provider's error may have held what the model tried to say.
    if any(call.asked and call.asked.written for call in hop.previous.calls):
        return True  # The reply is a call in text, which the harness writes back in its own form.
    if target is None or target.kind is not ItemKind.REPLY:
        return False
    others = (each for each in _recent_requests(hop) if each.text and each.first is not hop.call.first)
    if any(contains(target.text, str(each.text)) for each in others):
        return True
    if violation.breach is B.REPLY_CHANGED:
        return False
    retells_a_call = any(call.name in target.text and not call.echo for call in hop.previous.calls)
    is_a_prefill = target.part in hop.call.added[-1].parts
    return (
        retells_a_call or is_a_prefill or is_set_off(target.text) or not informative_words(without_asides(target.text))
    )


def _recent_requests(hop: Hop) -> list[ModelCall]:
    calls = hop.call.run.model_calls
    at = bisect_left(calls, hop.call.start, key=lambda each: each.start)
    return calls[max(0, at - MOST_SEARCHED) : at]
