"""Intervals at 95%."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from harnesstrace.scoring.report_model import Interval

Z = 1.959964
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


def wilson(hits: int, trials: int) -> Interval | None:
    if not trials:
        return None
    rate, widening = hits / trials, Z * Z / trials
    half = Z * math.sqrt(rate * (1 - rate) / trials + widening / (4 * trials))
    low, high = ((rate + widening / 2 + sign * half) / (1 + widening) for sign in (-1, 1))
    return round(max(low, 0.0), 4), round(min(high, 1.0), 4)


def difference(before: tuple[int, int], after: tuple[int, int]) -> tuple[float, Interval] | None:
    """Subtract one rate from another, each given as hits and trials, with Newcombe's interval."""
    first, second = wilson(*before), wilson(*after)
    if first is None or second is None:
        return None
    old, new = before[0] / before[1], after[0] / after[1]
    low = new - old - math.hypot(new - second[0], first[1] - old)
    high = new - old + math.hypot(second[1] - new, old - first[0])
    return round(new - old, 4), (round(low, 4), round(high, 4))


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Compute Student's interval for the mean of a quantity that cannot be negative."""
    if len(values) < 2:
        return None
    freedom = len(values) - 1
    half = (_T[freedom - 1] if freedom <= len(_T) else Z + 2.6 / freedom) * stdev(values) / math.sqrt(len(values))
    centre = fmean(values)
    return round(max(centre - half, 0.0), 2), round(centre + half, 2)


def sign_test(one_way: int, other_way: int) -> float:
    """Compute the two-sided chance of so uneven a split among the pairs that differ."""
    total, fewer = one_way + other_way, min(one_way, other_way)
    if total > 1000:
        return math.erfc(abs(one_way - other_way) / math.sqrt(2 * total))
    return float(min(1.0, 2 * sum(math.comb(total, k) for k in range(fewer + 1)) / 2**total))
