"""What a program printed, and the span that holds it together with the program's exit status."""

import os
import shutil
import sys
from typing import Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.spans import backlog
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Kind
from harnesstrace.wire.shell_output import without_escapes

MOST_KEPT: Final = 200_000
"""Characters of each stream. That is more than a model's longest answer, which a terminal interface draws last."""
_FRAME: Final = " │┃║|"


class Tail:
    """The end of what was written to one stream."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        """Of all that was written."""
        self._next_trim = MOST_KEPT

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self._size += len(text)
        if self._size > self._next_trim:
            self._next_trim, count = self._size + MOST_KEPT, len(self._pieces)
            self._pieces[:count] = ["".join(self._pieces[:count])[-MOST_KEPT:]]  # Another thread may be adding.

    @property
    def is_whole(self) -> bool:
        return self._size <= MOST_KEPT

    def __bool__(self) -> bool:
        return self._size > 0

    def text(self) -> str:
        """Return the text in a form in which redaction finds secrets: without colours, folds or a first half line."""
        text = without_escapes("".join(self._pieces)[-MOST_KEPT:])
        return _unfolded(text if self.is_whole else text.partition("\n")[2]).strip()


def _unfolded(text: str) -> str:
    """Join each word that was folded because it is longer than a line of the terminal."""
    width, lines, is_folded = shutil.get_terminal_size().columns, [], False
    for line in text.split("\n"):
        inside = line.strip(_FRAME)
        start = line.lstrip(_FRAME) if is_folded else f"\n{line}"
        is_folded = len(line) == width and " " not in inside and 2 * len(inside) > width and inside[-1].isascii()
        lines.append(start.rstrip(_FRAME) if is_folded else start)
    return "".join(lines)


class Printed:
    """What a program has printed since a step began."""

    def __init__(self, step: Span) -> None:
        self.step = step
        *_, self.root = step.lineage()
        self.stdout, self.stderr = Tail(), Tail()

    def record(self, *, exit_code: int | None = None, is_only_run: bool = False, is_whole: bool = True) -> None:
        """Write the span to the journal alone, since a log may hold anything. It has no number, so none is missed."""
        span = Span(Kind.OUTPUT, "", self.root.run, self.root)
        span.name = Kind.OUTPUT.value
        span.start_time, span.end_time = self.step.start_time, span.start_time
        span.set(semconv.EXIT_CODE, exit_code).set(semconv.OUTPUT_ONLY_RUN, is_only_run)
        is_whole &= self.stdout.is_whole and self.stderr.is_whole
        span.set(semconv.OUTPUT_WHOLE, is_whole and is_only_run and not self._wrote_a_file())
        span.hold(semconv.OUTPUT_STDOUT, self.stdout.text()).hold(semconv.OUTPUT_STDERR, self.stderr.text())
        if session.active is span.run.session and (journal := session.active.journal):
            backlog.write(span.run, lambda: journal.write(span, finished=True))

    @own_io
    def _wrote_a_file(self) -> bool:
        """Tell whether the working folder, or a path on the command line, changed. The answer may have gone there."""
        ours = [_status(each) for each in (1, 2, self.root.run.session.settings.dir, "__pycache__")]
        try:
            paths = [*sys.argv[1:], *os.listdir()]
        except OSError:
            return False
        changed = [status for path in paths if (status := _status(path)) and status.st_mtime_ns >= self.step.start_time]
        return any(not any(own and os.path.samestat(status, own) for own in ours) for status in changed)


def _status(file: str | int) -> os.stat_result | None:
    try:
        return os.stat(file)
    except (OSError, ValueError):
        return None
