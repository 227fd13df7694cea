"""The HTTP requests by which a tool may have changed something, so that a second run of it can be told."""

import re
from collections.abc import Callable, Container
from typing import Final

from harnesstrace import semconv
from harnesstrace.capture.spans import tracer
from harnesstrace.semconv import Kind

_WORD: Final = re.compile(r"[A-Za-z_.-]{2,24}")
"""Only so much of a path is kept, since the rest may be a key."""
_MOST: Final = 20
listeners: list[Callable[[str | None, str], object]] = []
"""Each is told the host and the path's last word of every POST that is not to a model."""


def last_word(path: str) -> str:
    return next((each for each in reversed(path.split("/")) if _WORD.fullmatch(each)), "")


def note_post(method: str, host: str | None, path: str, headers: Container[str]) -> None:
    """Call it for each request that is not to a model."""
    for listener in listeners if method == "POST" else ():
        listener(host, last_word(path))
    if method not in ("POST", "PATCH") or (tool := tracer.enclosing(Kind.EXECUTION)) is None or tool.ended:
        return
    lines = tool.notes.setdefault("posts", [])
    if "Idempotency-Key" not in headers and len(lines) < _MOST:
        lines.append(f"{method} {host} {last_word(path)}")
        tool.hold(semconv.POSTS, "\n".join(lines))
