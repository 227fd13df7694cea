"""Reads a long request without scanning the messages that the one before it had.

Where the body starts with the same bytes, those messages are cut out, a marker is put in their place, and only
the rest is decoded. At any doubt the whole body is read.
"""

from __future__ import annotations

import re
from typing import Final, NamedTuple

from msgspec import Raw

from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers import recognise
from harnesstrace.wire.providers.provider import Provider

_MIN_BODY_BYTES: Final = 64 << 10
"""A shorter body is decoded faster than it is compared and cut."""
_FIRST: Final = 4
"""The items before this one are always read: a provider may make them up, or find tools among them."""
_LAST: Final = 4
"""So many of the newest may differ next time, as cache marks move on."""
_MARKER: Final = b'{"harnesstrace":"the known messages"}'
_GAP: Final = re.compile(rb"[\s,]*")


class KnownStart(NamedTuple):
    """A body, and where its items lie."""

    body: bytes
    request: ModelRequest
    bounds: list[int]
    """Where the item `_FIRST` starts, and then where it and each later one ends."""


def read_after(
    known: KnownStart | None, path: str, body: bytes
) -> tuple[Provider, ModelRequest, KnownStart | None] | None:
    """Read a request as `recognise` does, and also return the `KnownStart` to pass in with the next one."""
    bounds = _shared_bounds(known, body) if known else []
    found = _read_the_rest(known, bounds, path, body) if known and bounds else None
    if found is None:
        found, bounds = recognise(path, body), []
    if found is None:
        return None
    provider, request = found
    return provider, request, _located(body, request, bounds) if len(body) > _MIN_BODY_BYTES else None


def _shared_bounds(known: KnownStart, body: bytes) -> list[int]:
    """Return the bounds of the items that lie in the bytes with which both bodies start."""
    old, done = memoryview(known.body), 0
    count = 0
    for at in range(max(1, len(known.bounds) - 1 - _LAST), len(known.bounds)):
        if not body.startswith(old[done : known.bounds[at]], done):
            break
        done, count = known.bounds[at], at + 1
    return known.bounds[:count]


def _read_the_rest(
    known: KnownStart, bounds: list[int], path: str, body: bytes
) -> tuple[Provider, ModelRequest] | None:
    found = recognise(path, b"".join((body[: bounds[0]], _MARKER, memoryview(body)[bounds[-1] :])))
    if found is None or found[1].items[_FIRST : _FIRST + 1] != [Raw(_MARKER)]:
        return None
    request = found[1]
    if known.request.asks_for_caching and not request.asks_for_caching:
        return None  # The mark may be in what was cut out.
    # Copies, or each item would keep alive the body that it was read from.
    new = [item.copy() for item in request.items[_FIRST + 1 :]]
    request.items[_FIRST:] = known.request.items[_FIRST : _FIRST + len(bounds) - 1] + new
    return found


def _located(body: bytes, request: ModelRequest, bounds: list[int]) -> KnownStart | None:
    """Find where each item lies in the body. `bounds` holds the positions that are known already."""
    if len(request.items) <= _FIRST:
        return None
    bounds = bounds or [body.find(request.items[_FIRST])]
    for item in request.items[_FIRST + len(bounds) - 1 :]:
        start = gap.end() if (gap := _GAP.match(body, bounds[-1])) else 0
        if bounds[0] < 0 or not body.startswith(item, start):
            return None
        bounds.append(start + len(item))
    return KnownStart(body, request, bounds)
