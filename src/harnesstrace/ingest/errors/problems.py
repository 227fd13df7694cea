"""What can be wrong with a dump, and the limits on what is read."""

from collections.abc import Callable
from enum import StrEnum
from typing import Final, TypeAlias

from msgspec import Struct

MIB: Final = 1 << 20
MAX_RECORD: Final = 256 * MIB
"""The largest line, protobuf message, JSON document or element of a top-level array."""
MAX_VALUES: Final = 16_000_000
"""The most commas and opening brackets in one record. Each stands for a value, which takes up to 100 bytes."""
MAX_NESTING: Final = 200
"""The deepest nesting of a record. Everything downstream may recurse that far."""
MAX_EXPANSION: Final = 500
"""Past `MAX_RECORD`, a compressed file may give at most this many bytes for each one read."""
NO_RECORD: Final = "not valid JSON (no record starts here)"
"""Said of printed text between records."""
_MOST_FAILURES: Final = 20_000
_FAILURES_PER_SUCCESS: Final = 50
"""A program may print that many lines of its own for each span."""


class ProblemKind(StrEnum):
    BROKEN = "broken"
    """A record could not be read. The rest of the file was."""
    CUT = "cut"
    """The file ends in the middle of a record, as it does while it is being written."""
    UNREAD = "unread"
    """A transcript holds records of kinds that its reader does not know."""
    FOREIGN = "foreign"
    """The file is no dump."""
    EMPTY = "empty"
    """The file holds nothing, or no span."""
    LIMIT = "limit"
    """A record or the file is past a stated limit."""
    VERSION = "version"
    """A later version of harnesstrace wrote the file."""
    UNREADABLE = "unreadable"
    """The system or the decompressor refused."""


class Problem(Struct, frozen=True):
    """Something that was skipped. The message never quotes the file, which may hold secrets."""

    file: str
    line: int | None
    message: str
    kind: ProblemKind

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f':{self.line}'}: {self.message}"


OnProblem: TypeAlias = Callable[[Problem], None]
Report: TypeAlias = Callable[[int | None, str, ProblemKind], None]
"""`OnProblem`, for one file: a line, a message and a kind."""


class DumpError(Exception):
    """There is nothing to score. The message is one line that names the cause."""


class Refusal(Exception):
    """The rest of one file cannot be read."""

    def __init__(self, message: str, kind: ProblemKind, line: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.line = line


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested deeper than the limit of {MAX_NESTING} levels")


class Unread(ValueError):
    """Records that a reader passed over. The message is the whole notice."""


def as_value_error(error: Exception) -> ValueError:
    """Return a decoder's error as the type that readers yield in the place of a malformed span."""
    return error if isinstance(error, ValueError) else ValueError(str(error))


def is_hopeless(failures: int, successes: int) -> bool:
    """So little of a file can be read that going on would only cost time."""
    return failures > _MOST_FAILURES + _FAILURES_PER_SUCCESS * successes


def hopeless(line: int | None) -> Refusal:
    message = f"over {_MOST_FAILURES:,} records could not be read, and hardly any could, so the rest was skipped"
    return Refusal(message, ProblemKind.LIMIT, line)


def too_many_values(line: int | None = None) -> Refusal:
    message = f"a record holds more than the limit of {MAX_VALUES:,} values; export it as JSON lines, or in parts"
    return Refusal(message, ProblemKind.LIMIT, line)


def too_much_repeated() -> Refusal:
    message = f"what a run's records refer to expands past the limit of {MAX_RECORD // MIB} MiB"
    return Refusal(message, ProblemKind.LIMIT)


def too_large(line: int | None = None) -> Refusal:
    message = f"a record is larger than the limit of {MAX_RECORD // MIB} MiB; export it as JSON lines"
    return Refusal(message, ProblemKind.LIMIT, line)
