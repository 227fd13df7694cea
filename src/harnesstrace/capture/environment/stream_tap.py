"""Observes what is written to a standard stream, which stays the same object with the same buffering."""

import functools
import io
import os
import sys
from collections.abc import Callable
from typing import Any, Final

from harnesstrace.capture.errors import attempt

_SAMPLE: Final = 40


class StreamTap:
    """Puts a `write` on the stream and on its buffer. What goes straight to the descriptor is not seen."""

    def __init__(self, name: str, listener: Callable[[str, str], None]) -> None:
        self._name, self._listener = name, listener
        self._stream = getattr(sys, name)
        self._patched: list[tuple[Any, Callable[[Any], int]]] = []
        self._unflushed = b""
        """The end of the latest text. Bytes that end with it only pass that text down, and were heard already."""
        self._is_in_text_write = False
        if type(self._stream) is not io.TextIOWrapper or getattr(self._stream, "name", None) != f"<{name}>":
            self._stream = getattr(sys, f"__{name}__")  # The program's own object may lead to it.
        if type(self._stream) is io.TextIOWrapper and isinstance(self._stream.buffer, io.IOBase):
            self._patch(self._stream, self._on_text)
            self._patch(self._stream.buffer, self._on_bytes)

    def _patch(self, target: Any, observe: Callable[[Any], None]) -> None:
        write = target.write

        @functools.wraps(write)
        def observed(data: Any, /) -> int:
            attempt(observe, data)
            try:
                return write(data)  # type: ignore[no-any-return]
            except BaseException as error:
                BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
                raise
            finally:
                self._is_in_text_write &= target is not self._stream

        vars(target)["write"] = observed
        self._patched.append((target, observed))

    def _on_text(self, text: Any) -> None:
        if isinstance(text, str) and (plain := str.__str__(text)):
            self._unflushed = plain[-_SAMPLE:].replace("\n", os.linesep).encode(self._stream.encoding, "ignore")
            self._is_in_text_write = True
            self._listener(self._name, plain)

    def _on_bytes(self, data: Any) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            return
        if self._unflushed and bytes(data).endswith(self._unflushed):
            self._unflushed = b""
        elif not self._is_in_text_write:
            self._listener(self._name, str(bytes(data), self._stream.encoding, "replace"))

    def sees_all(self) -> bool:
        """Tell whether `print` still writes to the stream that is observed."""
        return bool(self._patched) and getattr(sys, self._name) is self._stream

    def remove(self) -> None:
        for target, observed in self._patched:
            if vars(target).get("write") is observed:
                del vars(target)["write"]
