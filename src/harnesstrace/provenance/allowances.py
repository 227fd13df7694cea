"""The allowances: each names some evidence that a violation is meant, and the breaches that this evidence covers."""

import inspect
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Final, NamedTuple, TypeVar

from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import Disclosure, informative_words, phrase, without_asides, wording_of
from harnesstrace.align.turns import changed_hands, holds_a_reply, opens_turn, turn_of, was_handed_off
from harnesstrace.provenance.breaches import Breach, End, Violation
from harnesstrace.provenance.graph import graph_of
from harnesstrace.provenance.items import Edge, Hop, ItemKind
from harnesstrace.provenance.marks import was_summarised
from harnesstrace.runs.conversations.earlier_turns import agent_signature, came_to_nothing
from harnesstrace.runs.conversations.reply_keys import last_questions
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.runs.model.steps import Step
from harnesstrace.semconv import ContextKind, Decision, Intent, ValueType
from harnesstrace.wire.messages import size_of

S = TypeVar("S", bound=Step)
B = Breach
_TURN_LOSSES: Final = (B.HISTORY_LOST, B.LAST_TURN_LOST, B.LAST_QUESTION_LOST, B.LAST_REPLY_LOST)
_RESUME_LOSSES: Final = (*_TURN_LOSSES, B.HISTORY_ELSEWHERE, B.TURNS_ALTERNATE, B.WORK_LOST)
_LOSSES: Final = (B.STEP_LOST, B.NOTE_LOST, B.REPLY_LOST, B.COMMENT_LOST, B.OLD_TURNS_LOST, B.OLD_CALLS_LOST)
_CHANGES: Final = (B.PROMPT_CHANGED, B.NOTE_CHANGED, B.REPLY_CHANGED, B.CALL_CHANGED, B.RESULT_CHANGED)
_ORDERS: Final = (B.REPLY_MISPLACED, B.STEPS_REORDERED, B.TASKS_REORDERED, B.TEXT_MOVED, B.TURNS_REORDERED)
_RECASTS: Final = (B.ROLE_CHANGED, B.ROLE_CHANGED_ON_RESUME, B.REPLY_INVENTED)
_EDITS: Final = (*_RESUME_LOSSES, *_LOSSES, *_CHANGES, *_ORDERS, *_RECASTS, B.CALL_LOST)
_PARTS: Final = (B.ANSWER_CUT, B.ANSWER_PICKED, B.ANSWER_CHANGED)
_OTHER_ANSWERS: Final = (B.ANSWER_LOST, B.COMMENT_RETURNED, B.MESSAGE_RETURNED, B.OLD_ANSWER_RETURNED, B.DRAFT_RETURNED)
_UNUSED: Final = (B.REPLY_LOST, B.REPLY_UNUSED, B.LAST_REPLY_UNUSED)
_COPIES: Final = (B.OTHER_USERS_MESSAGES, B.OTHER_CONVERSATIONS_MESSAGES)
_CACHED: Final = (B.OTHER_USERS_RESULT, B.OTHER_USERS_ANSWER)

_SUMMARY_SIZE: Final = 200
"""A note that is longer may retell the task."""
_LABEL_WORDS: Final = 3
"""So few words are a value, such as a verdict or a route, and not prose."""
_MOST_SEARCHED: Final = 50
"""Evidence is looked for in so many steps before a violation, which keeps a long run linear."""
_DECISIONS: Final = (Decision.MODIFY, Decision.DENY)
_TRIMS: Final = frozenset(ContextKind) - {ContextKind.ASSEMBLY}
_FIGURES: Final = re.compile(r"\d+")


class Evidence(Enum):
    """In order of precedence."""

    EXCUSES = auto()
    """The violation is meant."""
    UNSEEN = auto()
    """The recording may be wrong here, so the verdict is unknown."""
    DOUBTS = auto()
    """It may be meant, so it is an unexplained difference at most."""


Weigher = Callable[[Violation], Evidence | bool | None]


class Allowance(NamedTuple):
    name: str
    description: str
    covers: frozenset[Breach]
    weigh: Weigher
    doubt: str
    """What a report says where this allowance leaves a doubt."""


ALLOWANCES: Final[list[Allowance]] = []


def _allowance(*covers: Breach, doubt: str = "") -> Callable[[Weigher], Weigher]:
    """Register a function that weighs the evidence for a violation. True stands for `EXCUSES`."""

    def register(weigh: Weigher) -> Weigher:
        name = weigh.__name__.replace("_", " ")
        ALLOWANCES.append(Allowance(name, inspect.getdoc(weigh) or "", frozenset(covers), weigh, doubt))
        return weigh

    return register


def best_excuse(violation: Violation) -> tuple[Evidence, Allowance] | None:
    """Return the strongest evidence that a violation is meant, and the first allowance that has it."""
    best = None
    for allowance in ALLOWANCES:
        if violation.breach in allowance.covers and (evidence := allowance.weigh(violation)):
            if evidence is True or evidence is Evidence.EXCUSES:
                return Evidence.EXCUSES, allowance
            if best is None or evidence.value < best[0].value:
                best = evidence, allowance
    return best


def _hop(violation: Violation) -> Hop:
    assert violation.hop is not None, "these breaches are all found at a hop"
    return violation.hop


def _steps_since(violation: Violation, steps_of: Callable[[Agent], list[S]]) -> Iterator[S]:
    """Yield the steps that the agents around a violation recorded between the item's origin and its arrival."""
    origin, agent = violation.origin, violation.agent
    since, until = origin.end if origin else 0, violation.hop.call.start if violation.hop else math.inf
    agents = (*agent.lineage(), *agent.inner[-_MOST_SEARCHED:], *(origin.agent.lineage() if origin else ()))
    for steps in map(steps_of, dict.fromkeys(agents)):
        end = bisect_right(steps, until, key=lambda step: step.start)
        yield from (
            step for step in steps[max(0, end - _MOST_SEARCHED) : end] if step.end >= since or not step.finished
        )


def _declares(violation: Violation, intent: Intent) -> bool:
    return any(step.name == intent for step in _steps_since(violation, lambda agent: agent.intents))


@_allowance(*_EDITS, B.PROMPT_LOST, B.TASK_LOST, doubt="another agent may have taken over")
def handoff(violation: Violation) -> Evidence | bool:
    """Another agent takes over, with its own prompt. It may get a filtered history, but not lose the user's question."""
    hop = _hop(violation)
    request, previous = hop.call, hop.previous
    if violation.breach is B.TASK_LOST and was_handed_off(request) and len(violation.edges) >= len(hop.tasks):
        return Evidence.DOUBTS if any(item.kind is not ItemKind.PROMPT for item in hop.unsourced) else False
    is_handed_messages = request.resumed and not _has_its_own_history(request.agent)
    if not changed_hands(request):
        return is_handed_messages and agent_signature(request) != agent_signature(previous)
    is_only_a_new_prompt = request.tools and request.tools == previous.tools and not was_handed_off(request)
    return Evidence.DOUBTS if is_only_a_new_prompt and not (request.resumed or opens_turn(request)) else True


def _has_its_own_history(agent: Agent) -> bool:
    return bool(agent.conversation_id or agent.memory or agent.resumes)


@_allowance(*_LOSSES, *_RESUME_LOSSES, doubt="it is unclear whether the new text says so")
def mark(violation: Violation) -> Evidence | bool:
    """A note or a summary in the request tells the model that messages were removed."""
    hop = _hop(violation)
    # At a turn's start, text that is not set off as a note may be the user's.
    may_be_a_mark = violation.breach in _LOSSES or any(is_set_off(str(note)) for note in hop.notes)
    return Evidence.DOUBTS if hop.mark is Disclosure.UNCLEAR and may_be_a_mark else hop.mark is Disclosure.YES


@_allowance(*_CHANGES, *_PARTS, doubt="it is unclear whether the new text says so")
def mask(violation: Violation) -> Evidence | bool:
    """The changed item itself says that something was masked, cut or removed."""
    alignment = violation.edges[0].alignment
    if alignment.arrived or violation.hop:
        if wording_of(violation.agent.run).tells(alignment.own_text, "mask", "cut", "removal"):
            return True
    return Evidence.DOUBTS if is_set_off(alignment.own_text) else False


@_allowance(B.TASK_LOST, doubt="other text stands in its place, which may or may not keep it")
def retelling(violation: Violation) -> Evidence | bool:
    """A summary may retell the task, and of two texts in the user's role, one may be context for one request."""
    hop, edges = _hop(violation), violation.edges
    was_given = any(edge.source.content == violation.agent.input for edge in edges)
    may_be_context = len(edges) == len(hop.lost) and len(edges) < len(hop.tasks) and not was_given
    is_reworded = all(edge.target for edge in edges) or any(size_of(note) > _SUMMARY_SIZE for note in hop.notes)
    return Evidence.DOUBTS if may_be_context or is_reworded or was_summarised(hop) else False


@_allowance(B.TASK_LOST, B.NOTE_LOST, B.NOTE_CHANGED)
def reminder(violation: Violation) -> bool:
    """Text in the user's role stood last, after a result or the user's own message, for one request only."""
    return all(edge.is_reminder for edge in violation.edges)


@_allowance(B.NOTE_LOST, B.NOTE_CHANGED)
def fetched_context(violation: Violation) -> bool:
    """An earlier turn keeps the user's own words, without the context that was put before or around them."""
    if any(edge.is_current for edge in violation.edges):
        return False
    return all(edge.target is None or _is_a_part_of(edge) for edge in violation.edges)


def _is_a_part_of(edge: Edge) -> bool:
    """Tell whether the target is a part of the source that does not break off in mid-line."""
    _, found, after = edge.source.text.rpartition(edge.target.text.strip()) if edge.target else ("", "", "")
    return bool(found) and not after.partition("\n")[0].strip(" .\"'")[:1].isalnum()


@_allowance(*_EDITS, B.TASK_LOST)
def declared_edit(violation: Violation) -> bool:
    """`run.edited()` was called, or the framework's store was edited or cleared."""
    return _declares(violation, Intent.EDIT)


@_allowance(*_UNUSED, *_PARTS, *_OTHER_ANSWERS, B.REPLY_PASSED_OVER, B.LAST_REPLY_LOST, B.COMMENT_LOST)
def declared_discard(violation: Violation) -> bool:
    """`run.discarded()` was called after the reply."""
    return _declares(violation, Intent.DISCARD)


@_allowance(
    *_CHANGES, *_RECASTS, *_TURN_LOSSES, *_PARTS, *_OTHER_ANSWERS, B.NOTE_LOST, B.REPLY_LOST, B.REPLY_PASSED_OVER
)
def recorded_step(violation: Violation) -> bool:
    """A hook changed or refused something on the item's way, or a context step trimmed or summarised the history."""
    if any(hook.changed or hook.decision in _DECISIONS for hook in _steps_since(violation, lambda agent: agent.hooks)):
        return True
    steps = _steps_since(violation, lambda agent: agent.context_steps)
    return violation.hop is not None and any(step.kind in _TRIMS for step in steps)


@_allowance(B.HISTORY_LOST, B.HISTORY_ELSEWHERE, B.LAST_TURN_LOST, B.LAST_QUESTION_LOST)
def window(violation: Violation) -> bool:
    """A setting of the framework limits how much of the history is sent."""
    return any("window" in agent.limits for agent in violation.agent.lineage())


@_allowance(B.PROMPT_CHANGED)
def rebuilt_prompt(violation: Violation) -> bool:
    """Only the prompt's figures changed, as a clock's do, or a new turn got a prompt with new text in it."""
    (edge,) = violation.edges
    request = _hop(violation).call
    given = next((each.given.system for each in request.agent.lineage() if each.given), None)
    if edge.target and isinstance(given, str) and given in edge.source.text and given not in edge.target.text:
        return False
    if edge.target and _FIGURES.sub("", edge.source.text) == _FIGURES.sub("", edge.target.text):
        return True
    return (request.resumed or opens_turn(request)) and bool(edge.alignment.own_text.strip())


@_allowance(B.PROMPT_LOST, doubt="it may be a side call, such as for a title")
def call_without_tools(violation: Violation) -> Evidence | bool:
    """A request that offers no tools may only borrow the history."""
    return False if _hop(violation).call.tools else Evidence.DOUBTS


@_allowance(B.HISTORY_LOST, B.HISTORY_ELSEWHERE, B.OLD_TURNS_LOST, B.OLD_CALLS_LOST)
def side_call(violation: Violation) -> bool:
    """The request has no history, but another of the same turn has it, as with a router or a translator."""
    others = (other for other in violation.agent.top.requests if turn_of(other) is other)
    return not holds_a_reply(_hop(violation).call) and any(map(holds_a_reply, others))


@_allowance(*_RESUME_LOSSES, B.REPLY_LOST, B.COMMENT_LOST)
def retry(violation: Violation) -> bool:
    """The last turn or reply failed, or its question is asked again, and no finished work is lost with it."""
    hop = _hop(violation)
    request, previous = hop.call, hop.previous
    if _was_told_to_resume(request) and hop.lost:
        return False
    if came_to_nothing(previous) and _is_the_same_store(hop):
        results = (edge for edge in hop.lost if edge.source.kind is ItemKind.RESULT)
        did_work = any(call.runs and not call.echo for call in previous.calls)
        return not did_work and not any(edge.source.part not in _parts(turn_of(previous)) for edge in results)
    is_taken_back = not any(call.echo for call in previous.calls)
    was_unusable = came_to_nothing(previous) or any(call.asked and call.asked.bad for call in previous.calls)
    if was_unusable or (previous.calls and request.resumed):
        return is_taken_back
    return request.resumed and last_questions(request, 1) == last_questions(turn_of(previous), 1)


def _parts(request: ModelCall) -> set[object]:
    return {part for message in request.history for part in message.parts}


def _was_told_to_resume(request: ModelCall) -> bool:
    return any(each.resumes and not each.framework for each in request.agent.lineage())


def _is_the_same_store(hop: Hop) -> bool:
    memory = hop.call.agent.memory
    return memory is not None and memory.is_same(hop.previous.agent.memory)


@_allowance(*_TURN_LOSSES, B.HISTORY_ELSEWHERE, doubt="if the chat was edited or cleared, say so with run.edited()")
def possible_edit(violation: Violation) -> Evidence | bool:
    """One lost turn may be a user's edit, unless the store shows that there was none, or the last turn lost one too."""
    hop, breach = _hop(violation), violation.breach
    request, previous, memory = hop.call, hop.previous, violation.agent.memory
    if breach is B.LAST_QUESTION_LOST:
        if _has_an_older_reply(hop) or (memory and memory.watched and _is_the_same_store(hop)):
            return False
        return True  # A window that begins with the last reply. `context/turns-retained` reports it.
    if breach is B.LAST_REPLY_LOST:
        return False if _has_its_own_history(request.agent) else Evidence.DOUBTS
    if _was_told_to_resume(request) or _forgot_before(hop):
        return False
    if breach is B.HISTORY_ELSEWHERE and memory and memory.thread:
        is_another_use = request.agent.recording_since > previous.end or phrase("stock_id").fullmatch(memory.thread)
        return Evidence.DOUBTS if is_another_use else False
    return False if memory and memory.watched and _is_the_same_store(hop) else Evidence.DOUBTS


def _has_an_older_reply(hop: Hop) -> bool:
    """Tell whether a reply of an earlier turn stays. No window keeps that and drops a later question."""
    lost = {edge.source.part for edge in hop.lost}
    older = (message for message in turn_of(hop.previous).history if message.role == "assistant")
    return any(part not in lost for message in older for part in message.parts if size_of(part.content))


def _forgot_before(hop: Hop) -> bool:
    """Tell whether the turn before also began without the one before it, though all three ask different things."""
    opening = turn_of(hop.previous)
    before = graph_of(opening.run).get(opening)
    if before is None or not hop.call.agent.conversation_id or before.mark is Disclosure.YES:
        return False
    if not any(edge.is_reply and edge.target is None for edge in before.edges) or came_to_nothing(before.previous):
        return False
    questions = [set(words(" ".join(last_questions(each, 1)))) for each in (before.previous, opening, hop.call)]
    return all(2 * len(one & other) <= len(one | other) for one, other in zip(questions, questions[1:], strict=False))


@_allowance(B.REPLY_CHANGED, B.REPLY_LOST, B.COMMENT_LOST, B.LAST_REPLY_LOST, B.ANSWER_LOST, *_PARTS)
def asides(violation: Violation) -> bool:
    """Only what is no part of the answer was removed: reasoning in tags, code fences, citations or a keyword."""
    for edge in violation.edges:
        spoken = without_asides(edge.source.text).strip()
        if spoken and (edge.target is None or not align(spoken, edge.target.text).whole):
            return False
    return True


@_allowance(*_PARTS, *_UNUSED, B.REPLY_CHANGED)
def parsed(violation: Violation) -> bool:
    """The reply is a record or a label for the harness to read, or a value was read out of it."""
    edge, returned = violation.edges[0], violation.agent.returned
    said = without_asides(edge.source.text).strip()
    if violation.breach in _UNUSED:
        is_a_title = "\n" not in said and said[-1:].isalnum()
        return is_a_title or len(words(said)) <= _LABEL_WORDS or bool(phrase("holds_a_value").search(said))
    if edge.target is None:
        return False
    if edge.target.kind is ItemKind.ANSWER and returned and returned.type is not ValueType.TEXT:
        return not any(change.certain for change in edge.alignment.changed)
    is_a_part = violation.breach is not B.ANSWER_CHANGED and not edge.alignment.own_text.strip()
    is_a_part |= edge.target.text.strip() in edge.source.text
    return is_a_part and (len(words(edge.target.text)) <= _LABEL_WORDS or bool(phrase("holds_a_value").search(said)))


@_allowance(B.REPLY_UNUSED)
def vote(violation: Violation) -> bool:
    """The same question was asked several times, as in a vote, a hedged request or a best of several."""
    return violation.count > 1


@_allowance(B.REPLY_CHANGED)
def returned_answer(violation: Violation) -> bool:
    """The history holds the reply as it was returned. `lifecycle/answer-faithful` judges the difference."""
    target, agents = violation.edges[0].target, _hop(violation).previous.agent.lineage()
    return target is not None and any(each.returned and each.returned.content == target.content for each in agents)


@_allowance(B.REPLY_INVENTED, B.REPLY_CHANGED, B.COMMENT_LOST)
def harness_note(violation: Violation) -> bool:
    """Text in the model's role is set off as a note, retells its calls, is another reply of the run, or is a prefill."""
    hop, target = _hop(violation), violation.edges[0].target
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
    return retells_a_call or is_a_prefill or is_set_off(target.text) or not informative_words(target.text)


def _recent_requests(hop: Hop) -> list[ModelCall]:
    calls = hop.call.run.model_calls
    at = bisect_left(calls, hop.call.start, key=lambda each: each.start)
    return calls[max(0, at - _MOST_SEARCHED) : at]


@_allowance(*_COPIES, *_CACHED, B.OTHER_CONVERSATIONS_TASK, doubt="if it is a fork, say so with run.forked()")
def fork(violation: Violation) -> Evidence | bool:
    """`run.forked()` was called, or a new conversation's own store began with the other one's messages."""
    agent, author = violation.agent, violation.origin
    if any(step.name == Intent.FORK for each in (*agent.lineage(), *agent.inner) for step in each.intents):
        return True
    if violation.breach is not B.OTHER_CONVERSATIONS_MESSAGES or author is None:
        return False
    (request,) = violation.about
    assert isinstance(request, ModelCall)
    if agent_signature(author) != agent_signature(request):
        return True  # One agent hands its messages to another.
    memory = agent.memory
    if request.previous or agent.forerunner or (memory and memory.is_same(author.agent.memory)):
        return False
    return Evidence.DOUBTS if memory is None or memory.replies is None else memory.replies > 0


@_allowance(*_COPIES)
def shared_example(violation: Violation) -> bool:
    """The other conversation's model only repeated a reply that its own prompt showed it."""
    author, part = violation.origin, violation.edges[0].source.part
    return author is not None and any(part in each.parts for each in turn_of(author).history.between(0, 40))


@_allowance(*_CACHED, doubt="if the cache is meant to be shared, say so with run.forked()")
def shared_cache(violation: Violation) -> Evidence | bool:
    """What a cache gave does not name its first user, and was made only from what that user asked."""
    author, text = violation.origin, violation.edges[0].source.text
    if author is None or (author.agent.user and contains(text.casefold(), author.agent.user.casefold())):
        return False
    calls = author.calls or [call for each in author.agent.top.requests for call in each.calls]
    # A call with no arguments can only depend on the time, or on who is asking.
    bare = [call for call in calls if call.asked and not any(True for _ in leaves(call.asked.arguments.value))]
    if violation.breach is B.OTHER_USERS_RESULT:
        return Evidence.DOUBTS if bare else True
    if any(call.shown and call.shown.text and contains(text, call.shown.text) for call in bare):
        return False
    return Evidence.DOUBTS if calls else True


@_allowance(*_COPIES, doubt="a span that was lost may have had the same reply")
def lost_spans(violation: Violation) -> Evidence | bool:
    """Spans of the run or its conversation were lost."""
    run = violation.agent.run
    return Evidence.UNSEEN if run.lost or run.past_has_gaps else False


@_allowance(
    *_ORDERS,
    *_CHANGES,
    *_RECASTS,
    B.RESULT_MOVED,
    B.REPLY_LOST,
    B.COMMENT_LOST,
    B.REPLY_PASSED_OVER,
    doubt="a tracer may have done this",
)
def second_hand(violation: Violation) -> Evidence | bool:
    """The requests are another tracer's or a transcript's account, which may differ from what was sent."""
    if not _hop(violation).call.second_hand:
        return False
    return (
        Evidence.UNSEEN if violation.breach.end is End.FINDING and violation.breach is not B.REPLY_PASSED_OVER else True
    )
