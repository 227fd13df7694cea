from collections import Counter
from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.edits import text_of
from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.context.trims import both_sides
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import Content, Message, Part, PartType, parts_of, size_of

_PROMPT: Final = 40
_REMINDER: Final = 300
"""A shorter text may be said again and again."""
_QUESTION: Final = 12
_AT_ONCE: Final = 2 * 10**9
"""No person reads an error and types the same again within so many nanoseconds."""


class _Growth(NamedTuple):
    """A request, and the new parts that its history already held, with how many of each it now has."""

    call: ModelCall
    again: dict[tuple[str, Part], int]
    questions: set[Part]
    """Those that opened earlier turns."""


def _growths(run: Run) -> Iterator[_Growth]:
    for requests in run.conversations:
        held: Counter[tuple[str, Part]] = Counter()
        questions: set[Part] = set()
        for request in requests:
            if request.dropped:
                held.subtract(_said(request.dropped))
            is_routine = request.appended and len(request.added) == 2 and request.added[1].role == "tool"
            new = _said(request.added)
            for each in new:
                held[each] += 1
            if not request.carried and not is_routine:
                yield _Growth(request, {each: held[each] for each in new if held[each] > 1}, questions)
            if not is_routine and opens_turn(request):
                questions.update(part for each in request.added[-1:] for part in each.parts[-1:])


def _said(messages: list[Message]) -> list[tuple[str, Part]]:
    return [
        (each.role, part)
        for each in messages
        for part in each.parts
        if part.type in (PartType.TEXT, PartType.TOOL_CALL)
    ]


@criterion(
    "context/nothing-repeated",
    Severity.MEDIUM,
    on=_growths,
    when=lambda growth: growth.call.previous and opens_turn(growth.call),
    invariant=True,
    needs=View.SHOWN,
)
def nothing_repeated(growth: _Growth) -> Finding:
    """The harness does not add the same prompt, tool or message to a request again and again.

    Each copy costs tokens in every request, and the model may read it as a second instruction. Short reminders, and a
    user who says something twice, are allowed.

    Fix: keep the history in one place, add to it only what is new, and build the prompt anew for each request.
    """
    request, previous = growth.call, growth.call.previous
    for (role, part), count in growth.again.items():
        if what := _piled_up(growth, role, part, count):
            shown = request.cite_request([Message(role, (part,))] * min(count, 3))
            return failed(f"{what} is in the request {count} times", previous, shown)
    if previous is not None and _prompt_grew_by_itself(request):
        return failed("the system prompt holds itself once more", *both_sides(request, request.dropped[:1]))
    if previous and request.repeated_tools and not previous.repeated_tools and request.tools == previous.tools:
        names = Citation(request.span_id, View.SHOWN, ", ".join(request.repeated_tools))
        return failed("the same tools were added again", names, about=(request, request.agent))
    return passed()


def _piled_up(growth: _Growth, role: str, part: Part, count: int) -> str | None:
    request, size = growth.call, size_of(part.content)
    if role == "system":
        is_the_prompt = any(part in each.parts for each in request.history.between(0, 1))
        return (
            "the system prompt"
            if size >= (_PROMPT if is_the_prompt else _REMINDER) and (is_the_prompt or count > 2)
            else None
        )
    if role == "assistant":
        return "an earlier reply" if _is_more_than_was_given(request, part) else None
    if size >= _QUESTION and _is_doubled(request, part):
        return "the user's message"
    is_the_question = opens_turn(request) and any(part in each.parts for each in request.added[-1:])
    if size >= _QUESTION and part in growth.questions and opens_turn(request) and not is_the_question:
        return "an earlier question" if _is_before_the_reply(request, part) else None
    return (
        "a text of the harness"
        if size >= _REMINDER and count > 2 and not is_the_question and _is_the_harnesss(request, part)
        else None
    )


def _is_more_than_was_given(request: ModelCall, part: Part) -> bool:
    """Return whether the request adds more copies of this part than the model has just produced."""
    previous = request.previous
    if previous is None or request.partial or previous.partial:
        return False
    if part.type is PartType.TOOL_CALL:
        just_given = sum(call.name == part.name and asked_of(call).id in (part.id, None) for call in previous.calls)
    else:
        # The harness may write its own words in the model's role, but only once for each reply.
        just_given = int(bool(previous.reply) or not previous.refused)
        others = [each for each in parts_of(request.added, PartType.TEXT) if each != part]
        just_given -= (
            bool(previous.text)
            and part.content != previous.text
            and any(each.content == previous.text for each in others)
        )
    is_the_models = part.id is not None or part.content in _replies(request.run) or _is_before_the_reply(request, part)
    return is_the_models and sum(each.parts.count(part) for each in request.added) > just_given


@once
def _replies(run: Run) -> set[Content]:
    return {each.text for each in (*run.earlier_requests, *run.model_calls)}


def _is_doubled(request: ModelCall, part: Part) -> bool:
    """Return whether the harness put a user's text in twice in a row, at once or right after a failed request."""
    end = request.history.between(max(0, len(request.history) - 2), len(request.history))
    if [each for message in end if message.role == "user" for each in message.parts][-2:] != [part, part]:
        return False
    previous = request.previous
    if previous is None or sum(each.parts.count(part) for each in request.added) > 1:
        return not request.partial and not request.second_hand
    return previous.refused and request.start - previous.end < _AT_ONCE


def _is_before_the_reply(request: ModelCall, part: Part) -> bool:
    """Return whether the copy comes before the last reply. After it, the user may just be repeating it."""
    said = seen(request.previous, View.SHOWN).text
    replies = [at for at, each in enumerate(request.added) if each.role == "assistant" and text_of([each]) == said]
    return bool(replies) and any(part in each.parts for each in request.added[: replies[-1]])


def _is_the_harnesss(request: ModelCall, part: Part) -> bool:
    """Return whether the harness wrote this text, as opposed to a tool result sent in the user's role."""
    previous = request.previous
    if previous is None or opens_turn(request):
        return previous is not None
    return bool(previous.calls) and all(call.shown and call.shown.has_call_id for call in previous.calls)


def _prompt_grew_by_itself(request: ModelCall) -> bool:
    old, new = (
        text_of(each for each in messages[:1] if each.role == "system") for messages in (request.dropped, request.added)
    )
    gained = new.replace(old, "", 1).strip()
    return len(gained) >= _PROMPT and old in new and gained in old
