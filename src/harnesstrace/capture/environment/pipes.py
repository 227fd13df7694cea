"""Observes what the application reads from a child process, and writes to it. It never reads or writes itself.

A file object is observed at its lowest layer, the `FileIO`, through attributes of that one instance. So every layer
above keeps its type. `os.read`, `os.write` and `os.close` are wrapped only while some pipe is observed.
"""

import contextlib
import errno
import functools
import io
import os
import sys
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture.errors import attempt
from harnesstrace.wire.shell_output import as_displayed

STREAMS: Final = {"stdout": semconv.STDOUT, "stderr": semconv.STDERR}
KEPT_BYTES: Final = 512 << 10
"""So much is kept of each end of an output. That is more than most models' windows hold. The rest is only counted."""


class Output:
    """The start and the end of what was read."""

    def __init__(self) -> None:
        self.size = 0
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = max(0, KEPT_BYTES - len(self._head))
        self._head += data[:room]
        if len(data) > room:
            self._tail += data[room:]
            del self._tail[:-KEPT_BYTES]

    def kept(self) -> tuple[bytes, int]:
        """Return the bytes, and the size of the gap in their middle. That cuts through no line: see `whole_lines`."""
        size, head, tail = self.size, bytes(self._head), bytes(self._tail)
        skipped = 0
        if size > 2 * KEPT_BYTES:
            head, tail = head[: head.rfind(b"\n") + 1], tail.partition(b"\n")[2]
            skipped = size - len(head) - len(tail)
        return head + tail, skipped


def whole_lines(text: str) -> str:
    """Drop the unfinished last line of a partial output, since half a secret would not be recognised."""
    return text[: text.rfind("\n") + 1]


class Pipe:
    """The application's end of a pipe or a terminal that leads to a child."""

    def __init__(self, fd: int, file: Any = None) -> None:
        self.fd, self.output = fd, Output()
        self.encoding: str = getattr(file, "encoding", "utf-8")
        self.is_terminal = os.isatty(fd)
        self.at_end = False
        """A read has met the end of the output."""
        self.has_writer = True
        """The child is not known to have exited."""
        self.on_write: Callable[[bytes], object] | None = None
        self._identity = identity(fd)
        binary = getattr(file, "buffer", file)
        raw = getattr(binary, "raw", binary)
        self._raw = raw if type(raw) is io.FileIO else None
        for name, observe in _OF_A_FILE.items() if self._raw is not None else ():
            setattr(self._raw, name, _wrapped(getattr(self._raw, name), functools.partial(observe, self)))
        _table.add(self)

    def release(self) -> None:
        """Stop observing, and note first whether the child has left anything unread."""
        if _table.remove(self) and not self.has_writer and self.output.size and self.is_same_file():
            self.at_end = self.at_end or _is_drained(self.fd)
        raw, self._raw, self.on_write = self._raw, None, None
        for name in _OF_A_FILE if raw is not None else ():
            vars(raw).pop(name, None)

    def text(self) -> tuple[str, int]:
        """Return what was read, and how many bytes of its middle were not kept."""
        data, skipped = self.output.kept()
        text = data.decode(self.encoding, "replace")
        return as_displayed(text) if self.is_terminal else text, skipped

    def is_same_file(self) -> bool:
        """Say whether the number still stands for this pipe. It may have been closed in a way that we do not see."""
        return identity(self.fd) == self._identity

    def got(self, data: bytes | None, size: object = -1) -> None:
        """Note the result of a read that asked for `size` bytes."""
        if data:
            self.output.add(data)
        elif data is not None and size != 0:
            self.at_end = True

    def sends(self, data: Any) -> None:
        """Note a write. This comes before the write itself, since another thread may read the answer at once."""
        if self.on_write is not None and isinstance(data, bytes | bytearray | memoryview):
            attempt(self.on_write, bytes(data))

    def _read(self, read: Callable[..., Any], *args: Any) -> Any:
        data = read(*args)
        self.got(data, *args)
        if data and (not args or args[0] in (None, -1)) and os.name == "posix":
            with contextlib.suppress(OSError):  # Another thread may have closed it.
                self.at_end = os.get_blocking(self.fd)
        return data

    def _read_into(self, read: Callable[..., Any], *args: Any) -> Any:
        count = read(*args)
        if count is not None:
            with memoryview(args[0]) as view:
                self.got(view.cast("B")[:count].tobytes() if count else b"", view.nbytes)
        return count

    def _write(self, write: Callable[..., Any], *args: Any) -> Any:
        self.sends(args[0] if args else None)
        return write(*args)

    def _close(self, close: Callable[..., Any], *args: Any) -> Any:
        attempt(self.release)
        return close(*args)


_OF_A_FILE: Final[dict[str, Callable[..., Any]]] = {
    "read": Pipe._read,
    "readall": Pipe._read,
    "readinto": Pipe._read_into,
    "write": Pipe._write,
    "close": Pipe._close,
}


def identity(fd: int) -> tuple[int, int] | None:
    """Return what tells the file behind a descriptor from a later one with its number, or None if it is closed."""
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_drained(fd: int) -> bool:
    if sys.platform != "win32":
        import fcntl
        import termios

        with contextlib.suppress(OSError):
            return not any(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))
    return False


def _wrapped(original: Callable[..., Any], observe: Callable[..., Any], pipes: dict[int, Pipe] | None = None) -> Any:
    """Wrap a built-in that takes only positional arguments. With `pipes`, its first one is a descriptor to look up."""

    @functools.wraps(original)
    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            if kwargs:
                return original(*args, **kwargs)
            if pipes is None:
                return observe(original, *args)
            if args and type(args[0]) is int and (pipe := pipes.get(args[0])):
                if pipe.is_same_file():
                    return observe(pipe, original, *args)
                attempt(pipe.release)
            return original(*args)
        except BaseException as error:
            entry = error.__traceback__
            while entry is not None and entry.tb_frame.f_globals is globals():
                entry = entry.tb_next
            BaseException.with_traceback(error, entry)
            raise

    return MethodType(call, original)  # Like a built-in, a method is not bound again as a class's attribute.


def _os_read(pipe: Pipe, read: Callable[..., bytes], *args: Any) -> bytes:
    try:
        data = read(*args)
    except OSError as error:
        if error.errno == errno.EIO:  # That is how a terminal ends on Linux.
            pipe.at_end = True
        raise
    pipe.got(data, args[1])
    return data


def _os_write(pipe: Pipe, write: Callable[..., int], *args: Any) -> int:
    pipe.sends(args[-1])
    return write(*args)


_OF_OS: Final[dict[str, Callable[..., Any]]] = {"read": _os_read, "write": _os_write, "close": Pipe._close}


class _Table:
    """The observed pipes, by their descriptors."""

    def __init__(self) -> None:
        self._pipes: dict[int, Pipe] = {}
        self._wrappers: dict[str, Any] = {}
        self._lock = threading.RLock()

    def add(self, pipe: Pipe) -> None:
        with self._lock:
            self.forget(pipe.fd)
            self._pipes[pipe.fd] = pipe
            if not self._wrappers:
                self._wrappers = {
                    name: _wrapped(getattr(os, name), observe, self._pipes) for name, observe in _OF_OS.items()
                }
                vars(os).update(self._wrappers)

    def remove(self, pipe: Pipe) -> bool:
        with self._lock:
            if self._pipes.get(pipe.fd) is not pipe:
                return False
            del self._pipes[pipe.fd]
            if not self._pipes:
                self._unwrap()
            return True

    def forget(self, fd: int) -> None:
        if (pipe := self._pipes.get(fd)) is not None:
            self.remove(pipe)
            pipe.release()

    def _unwrap(self) -> None:
        """Restore the functions. Under somebody else's later patch ours stay, with a table that stays empty."""
        wrappers, self._wrappers, self._pipes = self._wrappers, {}, {}
        for name, wrapper in wrappers.items():
            if getattr(os, name) is wrapper:
                setattr(os, name, wrapper.__self__)

    def forked(self) -> None:
        self._lock = threading.RLock()
        self._pipes.clear()
        self._unwrap()


_table: Final = _Table()
forget: Final = _table.forget
"""Stop observing a descriptor whose number has been given to another file."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_table.forked)
