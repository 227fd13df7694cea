from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.turns import changed_hands
from harnesstrace.criteria.context.trims import was_summarised
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.runs.prices import Prices, money, prices_of
from harnesstrace.wire.messages import Message, text_of
from harnesstrace.wire.providers import traits_of

_MIN_TOKENS: Final = 4096
"""Providers do not cache much shorter prefixes."""
_CACHE_LIFETIME: Final = 300 * 10**9
"""Nanoseconds: the shortest time for which providers keep one."""


class _Resent(NamedTuple):
    """The requests of one conversation that send a long prefix again."""

    call: ModelCall
    requests: list[ModelCall]


def _resent(run: Run) -> Iterator[_Resent]:
    for requests in run.conversations:
        if found := [
            each for each in requests if each.usage and each.usage.input >= _MIN_TOKENS and _sends_again(each)
        ]:
            yield _Resent(found[0], found)


def _sends_again(request: ModelCall) -> bool:
    previous = request.previous
    if request.carried or request.second_hand or previous is None or previous.name != request.name:
        return False
    if request.start - previous.start > _CACHE_LIFETIME or _shared_tokens(request) < _MIN_TOKENS:
        return False
    if (trim_at(request) and was_summarised(request)) or (changed_hands(request) and request.tools != previous.tools):
        return False
    return _omits_cache_request(request) or any(
        each.usage and each.usage.tells_of_cache for each in (previous, request)
    )


def _omits_cache_request(request: ModelCall) -> bool:
    caches_by_itself = request.name.lower().startswith(traits_of(request.api).self_caching_models)
    return request.asks_for_caching is False and not caches_by_itself


def _shared_tokens(request: ModelCall) -> int:
    return min(each.usage.input if each and each.usage else 0 for each in (request, request.previous))


def _uncached_tokens(request: ModelCall) -> int:
    """Count the prefix's tokens that were paid for again. Returns 0 unless that is most of them."""
    unread = _shared_tokens(request) - seen(request.usage, View.ASKED).cache_read
    return unread if 2 * unread > _shared_tokens(request) else 0


@criterion("context/prefix-cached", Severity.LOW, on=_resent, needs=View.SHOWN, advice=True)
def prefix_cached(resent: _Resent) -> Finding | None:
    """A long prefix that is sent again is read from the cache.

    The finding names what changed in it, and what that cost. A miss of an unchanged prefix is the provider's.

    Fix: ask for caching, keep the tools and the system prompt the same, and put what changes at the end.
    """
    causes = {request: cause for request in resent.requests if _uncached_tokens(request) and (cause := _cause(request))}
    if not causes:
        return None if any(map(_uncached_tokens, resent.requests)) else passed()
    request, (what, sides) = next(iter(causes.items()))
    tokens = sum(map(_uncached_tokens, causes))
    extra = [_uncached_tokens(each) * _surcharge(each, prices) for each in causes if (prices := prices_of(each))]
    cost = Citation(
        request.span_id,
        View.ASKED,
        f"{tokens:,} tokens in {len(causes)} requests were not read from the cache"
        + (f", for {money(sum(extra))} more" if extra else ""),
    )
    return failed(f"{what}, so {tokens:,} tokens were paid for again", *sides, cost, about=request)


def _surcharge(request: ModelCall, prices: Prices) -> float:
    return (prices.cache_write if seen(request.usage, View.ASKED).cache_write else prices.input) - prices.cache_read


def _cause(request: ModelCall) -> tuple[str, tuple[Citation, ...]] | None:
    previous = seen(request.previous, View.SHOWN)
    if _omits_cache_request(request):
        return "caching was not asked for", (Citation(request.span_id, View.SHOWN, "no cache_control"),)
    old, new = (list((each.tools or {}).values()) for each in (previous, request))
    if old != new:
        names = (Citation(each.span_id, View.SHOWN, ", ".join(each.tools or ())) for each in (previous, request))
        return "the tools or their order changed", tuple(names)
    pairs = () if request.appended else zip(previous.history, request.history, strict=False)
    if changed := next(((before, after) for before, after in pairs if before != after), None):
        what = "the system prompt changed" if changed[0].role == "system" else "an earlier message changed"
        return what, (_cite_change(previous, *changed), _cite_change(request, *changed[::-1]))
    return None


def _cite_change(request: ModelCall, own: Message, other: Message) -> Citation:
    from rapidfuzz.distance import Prefix  # Slow to import, and only needed where a prefix changed.

    text = text_of([own])
    start = max(0, Prefix.similarity(text, text_of([other])) - 60)
    return Citation(request.span_id, View.SHOWN, text[start : start + 200]) if text else request.cite_request([own])
