"""Writes a position in a run as W3C trace context, and reads it back.

`traceparent` has no room for a run's id, and the application's own tracer may rewrite it. So the position is an entry
of its own in `tracestate`, which other tracers pass on. Labels travel in `baggage`.
"""

import re
from collections.abc import Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import quote, unquote

from harnesstrace.semconv import Kind

_KINDS: Final = "|".join(Kind)
_ENTRY: Final = "harnesstrace="
_POSITION: Final = re.compile(rf"{_ENTRY}([0-9a-f]{{32}})-([0-9a-f]{{16}})-([0-9a-f]{{16}})-({_KINDS})-([0-9]{{1,3}})")
_LABEL: Final = "harnesstrace."
_MOST_STATES: Final = 32
_MOST_BAGGAGE_MEMBERS: Final = 64
_MOST_BAGGAGE_BYTES: Final = 8192
"""These three are the limits of the W3C standards."""


class Carrier(NamedTuple):
    trace_id: str
    span_id: str
    run_id: str
    kind: Kind
    """That of the call that the span lies in, or else its own."""
    hops: int
    labels: Mapping[str, str] = {}


def write(carrier: Carrier, headers: Mapping[Any, Any]) -> dict[str, str]:
    """Return the headers to set. They keep what another tracer has put into `headers`."""
    present = _trace_headers(headers)
    entry = _ENTRY + "-".join(map(str, carrier[:-1]))
    states = [each for each in _members(present, "tracestate") if not each.startswith(_ENTRY)]
    written = {"tracestate": ",".join([entry, *states][:_MOST_STATES])}
    if "traceparent" not in present:
        written["traceparent"] = f"00-{carrier.trace_id}-{carrier.span_id}-01"
    if carrier.labels:
        written["baggage"] = _baggage(_members(present, "baggage"), carrier.labels)
    spelling = {name.lower(): name for name in headers if isinstance(name, str)}
    return {spelling.get(name, name): value for name, value in written.items()}


def _baggage(present: list[str], labels: Mapping[str, str]) -> str:
    members = [each for each in present if not each.startswith(_LABEL)]
    for name, value in labels.items():
        more = [*members, f"{_LABEL}{quote(name, safe='')}={quote(value, safe='')}"]
        if len(more) <= _MOST_BAGGAGE_MEMBERS and len(",".join(more)) <= _MOST_BAGGAGE_BYTES:
            members = more
    return ",".join(members)


def read(headers: Mapping[Any, Any]) -> Carrier | None:
    present = _trace_headers(headers)
    found = next(filter(None, map(_POSITION.fullmatch, _members(present, "tracestate"))), None)
    if found is None:
        return None
    ours = [each.removeprefix(_LABEL) for each in _members(present, "baggage") if each.startswith(_LABEL)]
    pairs = (each.partition(";")[0].partition("=") for each in ours[:_MOST_BAGGAGE_MEMBERS])
    labels = {unquote(name.strip()): unquote(value.strip()) for name, _, value in pairs}
    return Carrier(found[1], found[2], found[3], Kind(found[4]), int(found[5]), labels)


def _trace_headers(headers: Mapping[Any, Any]) -> dict[str, str]:
    """Pick out the three headers, in any case, and as text or bytes."""
    found = {}
    for name, value in headers.items():
        if (lower := _text(name).lower()) in ("traceparent", "tracestate", "baggage"):
            found[lower] = _text(value)
    return found


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value if isinstance(value, str) else ""


def _members(present: dict[str, str], name: str) -> list[str]:
    return list(filter(None, map(str.strip, present.get(name, "").split(","))))
