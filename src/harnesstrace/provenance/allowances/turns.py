"""Allowances for a later turn that lacks something of the one before it."""

from itertools import pairwise

from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import Disclosure, phrase
from harnesstrace.align.turns import holds_a_reply, turn_of
from harnesstrace.provenance.allowances.definition import (
    MOST_SEARCHED,
    RESUME_LOSSES,
    TURN_LOSSES,
    B,
    Evidence,
    allowance,
    has_its_own_history,
    hop_of,
)
from harnesstrace.provenance.breaches import Violation
from harnesstrace.provenance.graph import graph_of
from harnesstrace.provenance.items import Hop, ItemKind
from harnesstrace.runs.conversations.earlier_turns import came_to_nothing
from harnesstrace.runs.conversations.reply_keys import last_questions
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import Message, size_of, text_of


@allowance(B.HISTORY_LOST, B.HISTORY_ELSEWHERE, B.OLD_TURNS_LOST, B.OLD_CALLS_LOST)
def side_call(violation: Violation) -> bool:
    """The request has no history, but another of the same turn has it, as with a router or a translator."""
    others = (other for other in violation.agent.top.requests if turn_of(other) is other)
    return not holds_a_reply(hop_of(violation).call) and any(map(holds_a_reply, others))


@allowance(*TURN_LOSSES)
def earlier_step(violation: Violation) -> bool:
    """The lost reply was a step on the way, such as a rewritten question, and its turn returned another."""
    previous = hop_of(violation).previous
    top = previous.agent.top
    if top.answer is None or previous is top.last_turn or not isinstance(previous.text, str) or not previous.text:
        return False
    return any(each.text == top.answer.content and each.first is not previous.first for each in top.requests)


@allowance(*RESUME_LOSSES, B.REPLY_LOST, B.COMMENT_LOST)
def retry(violation: Violation) -> bool:
    """The last turn or reply failed, or its question is asked again, and no finished work is lost with it."""
    hop = hop_of(violation)
    request, previous = hop.call, hop.previous
    if _was_told_to_resume(request) and hop.lost:
        return False
    if came_to_nothing(previous) and hop.has_the_same_store:
        older = {part for message in turn_of(previous).history for part in message.parts}
        lost_a_result = any(edge.source.kind is ItemKind.RESULT and edge.source.part not in older for edge in hop.lost)
        return not (lost_a_result or any(call.runs and not call.echo for call in previous.calls))
    is_taken_back = not any(call.echo for call in previous.calls)
    was_unusable = came_to_nothing(previous) or any(call.asked and call.asked.bad for call in previous.calls)
    if was_unusable or (previous.calls and request.resumed):
        return is_taken_back
    return request.resumed and last_questions(request, 1) == last_questions(turn_of(previous), 1)


def _was_told_to_resume(request: ModelCall) -> bool:
    return any(each.resumes and not each.framework for each in request.agent.lineage())


@allowance(*TURN_LOSSES, B.HISTORY_ELSEWHERE, doubt="if the chat was edited or cleared, say so with run.edited()")
def possible_edit(violation: Violation) -> Evidence | bool:
    """One lost turn may be a user's edit, unless the store shows that there was none, or the last turn lost one too."""
    hop, breach = hop_of(violation), violation.breach
    request, previous, memory = hop.call, hop.previous, violation.agent.memory
    saw_no_edit = hop.is_store_watched or _was_given_more(request)
    if breach is B.LAST_QUESTION_LOST:
        # It may be a window that begins with the last reply, which `context/turns-retained` reports.
        return not (saw_no_edit or _has_an_older_reply(hop))
    if breach is B.LAST_REPLY_LOST:
        is_written_out = any(edge.whole and edge.source.content in hop.tasks for edge in hop.edges)
        is_a_chat = has_its_own_history(request.agent) and not is_written_out
        return False if saw_no_edit or is_a_chat else Evidence.DOUBTS
    if _was_told_to_resume(request):
        return False
    if breach is B.HISTORY_ELSEWHERE and memory and memory.thread:
        is_another_use = request.agent.recording_since > previous.end or phrase("stock_id").fullmatch(memory.thread)
        return Evidence.DOUBTS if is_another_use else False
    return False if saw_no_edit or _forgot_before(hop) else Evidence.DOUBTS


def _was_given_more(request: ModelCall) -> bool:
    """Tell whether the caller handed the framework more replies than the request holds."""
    given = request.agent.given
    return bool(given and given.replies and given.replies > sum(_is_a_reply(each) for each in request.history))


def _is_a_reply(message: Message) -> bool:
    return message.role == "assistant" and bool(message.parts)


def _has_an_older_reply(hop: Hop) -> bool:
    """Tell whether a reply of an earlier turn stays. No window keeps that and drops a later question."""
    lost = {edge.source.part for edge in hop.lost}
    older = (message for message in turn_of(hop.previous).history if message.role == "assistant")
    return any(part not in lost for message in older for part in message.parts if size_of(part.content))


def _is_meant_to_be_a_chat(request: ModelCall) -> bool:
    """Tell whether the request belongs to a dialogue. A mere `session` may gather questions that each stand alone."""
    if request.second_hand or not request.agent.conversation_id:
        return False
    return bool(request.agent.memory) or "conversation" in request.run.labels or holds_a_reply(request)


def _may_recall(hop: Hop) -> bool:
    """Tell whether the request has new words beside its question, which may be a summary or recalled facts."""
    added = [edge.alignment.own_text for edge in hop.edges if edge.source.kind is ItemKind.PROMPT]
    added += [edge.target.text.replace(edge.source.text, "") for edge in hop.edges if edge.whole and edge.target]
    added += [item.text for item in hop.unsourced[:-1] if item.role != "assistant"]
    if any(word.isalpha() for text in added for word in words(text)):
        return True
    since = (each for each in hop.call.run.earlier_requests[-MOST_SEARCHED:] if each.start >= hop.previous.end)
    return any(each.text and contains(text_of(hop.call.added), str(each.text)) for each in since)


def _forgot_before(hop: Hop) -> bool:
    """Tell whether the turn before also began without the one before it, though all three ask different things."""
    opening = turn_of(hop.previous)
    before = graph_of(opening.run).get(opening)
    if before is None or before.mark is Disclosure.YES or not _is_meant_to_be_a_chat(hop.call) or _may_recall(hop):
        return False
    if not any(edge.is_reply and edge.target is None for edge in before.edges) or came_to_nothing(before.previous):
        return False
    questions = [set(words(" ".join(last_questions(each, 1)))) for each in (before.previous, opening, hop.call)]
    return all(2 * len(one & other) <= len(one | other) for one, other in pairwise(questions))
