"""What tokens cost, in US dollars, by the list prices that `genai-prices` ships. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Final, NamedTuple

from harnesstrace.runs.model.run import ModelCall

_STEP: Final = 8000
"""Prices rise with a request's size, at multiples of this many tokens."""
_HOUR: Final = 3600 * 10**9


class Prices(NamedTuple):
    """Of one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float


def prices_of(request: ModelCall) -> Prices | None:
    if request.usage is None or not request.name:
        return None
    return _prices(request.name, max(0, request.usage.input - 1) // _STEP, request.start // _HOUR)


def cost_of(request: ModelCall) -> float | None:
    usage, prices = request.usage, prices_of(request)
    if usage is None or prices is None:
        return None
    fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
    counts = (fresh, usage.output, usage.cache_read, usage.cache_write)
    return sum(count * price for count, price in zip(counts, prices, strict=True))


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 else f"${dollars:.4f}"


def load_prices() -> None:
    """Load the price list ahead of a fork, so that the workers share it."""
    _prices("", 0, 0)


@lru_cache(maxsize=4096)
def _prices(model: str, step: int, hour: int) -> Prices | None:
    from genai_prices import Usage, calc_price

    name, size = model.rpartition("/")[2], step * _STEP + _STEP // 2

    def total(**tokens: int) -> float:
        moment = datetime.fromtimestamp(hour * 3600, UTC)
        return float(calc_price(Usage(input_tokens=size, **tokens), name, genai_request_timestamp=moment).total_price)

    try:
        plain = total()
        output = total(output_tokens=size) - plain
        return Prices(
            *(each / size for each in (plain, output, total(cache_read_tokens=size), total(cache_write_tokens=size)))
        )
    except (LookupError, ValueError, ArithmeticError, OSError):
        return None
