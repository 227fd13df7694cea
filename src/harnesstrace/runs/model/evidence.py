"""How a finding points at what was recorded."""

from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from harnesstrace.wire.messages import Content

EXCERPT_SIZE = 600


class View(StrEnum):
    ASKED = "asked"
    RAN = "ran"
    RECORDED = "recorded"
    SHOWN = "shown"
    RETURNED = "returned"


class Citation(Struct, frozen=True):
    """One side of a disagreement. It holds the whole text, so that a report can redact before it shortens."""

    span_id: str
    view: View
    content: Content

    def cite(self) -> "Citation":
        return self


class Citable(Protocol):
    def cite(self) -> Citation: ...


def readable(content: Content) -> str:
    return content if isinstance(content, str) else f"({content.size:,} characters, not recorded)"
