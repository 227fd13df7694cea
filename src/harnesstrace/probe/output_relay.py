"""Sees what a program in another process prints, where that can be done without giving it another kind of stream."""

import codecs
import contextlib
import os
import select
import stat
import subprocess
import threading
from typing import Final

from harnesstrace.capture.environment.printed import MOST_KEPT, Printed, Tail

_CHUNK: Final = 1 << 20
"""Bytes. No pipe holds more."""
_MOST_BYTES: Final = 4 * MOST_KEPT + 4
"""They hold more characters than are kept."""


class _Relay:
    """Stands between a program and a pipe, as another pipe."""

    def __init__(self, target: int, tail: Tail) -> None:
        self._target, self._tail = target, tail
        self._source, self.descriptor = os.pipe()
        self._stopped, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._copy, name="harnesstrace-relay", daemon=True)
        self._thread.start()

    def _copy(self) -> None:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        # If the reader has gone, so does our end, and the program finds its pipe broken as it would have.
        with open(self._source, "rb", buffering=0) as source, contextlib.suppress(OSError):
            while self._stopped not in select.select([self._source, self._stopped], [], [])[0]:
                if not (data := source.read(_CHUNK)):
                    return
                self._pass_on(data, decode(data))
            for _ in range(2):  # One read for the rest, and one for the end.
                if select.select([source], [], [], 0)[0]:
                    if not (data := source.read(_CHUNK)):
                        return
                    self._pass_on(data, decode(data))
            # A process that the program left behind still has the pipe, and must be able to write after we exit.
            subprocess.Popen(["cat"], stdin=source, stdout=self._target, stderr=subprocess.DEVNULL)

    def _pass_on(self, data: bytes, text: str) -> None:
        self._tail.add(text)
        while data:
            select.select([], [self._target], [])
            data = data[os.write(self._target, data) :]

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self._stop)
        self._thread.join()
        os.close(self._stopped)


class Streams:
    """A program's stdout and stderr. A pipe is relayed, a file is read back, and a terminal is left alone."""

    def __init__(self, printed: Printed) -> None:
        self._relays: dict[int, _Relay] = {}
        self._files: list[tuple[int, int, Tail]] = []
        self._is_shared = os.path.sameopenfile(1, 2)
        self.are_seen = True
        for number, tail in ((1, printed.stdout), (2, printed.stderr))[: 1 if self._is_shared else 2]:
            status = os.fstat(number)
            if os.name == "posix" and stat.S_ISFIFO(status.st_mode):
                self._relays[number] = _Relay(number, tail)
            elif stat.S_ISREG(status.st_mode):
                self._files.append((number, status.st_size, tail))
            else:
                self.are_seen = False

    def descriptor(self, number: int) -> int | None:
        """Return what the program is to have in the place of our descriptor, or None for the same."""
        relay = self._relays.get(1 if self._is_shared else number)
        return relay.descriptor if relay else None

    def close(self) -> None:
        """Collect the rest, once the program has exited."""
        for relay in self._relays.values():
            relay.close()
        for number, start, tail in self._files:
            try:
                with open(f"/dev/fd/{number}", "rb") as file:
                    begin = max(start, os.fstat(number).st_size - _MOST_BYTES)
                    tail.add(os.pread(file.fileno(), _MOST_BYTES, begin).decode(errors="replace"))
            except OSError:  # Only Linux opens it anew for reading.
                self.are_seen = False
