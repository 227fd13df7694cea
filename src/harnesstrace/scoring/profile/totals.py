"""Adds up the profiles of runs."""

import copy
from collections.abc import Iterable, Sequence
from typing import Final, TypeVar

from harnesstrace.scoring.profile.model import Profile, Tally, ToolUse

N = TypeVar("N", int, float)
_MOST_ERRORS: Final = 5
"""Kinds that are listed for one tool, across runs."""


def plus(one: N | None, other: N | None) -> N | None:
    """Add two figures, either of which may be unknown."""
    return other if one is None else one if other is None else one + other


def total_of(figures: Iterable[N | None]) -> N | None:
    known = [each for each in figures if each is not None]
    return sum(known) if known else None


def size_of_tally(tally: Tally) -> tuple[float, ...]:
    return tally.seconds or 0, tally.cost or 0, tally.tokens or 0, tally.count


def merged(tallies: Iterable[Tally]) -> list[Tally]:
    """Add up the tallies of one name and tool, with the largest as their example. The largest sum comes first."""
    alike: dict[tuple[str, str | None], list[Tally]] = {}
    for tally in tallies:
        alike.setdefault((tally.name, tally.tool), []).append(tally)
    return sorted(map(_sum, alike.values()), key=size_of_tally, reverse=True)


def _sum(tallies: list[Tally]) -> Tally:
    total = copy.copy(max(tallies, key=lambda each: (size_of_tally(each), each.failed_tasks)))
    for name in ("count", "runs", "failed_tasks", "tokens", "cost", "seconds", "result_tokens"):
        setattr(total, name, rounded(total_of(getattr(each, name) for each in tallies)))
    return total


def rounded(figure: N | None) -> N | None:
    return None if figure is None else round(figure, 6)


def combined(profiles: Sequence[Profile]) -> Profile:
    uses: dict[str, list[ToolUse]] = {}
    for use in (use for profile in profiles for use in profile.tools):
        uses.setdefault(use.name, []).append(use)
    return Profile(
        merged(each for profile in profiles for each in profile.endings),
        sorted(map(_sum_of_uses, uses.values()), key=lambda use: (-use.calls, use.name)),
        merged(each for profile in profiles for each in profile.cache_misses),
        merged(each for profile in profiles for each in profile.large_results),
        merged(each for profile in profiles for each in profile.waits),
        merged(each for profile in profiles for each in profile.loops),
    )


def _sum_of_uses(uses: list[ToolUse]) -> ToolUse:
    def pair(pairs: list[tuple[int, int]]) -> tuple[int, int]:
        return sum(passed for passed, _ in pairs), sum(known for _, known in pairs)

    return ToolUse(
        uses[0].name,
        sum(use.calls for use in uses),
        sum(use.errors for use in uses),
        rounded(total_of(use.seconds for use in uses)),
        sum(use.result_tokens for use in uses),
        sum(use.carried_tokens for use in uses),
        rounded(total_of(use.carried_cost for use in uses)),
        merged(each for use in uses for each in use.commonest_errors)[:_MOST_ERRORS],
        pair([use.tasks_with_error for use in uses]),
        pair([use.tasks_without_error for use in uses]),
    )
