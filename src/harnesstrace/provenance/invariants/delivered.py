"""Delivered: an item reaches its consumer, and stays."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.turns import holds_a_reply, opens_or_resumes, opens_turn, turn_of
from harnesstrace.provenance.answers import Answer, violation_of
from harnesstrace.provenance.breaches import Breach, Violation, at_hop
from harnesstrace.provenance.items import Edge, Hop, Item, ItemKind
from harnesstrace.runs.conversations.reply_keys import last_questions
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.semconv import Finish, Status
from harnesstrace.wire.messages import Part, PartType, text_of


def at_a_hop(hop: Hop) -> Iterator[Violation]:
    request = hop.call
    gone = [edge for edge in hop.edges if not (edge.whole or edge.is_altered)]
    prompts = [edge for edge in gone if edge.source.kind is ItemKind.PROMPT]
    if prompts and not any(message.role == "system" for message in request.history.between(0, 3)):
        yield at_hop(Breach.PROMPT_LOST, hop, prompts)
    gone = [edge for edge in gone if edge not in prompts]
    tasks = [edge for edge in gone if edge.source.kind is ItemKind.TASK]
    if tasks and not opens_turn(request):
        yield at_hop(Breach.TASK_LOST, hop, tasks)
    if opens_or_resumes(request):
        yield from _between_turns(hop, gone)
    else:
        yield from _within_a_turn(hop, gone)
    yield from _of_old_turns(hop, [edge for edge in gone if not (edge.is_current or edge.is_reply)])


def _within_a_turn(hop: Hop, gone: list[Edge]) -> Iterator[Violation]:
    current = [edge for edge in gone if edge.is_current and not edge.is_reply]
    if steps := [edge for edge in current if edge.source.kind not in (ItemKind.TASK, ItemKind.NOTE)]:
        yield at_hop(Breach.STEP_LOST, hop, steps)
    elif notes := [edge for edge in current if edge.source.kind is ItemKind.NOTE]:
        yield at_hop(Breach.NOTE_LOST, hop, notes)
    elif reply := [edge for edge in gone if edge.is_reply]:
        yield at_hop(Breach.COMMENT_LOST if hop.previous.calls else Breach.REPLY_LOST, hop, reply)


def _between_turns(hop: Hop, gone: list[Edge]) -> Iterator[Violation]:
    request, previous = hop.call, hop.previous
    if not hop.lost and (call := next(filter(_is_missing, previous.calls), None)):
        yield at_hop(Breach.CALL_LOST, hop, [], call, call.ran, request.cite_request(), about=(call,))
    elif previous.calls and not opens_turn(request):
        if work := [edge for edge in gone if edge.is_current and not (edge.is_reply or edge.is_reminder)]:
            yield at_hop(Breach.WORK_LOST, hop, work)
    elif breach := _what_the_turn_lacks(hop, gone):
        yield at_hop(breach, hop, gone)


def _is_missing(call: ToolCall) -> bool:
    """Tell whether a call that had run is in the next request neither as a call nor as a result."""
    request = call.next_request
    if call.echo or request is None or not (request.agent.memory or request.agent.resumes):
        return False
    if not any(ran.finished and ran.status is not Status.PAUSED for ran in call.runs):
        return False
    # Where results come as text, any new message looks like one, so only its content tells.
    found = result_alignment(call)
    return call.shown is None or (not call.shown.has_call_id and found is not None and found.fate is Fate.REPLACED)


def _what_the_turn_lacks(hop: Hop, gone: list[Edge]) -> Breach | None:
    """Return what a later turn lacks of the turn before it."""
    request, previous = hop.call, hop.previous
    asked = hop.tasks[-1:]
    lost_question = any(edge.source.content in asked and edge.target is None for edge in gone)
    if previous.text and not previous.calls:
        lost_reply = any(edge.is_reply for edge in gone)
    else:
        lost_reply = lost_question and not any(call.echo for call in previous.calls)
    if not lost_question:
        return Breach.LAST_REPLY_LOST if lost_reply else None
    if not lost_reply:
        return Breach.LAST_QUESTION_LOST
    if holds_a_reply(request):
        alternates = request.agent.conversation_id and not holds_a_reply(turn_of(previous))
        return Breach.TURNS_ALTERNATE if alternates else Breach.LAST_TURN_LOST
    old, new = previous.agent.memory, request.agent.memory
    return Breach.HISTORY_ELSEWHERE if old and new and new.thread and not old.is_same(new) else Breach.HISTORY_LOST


def _of_old_turns(hop: Hop, gone: list[Edge]) -> Iterator[Violation]:
    """Find the old turns that a window left out. What is lost together with the last reply is no window's."""
    request, memory = hop.call, hop.call.agent.memory
    if not gone:
        return
    users_texts = [edge for edge in gone if edge.source.kind in (ItemKind.TASK, ItemKind.NOTE)]
    if len(users_texts) == len(gone) and not _lacks_a_question(hop, gone):
        yield at_hop(Breach.NOTE_LOST, hop, gone)
        return
    has_the_last_reply = any(message.role == "assistant" for message in request.added)
    if has_the_last_reply and request.resumed and hop.is_store_watched:
        yield at_hop(Breach.STORED_LOST, hop, gone)
    is_a_window = has_the_last_reply or hop.previous.refused or not opens_turn(request)
    if is_a_window or (memory and memory.replies and not holds_a_reply(request)):
        yield at_hop(Breach.OLD_TURNS_LOST if users_texts else Breach.OLD_CALLS_LOST, hop, gone)


def _lacks_a_question(hop: Hop, gone: list[Edge]) -> bool:
    """Tell whether one of these texts is a user's question, unlike fetched context or a note, and is wholly gone."""
    messages = pairwise(hop.previous.history)
    answered = {one.parts[-1] for one, other in messages if one.parts and other.role == "assistant"}
    questions = [edge for edge in gone if edge.source.part in answered or edge.source.content in hop.tasks[-1:]]
    return any(edge.target is None and not is_set_off(edge.source.text) for edge in questions)


def passed_over(hop: Hop) -> Iterator[Violation]:
    """Find a finished answer after which the same model is asked the same, with only that answer added."""
    request, previous = hop.call, hop.previous
    if not request.appended or request.resumed or previous.calls or previous.finish != Finish.STOP or hop.edges:
        return
    settings = [(each.name, each.tools, each.tool_choice, each.output_schema) for each in (previous, request)]
    if settings[0] == settings[1] and not hop.unsourced and all(each.role == "assistant" for each in request.added):
        yield at_hop(Breach.REPLY_PASSED_OVER, hop, [], previous, request.cite_request())


def of_the_answer(answer: Answer) -> Iterator[Violation]:
    last = answer.last
    if not answer.text.strip() and last.text and not last.calls:
        yield violation_of(Breach.ANSWER_LOST, answer, last)
    elif answer.origin not in (None, last) and _is_unused(last, set(words(answer.text))):
        asked_about = text_of(last.history.last(1))
        if contains(asked_about, answer.text):
            yield violation_of(Breach.LAST_REPLY_UNUSED, answer, last)


def unused_replies(agent: Agent) -> Iterator[Violation]:
    """Find the replies, but for the last, whose words are in nothing else that the agent sent, ran or returned."""
    ends = [each for each in agent.requests[:-1] if each.next is None and not each.calls]
    if not ends or agent.answer is None or agent.ended_in_output:
        return
    requests = [request for each in agent.family() for request in each.model_calls]
    texts = [text_of(request.added) for request in requests]
    texts += [str(ran.arguments) for each in agent.family() for call in each.tool_calls for ran in call.runs]
    used = {word for text in (*texts, str(agent.answer.content)) for word in words(text)}
    samples = Counter(tuple(last_questions(request, 1)) for request in agent.requests)
    for request in ends:
        if _is_unused(request, used):
            edge = Edge(Item(ItemKind.REPLY, "assistant", Part(PartType.TEXT, request.text)), is_reply=True)
            yield Violation(
                breach=Breach.REPLY_UNUSED,
                agent=agent,
                sides=(request, agent),
                about=(request,),
                origin=request,
                edges=[edge],
                count=samples[tuple(last_questions(request, 1))],
            )


def _is_unused(request: ModelCall, used: set[str]) -> bool:
    own = set(words(request.text)) if isinstance(request.text, str) and not request.cut_off else set()
    return 2 * len(own & used) < len(own)
