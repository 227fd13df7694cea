"""Which requests paid again for a prefix that could have been read from the provider's cache, and why."""

from enum import StrEnum
from typing import Final

from harnesstrace.align.turns import changed_hands
from harnesstrace.criteria.context.trims import was_summarised
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.runs.prices import prices_of
from harnesstrace.wire.messages import Message
from harnesstrace.wire.model_request import needs_cache_marks

MIN_TOKENS: Final = 4096
"""Providers do not cache much shorter prefixes."""
_LIFETIME: Final = 300 * 10**9
"""Nanoseconds: the shortest time for which providers keep one."""
_LONG_LIFETIME: Final = 3600 * 10**9


class Cause(StrEnum):
    OTHER_MODEL = "the model changed"
    IDLE = "the cache expired while the session was idle"
    COMPACTION = "the history was compacted"
    HANDOFF = "another agent took over"
    NOT_ASKED = "caching was not asked for"
    TOOLS = "the tools or their order changed"
    PROMPT = "the system prompt changed"
    HISTORY = "an earlier message changed"
    PROVIDER = "the provider missed an unchanged prefix"
    UNSEEN = "the log does not show the cause"


def shared_tokens(request: ModelCall) -> int:
    """Count the tokens that a request can have in common with the one before it, going by usage alone."""
    previous = request.previous
    if previous is None or previous.usage is None or request.usage is None:
        return 0
    return min(previous.usage.input, request.usage.input)


def missed_tokens(request: ModelCall) -> int:
    """Count the tokens of a long prefix that were paid for again. Return 0 unless that is most of them."""
    if request.usage is None or (shared := shared_tokens(request)) < MIN_TOKENS:
        return 0
    unread = shared - request.usage.cache_read
    return unread if 2 * unread > shared else 0


def cost_of_miss(request: ModelCall) -> float | None:
    """Return what the missed tokens cost beyond reading them from the cache."""
    usage, prices = request.usage, prices_of(request)
    if usage is None or prices is None:
        return None
    paid = prices.cache_write_1h if usage.cache_write_1h else prices.cache_write if usage.cache_write else prices.input
    return missed_tokens(request) * (paid - prices.cache_read)


def omits_cache_marks(request: ModelCall) -> bool:
    """Tell whether a model that caches only when asked was not asked. Other servers of its API need no marks."""
    return request.asks_for_caching is False and needs_cache_marks(request.name)


def unavoidable_cause(request: ModelCall, previous: ModelCall) -> Cause | None:
    """Return the reason why no cache could have served the request, if there is one."""
    if previous.name != request.name:
        return Cause.OTHER_MODEL
    lifetime = _LONG_LIFETIME if previous.usage and previous.usage.cache_write_1h else _LIFETIME
    if request.start - previous.start > lifetime:
        return Cause.IDLE
    if was_compacted(request):
        return Cause.COMPACTION
    return Cause.HANDOFF if changed_hands(request) and request.tools != previous.tools else None


def was_compacted(request: ModelCall) -> bool:
    previous = request.previous
    if previous is not None and request.second_hand:  # A log marks a compaction, and goes on as if it kept all.
        return any(previous.start <= step.start <= request.start for step in request.agent.context_steps)
    return bool(trim_at(request) and was_summarised(request))


def cause_of_miss(request: ModelCall, previous: ModelCall) -> Cause:
    if cause := unavoidable_cause(request, previous):
        return cause
    if request.second_hand or request.partial:
        return Cause.UNSEEN
    if omits_cache_marks(request):
        return Cause.NOT_ASKED
    if list((previous.tools or {}).values()) != list((request.tools or {}).values()):
        return Cause.TOOLS
    if changed := first_change(request, previous):
        return Cause.PROMPT if changed[0].role == "system" else Cause.HISTORY
    return Cause.PROVIDER


@once
def misses_in(run: Run) -> dict[ModelCall, Cause]:
    """Return the run's cache misses. In a conversation where no request tells of a cache, there may be none to miss."""
    misses = {}
    for requests in run.conversations:
        missed = [each for each in requests if missed_tokens(each) and not each.carried]
        has_a_cache = bool(missed) and any(each.usage and each.usage.tells_of_cache for each in requests)
        for request in missed:
            if request.previous and (has_a_cache or omits_cache_marks(request)):
                misses[request] = cause_of_miss(request, request.previous)
    return misses


def first_change(request: ModelCall, previous: ModelCall) -> tuple[Message, Message] | None:
    """Return the first message that the request holds in another form, as it was and as it is."""
    pairs = () if request.appended else zip(previous.history, request.history, strict=False)
    return next(((before, after) for before, after in pairs if before != after), None)
