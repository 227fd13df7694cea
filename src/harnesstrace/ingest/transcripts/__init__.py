"""Transcripts -> the spans that a recording of the same session would have, as far as they are known."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harnesstrace.ingest.problems import ProblemKind, Report
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.transcripts import atif, claude_code, codex, message_lists, pi
from harnesstrace.ingest.transcripts.writer import Lines

_SESSIONS = (claude_code, codex, pi, message_lists)


def session_reader(record: Any) -> Callable[[Lines], Iterator[StoredSpan]] | None:
    """The reader of the whole file, if this record shows it to be one session."""
    if not isinstance(record, dict):
        return None
    return next((module.read_session for module in _SESSIONS if module.opens(record)), None)


def run_in(record: Any) -> Iterator[StoredSpan] | None:
    """The spans of a record that holds a whole run."""
    return atif.read(record) if atif.recognises(record) else message_lists.run_in(record)


def objects(records: Iterable[tuple[int | None, Any]], report: Report) -> Lines:
    for line, record in records:
        if isinstance(record, dict):
            yield line, record
        else:
            report(line, "a record that is no JSON object", ProblemKind.BROKEN)
