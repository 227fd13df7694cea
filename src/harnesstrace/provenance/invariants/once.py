"""Once: an item is once in a request, and once in the answer."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.align.turns import opens_turn
from harnesstrace.provenance.answers import Answer, violation_of
from harnesstrace.provenance.breaches import Breach, Violation, at_hop
from harnesstrace.provenance.items import Hop, Item, ItemKind
from harnesstrace.provenance.matching import items_in
from harnesstrace.runs.conversations.earlier_turns import came_to_nothing
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.wire.messages import Content, size_of

_PROMPT: Final = 40
"""A shorter system prompt costs nothing when it is said again."""
_REMINDER: Final = 300
"""A shorter text may be said again and again, to keep the model on its task."""
_AT_ONCE: Final = 2 * 10**9
"""No person reads an error and types the same again within so many nanoseconds."""


def at_a_hop(hop: Hop) -> Iterator[Violation]:
    request, previous = hop.call, hop.call.previous
    for item, count in hop.copies.items():
        if count > 1 and (breach := _repetition(hop, item, count)):
            yield at_hop(breach, hop, [], previous, request.cite_request([item.message] * min(count, 3)), count=count)
            return
    for edge in hop.edges:
        if edge.target and edge.source.kind is ItemKind.PROMPT and _grew_by_itself(edge.source.text, edge.target.text):
            yield at_hop(Breach.PROMPT_DOUBLED, hop, [edge])
        elif edge.target and is_doubled(edge.source.text, edge.target.text):
            yield at_hop(Breach.TEXT_DOUBLED, hop, [edge])
    for item in hop.unsourced:
        if item.kind is ItemKind.PROMPT and _holds_the_given_prompt_twice(request, item.text):
            yield at_hop(Breach.PROMPT_DOUBLED, hop, [], request.cite_request([item.message]))
        elif item.role == "user" and _holds_the_input_twice(request, item.text):
            yield at_hop(Breach.TEXT_DOUBLED, hop, [], request.cite_request([item.message]))
    if previous and request.repeated_tools and not previous.repeated_tools and request.tools == previous.tools:
        names = Citation(request.span_id, View.SHOWN, ", ".join(request.repeated_tools))
        yield at_hop(Breach.TOOLS_REPEATED, hop, [], names, about=(request.agent,))


def _repetition(hop: Hop, item: Item, count: int) -> Breach | None:
    """Return how a new copy of an item is too many, or None if someone may have said it again."""
    request, size = hop.call, size_of(item.content)
    if item.kind is ItemKind.PROMPT:
        is_the_prompt = item in items_in(request.history.between(0, 1))
        piles_up = size >= _PROMPT if is_the_prompt else size >= _REMINDER and count > 2
        return Breach.PROMPT_REPEATED if piles_up else None
    if request.previous and item.role == "assistant":
        is_the_models = item.part.id or item.content in _replies(request.run) or _is_before_the_reply(request, item)
        return Breach.REPLY_REPEATED if is_the_models else None
    if item.kind is not ItemKind.NOTE or size < ANCHOR:
        return None
    if hop.mark is Disclosure.YES and item.content in hop.notes:
        return None  # Each trim leaves its own note.
    if _is_sent_twice_in_a_row(hop, item):
        return Breach.QUESTION_REPEATED
    if _is_before_the_reply(request, item):
        is_the_task = item.content in hop.tasks and not opens_turn(request)
        return Breach.QUESTION_REPEATED if is_the_task else Breach.OLD_QUESTION_REPEATED
    return Breach.NOTE_REPEATED if size >= _REMINDER and count > 2 and _is_the_harnesss(request, item) else None


@once
def _replies(run: Run) -> set[Content]:
    return {each.text for each in (*run.earlier_requests, *run.model_calls)}


def _is_sent_twice_in_a_row(hop: Hop, item: Item) -> bool:
    request, previous = hop.call, hop.call.previous
    if items_in(request.history.last(2))[-2:] != [item, item]:
        return False
    if previous is None or hop.unsourced.count(item) > 1:
        return not request.second_hand
    if previous.refused:
        return request.start - previous.end < _AT_ONCE
    # A user who says it again has the reply between the two.
    return not came_to_nothing(previous) and any(edge.is_reply and edge.target is None for edge in hop.edges)


def _is_before_the_reply(request: ModelCall, item: Item) -> bool:
    """Tell whether the new copy stands before the last reply, where nobody can have said it since."""
    previous = request.previous
    if previous is None:
        return False
    added, ids = items_in(request.added), {part.id for part in previous.reply} - {None}
    is_the_reply = [
        each.role == "assistant" and (each.content == previous.text or each.part.id in ids) for each in added
    ]
    return True in is_the_reply and item in added[: is_the_reply.index(True)]


def _is_the_harnesss(request: ModelCall, item: Item) -> bool:
    """Tell whether a text in the user's role is neither the user's question nor a tool's result."""
    previous = request.previous
    if previous is None or opens_turn(request):
        return previous is not None and item not in items_in(request.added[-1:])
    return bool(previous.calls) and all(call.shown and call.shown.has_call_id for call in previous.calls)


def _grew_by_itself(old: str, new: str) -> bool:
    gained = new.replace(old, "", 1).strip()
    return len(gained) >= _PROMPT and old in new and gained in old


def _holds_the_given_prompt_twice(request: ModelCall, text: str) -> bool:
    """Where nothing shows what the caller gave, the prompt's first half stands for it."""
    given = request.agent.given_prompt
    if isinstance(given, str) and len(given) >= _PROMPT and text.count(given) > 1:
        return True
    return _has_equal_halves(text)


def _holds_the_input_twice(request: ModelCall, text: str) -> bool:
    given = request.agent.input
    is_there_twice = isinstance(given, str) and len(given) >= ANCHOR and text.count(given) == 2
    return is_doubled(given, text) or (is_there_twice and _has_equal_halves(text))


def _has_equal_halves(text: str) -> bool:
    half = text[: len(text) // 2].strip()
    return len(half) >= _PROMPT and text.rstrip().endswith(half) and text.count(half[:_PROMPT]) == 2


def is_doubled(source: object, target: str) -> bool:
    """Tell whether a text is another one twice over: as a whole, or piece by piece as a stream doubles it."""
    if (
        not isinstance(source, str)
        or len(source) < ANCHOR
        or not 2 * len(source.strip()) <= len(target) < 3 * len(source)
    ):
        return False
    single, double = (Counter("".join(text.split())) for text in (source, target))
    return single + single == double


def of_a_result(call: ToolCall) -> Iterator[Violation]:
    fault = call.origin and call.origin.fault
    given = fault.message if fault else call.result and call.result.content
    if call.shown and is_doubled(given, call.shown.text or ""):
        yield Violation(breach=Breach.TEXT_DOUBLED, agent=call.agent, sides=(call.origin, call.shown), about=(call,))


def of_the_answer(answer: Answer) -> Iterator[Violation]:
    if is_doubled(answer.nearest.text, answer.text):
        yield violation_of(Breach.ANSWER_DOUBLED, answer, answer.nearest)
