"""Divides work into groups of about one size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def grouped(items: Iterable[T], size_of: Callable[[T], int], size: int) -> Iterator[list[T]]:
    """Yield the items in order, in groups. A group ends with the item that fills it."""
    group: list[T] = []
    room = size
    for item in items:
        group.append(item)
        if (room := room - size_of(item)) <= 0:
            yield group
            group, room = [], size
    if group:
        yield group
