"""Pairs the steps of two behaviours. Requests and executions may have come in any order."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from harnesstrace.probe.snapshot.behaviour import Behaviour, Sent, Setup, Step, kind_of
from harnesstrace.probe.snapshot.wildcards import matches


class Pair(NamedTuple):
    place: float
    """Among the steps of its behaviour. A new step comes after the one that had its place."""
    old: Step | None
    new: Step | None


def same_setup(one: Setup, other: Setup) -> bool:
    return one is other or matches((one.system, one.tools, one.settings), (other.system, other.tools, other.settings))


def same_step(one: Step | None, other: Step | None) -> bool:
    if isinstance(one, Sent) and isinstance(other, Sent):
        return _same_messages(one, other) and same_setup(one.setup, other.setup)
    return one is not None and other is not None and matches(one, other)


def _same_messages(one: Step, other: Step) -> bool:
    if not (isinstance(one, Sent) and isinstance(other, Sent)) or len(one.messages) != len(other.messages):
        return False
    return one.messages == other.messages or matches(one.messages[::-1], other.messages[::-1])


def same(one: Behaviour, other: Behaviour) -> bool:
    return len(one) == len(other) and all(same_step(pair.old, pair.new) for pair in paired(one, other))


def paired(old: Behaviour, new: Behaviour) -> list[Pair]:
    kinds: dict[str, tuple[dict[int, Step], dict[int, Step]]] = {}
    for side, steps in enumerate((old, new)):
        for at, step in enumerate(steps):
            kinds.setdefault(kind_of(step), ({}, {}))[side][at] = step
    found: list[Pair] = []
    for kind, (olds, news) in kinds.items():
        for is_alike in () if kind == "answer" else (same_step, _same_messages):
            found += _take_alike(olds, news, is_alike)
        for (at, one), (its, other) in zip_longest(olds.items(), news.items(), fillvalue=(0, None)):
            found.append(Pair(its + 0.5 if one is None else at, one, other))
    return sorted(found, key=lambda pair: pair.place)


def _take_alike(olds: dict[int, Step], news: dict[int, Step], is_alike: Callable[[Step, Step], bool]) -> Iterator[Pair]:
    for at, step in list(olds.items()):
        if (its := next((its for its, other in news.items() if is_alike(step, other)), None)) is not None:
            yield Pair(at, olds.pop(at), news.pop(its))
