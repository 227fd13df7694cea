"""What has gone wrong in one file, told once and only when it is worth telling."""

from typing import Any, Final

from harnesstrace.ingest.errors.problems import (
    MAX_EXPANSION,
    MAX_RECORD,
    MIB,
    NO_RECORD,
    OnProblem,
    Problem,
    ProblemKind,
    Refusal,
    TooDeep,
    Unread,
    hopeless,
    is_hopeless,
)
from harnesstrace.ingest.errors.sniff import looks_like

_PATIENCE: Final = 10_000
"""After so many records or lines with no sign of a dump, the file is foreign."""
_MAX_PROBLEMS: Final = 100
"""Past so many in one file, problems are only counted."""


class ErrorCollector:
    """Holds problems back until the file shows itself to be a dump: a foreign file is one problem."""

    def __init__(self, name: str, on_problem: OnProblem) -> None:
        self.name = name
        self.blank = False
        self.json = False
        """Whether the file starts as JSON does, so that a syntax error is news."""
        self.recognised = False
        self.spans = 0
        self.failures = 0
        """Lines and records that are broken."""
        self.head = b""
        self._on_problem = on_problem
        self._held: list[Problem] = []
        self._count = 0
        self._unknown_records = 0
        self._first_unknown: Any = None
        self._refused = False
        self._stored = self._text = 0

    def count_stored(self, size: int) -> None:
        """Note bytes that were read from the file."""
        self._stored += size

    def count_text(self, size: int) -> None:
        """Note text that was put on spans, and refuse the file if that is out of all proportion to it."""
        self._text += size
        if self._text > MAX_RECORD and self._text > MAX_EXPANSION * self._stored:
            limit = f"the limit of {MAX_RECORD // MIB} MiB and {MAX_EXPANSION} times its size"
            raise Refusal(f"what its records refer to expands past {limit}", ProblemKind.LIMIT)

    def report(self, line: int | None, message: str, kind: ProblemKind) -> None:
        self._count += 1
        self.failures += kind in (ProblemKind.BROKEN, ProblemKind.LIMIT) and message != NO_RECORD
        if self._count <= _MAX_PROBLEMS:
            self._held.append(Problem(self.name, line, message, kind))
        self._release()
        if not self.recognised and self._count > _PATIENCE:
            raise Refusal(self._no_dump(), ProblemKind.FOREIGN)
        if is_hopeless(self._count, self.spans):
            raise hopeless(line)

    def unknown_record(self, line: int | None, record: Any) -> None:
        self._first_unknown = record if not self._unknown_records else self._first_unknown
        self._unknown_records += 1
        self.report(line, "a record that is not a span", ProblemKind.FOREIGN)

    def malformed(self, line: int | None, error: Exception) -> None:
        if isinstance(error, TooDeep):
            self.report(line, str(error), ProblemKind.LIMIT)
        elif isinstance(error, Unread):
            self.report(None, str(error), ProblemKind.UNREAD)
        else:
            self.report(line, f"a malformed record: {error}", ProblemKind.BROKEN)

    def forgive_unknown_records(self) -> None:
        """A transcript may open with bookkeeping that no reader could tell it by."""
        self._count -= self._unknown_records
        self._held = [problem for problem in self._held if problem.kind is not ProblemKind.FOREIGN]

    def refuse(self, refusal: Refusal) -> None:
        self._refused = True
        self._release()
        self._on_problem(Problem(self.name, refusal.line, str(refusal), refusal.kind))

    def close(self) -> None:
        self._release()
        if self.recognised and self._count > _MAX_PROBLEMS:
            self._tell(f"{self._count - _MAX_PROBLEMS} more records could not be read", ProblemKind.BROKEN)
        if self._refused or self.spans or (self.recognised and self._count):
            return
        if self.recognised:
            self._tell("holds no spans", ProblemKind.EMPTY)
        elif self.blank:
            self._tell("the file is empty", ProblemKind.EMPTY)
        elif self.json and self._held and not self._unknown_records:
            self._on_problem(self._held[0])
        else:
            self._tell(self._no_dump(), ProblemKind.FOREIGN)

    def _no_dump(self) -> str:
        return f"not a trace dump or transcript: it looks like {looks_like(self.head, self._first_unknown)}"

    def _tell(self, message: str, kind: ProblemKind) -> None:
        self._on_problem(Problem(self.name, None, message, kind))

    def _release(self) -> None:
        while self.recognised and self._held:
            self._on_problem(self._held.pop(0))
