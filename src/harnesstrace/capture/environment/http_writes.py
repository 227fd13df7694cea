"""The HTTP requests by which a tool may have changed something, so that a second run of it can be told."""

import re
from collections.abc import Container
from typing import Final

from harnesstrace import semconv
from harnesstrace.capture.spans import tracer
from harnesstrace.semconv import Kind

_WORD: Final = re.compile(r"[A-Za-z_.-]{2,24}")
"""Only so much of a path is kept, since the rest may be a key."""
_MOST: Final = 20


def note_post(method: str, host: str | None, path: str, headers: Container[str]) -> None:
    """Call it for each request that is not to a model."""
    if method not in ("POST", "PATCH") or (tool := tracer.enclosing(Kind.EXECUTION)) is None or tool.ended:
        return
    lines = tool.notes.setdefault("posts", [])
    if "Idempotency-Key" not in headers and len(lines) < _MOST:
        word = next((each for each in reversed(path.split("/")) if _WORD.fullmatch(each)), "")
        lines.append(f"{method} {host} {word}")
        tool.hold(semconv.POSTS, "\n".join(lines))
