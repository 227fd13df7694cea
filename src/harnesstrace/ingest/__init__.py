"""Files -> spans: every container and transcript, told from its content."""

import os
import sys
from collections.abc import Iterable, Iterator

from harnesstrace.ingest.deduplicate import distinct
from harnesstrace.ingest.errors.problems import DumpError, OnProblem, Problem, ProblemKind
from harnesstrace.ingest.io.paths import STDIN, find_files
from harnesstrace.ingest.io.reader import read_range, read_stream, splittable
from harnesstrace.ingest.stored_span import Event, StoredSpan

__all__ = [
    "DumpError",
    "Event",
    "Problem",
    "ProblemKind",
    "StoredSpan",
    "distinct",
    "find_files",
    "nothing_readable",
    "read_file",
    "read_range",
    "read_spans",
    "read_stream",
    "splittable",
]


def read_spans(paths: Iterable[str | os.PathLike[str]], on_problem: OnProblem | None = None) -> Iterator[StoredSpan]:
    """Yield every span in these files, folders and globs. Pass each trace's through `distinct`.

    What is skipped goes to `on_problem`. If there is no span at all, `DumpError` names the cause instead.
    """
    held: list[Problem] = []
    found = False

    def report(problem: Problem) -> None:
        if not found:
            held.append(problem)
        elif on_problem:
            on_problem(problem)

    files = find_files(paths)
    for file in files:
        for span in read_file(file, report):
            if not found and not span.log:
                found = True
                for problem in held:
                    report(problem)
            yield span
    if not found:
        raise nothing_readable(files, held)


def read_file(path: str, on_problem: OnProblem) -> Iterator[StoredSpan]:
    """Read the spans of one file that `find_files` gave."""
    if path == STDIN:
        yield from read_stream(sys.stdin.buffer, "<stdin>", on_problem)
        return
    try:
        stream = open(path, "rb")  # noqa: SIM115 - only the opening is guarded here
    except OSError as error:
        on_problem(Problem(path, None, error.strerror or str(error), ProblemKind.UNREADABLE))
        return
    with stream:
        yield from read_stream(stream, path, on_problem)


def nothing_readable(files: list[str], problems: list[Problem]) -> DumpError:
    """Make the error for files that gave no span, with the most telling of their problems."""
    vague = (ProblemKind.FOREIGN, ProblemKind.EMPTY)
    cause = min(problems, key=lambda problem: problem.kind in vague, default=None)
    reason = str(cause) if cause else f"{files[0]}: holds log records, but not the spans that they belong to"
    return DumpError(reason if len(files) == 1 else f"no spans in any of {len(files)} files; {reason}")
