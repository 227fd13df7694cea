"""What fills a conversation's context, and what it costs to carry the tools' results from request to request."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from harnesstrace.criteria.context.cache_misses import was_compacted
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.runs.prices import input_cost_of
from harnesstrace.wire.messages import Content, Message, PartType, parts_of, size_of

CHARACTERS: Final = 4
"""Of one token, in English and in code. Usage counts whole requests only, so a part's tokens are estimated."""
_PROMPT: Final = "prompt and tools"
_BY_ROLE: Final = {"user": "user's messages", "assistant": "model's replies"}


class Carried(NamedTuple):
    call: ToolCall
    requests: int
    """How many of the run's own held its result."""
    price: float | None
    """Of one token in all of those, each at the mean price of its input."""


def tokens_in(content: Content) -> int:
    return -(-size_of(content) // CHARACTERS)


def contents_of(requests: list[ModelCall]) -> Iterator[tuple[ModelCall, dict[str, int]]]:
    """Yield each request of a conversation with its tokens by what they hold, scaled to its usage."""
    tools = {call.asked.id: call.name for request in requests for call in request.calls if call.asked}
    sizes: Counter[str] = Counter()

    def count(messages: Iterable[Message], sign: int) -> None:
        for message in messages:
            for part in message.parts:
                tool = (tools.get(part.id) or part.name or "tools") if part.type is PartType.TOOL_RESULT else None
                sizes[f"results of {tool}" if tool else _BY_ROLE.get(message.role, _PROMPT)] += sign * tokens_in(
                    part.content
                )

    has_usage, fixed = any(each.usage and each.usage.input for each in requests), sys.maxsize
    for request in requests:
        if request.rebuilt and was_compacted(request):
            sizes.clear()
        count(request.dropped, -1)
        count(request.added, 1)
        estimate, total = (+sizes).total(), request.usage.input if request.usage else 0
        if not has_usage:
            yield request, dict(+sizes)
        elif total:
            # What the messages never account for is the tools' definitions, and a prompt that a log leaves out.
            fixed = min(fixed, max(0, total - estimate))
            found = Counter({name: size * (total - fixed) // estimate for name, size in (+sizes).items()})
            found[_PROMPT] += total - found.total()
            yield request, dict(+found)


@once
def carried_results(run: Run) -> list[Carried]:
    return [each for requests in run.conversations for each in _carried_through(requests)]


def _carried_through(requests: list[ModelCall]) -> Iterator[Carried]:
    """Follow each result of a conversation until a request drops it, a compaction replaces it or the run ends."""
    held: dict[Content, list[tuple[ToolCall, int, float]]] = {}
    """By its content, each result with the count and the price so far when it came."""
    count, price, is_priced = 0, 0.0, False

    def released(contents: list[Content]) -> list[Carried]:
        gone = [each for content in contents for each in held.pop(content, ())]
        return [Carried(call, count - since, price - paid if is_priced else None) for call, since, paid in gone]

    for request in requests:
        for call in request.previous.calls if request.previous else ():
            if call.shown:
                held.setdefault(call.shown.content, []).append((call, count, price))
        if request.dropped:
            yield from released(
                [part.content for part in parts_of(request.dropped, PartType.TOOL_RESULT, PartType.TEXT)]
            )
        elif request.agent.context_steps and request.second_hand and was_compacted(request):
            yield from released(list(held))
        if not (request.carried or request.refused):
            count += 1
            if held and request.usage and request.usage.input and (cost := input_cost_of(request)) is not None:
                price, is_priced = price + cost / request.usage.input, True
    yield from released(list(held))
