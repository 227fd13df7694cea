"""Works out whose each run of a journal is, and which runs a request to forget therefore covers."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Final

import msgspec

from harnesstrace import semconv
from harnesstrace.analysis.forget.journal_lines import BUFFER, attribute_pattern, run_id_on
from harnesstrace.ingest.io.trace_lines import start_on
from harnesstrace.redaction.pseudonyms import stored_forms

_USER_NAMES: Final = (f"{semconv.LABEL_PREFIX}user", semconv.USER_ID)
_CONVERSATION_NAMES: Final = (
    f"{semconv.LABEL_PREFIX}conversation",
    f"{semconv.LABEL_PREFIX}session",
    semconv.CONVERSATION_ID,
)
_TRACE_ID: Final = re.compile(rb'"traceId":\s*"(\w+)"')
_LOSS: Final = attribute_pattern(semconv.LOSS_REASON)
_LABEL: Final = attribute_pattern(*_USER_NAMES, *_CONVERSATION_NAMES)


@dataclass(eq=False, slots=True)
class OwnedRun:
    id: str
    trace_id: bytes
    start: int
    is_loss_record: bool
    """It has an id as a run does, and is erased as one, but is not counted."""
    users: set[str] = field(default_factory=set)
    conversations: set[str] = field(default_factory=set)
    thread: tuple[int, str] | None = None
    """The name of its conversation that the analysis goes by, after its place in `_CONVERSATION_NAMES`."""
    previous: "OwnedRun | None" = None
    """The turn before it."""


def scan_runs(files: Iterable[str]) -> list[OwnedRun]:
    """Read each run's start and labels, without decoding its spans. The run that was last written to comes last."""
    runs: dict[str, OwnedRun] = {}
    for path in sorted(files, key=_modified):
        with contextlib.suppress(FileNotFoundError), open(path, "rb", BUFFER) as file:
            for line in file:
                if run_id := run_id_on(line):
                    start = start_on(line)
                    run = runs.pop(run_id) if run_id in runs else _new_run(run_id, start, line)
                    runs[run_id] = run
                    run.start = min(run.start, start)
                    _note_labels(run, line)
    return list(runs.values())


def _new_run(run_id: str, start: int, line: bytes) -> OwnedRun:
    trace = _TRACE_ID.search(line)
    return OwnedRun(run_id, trace[1] if trace else b"", start, bool(_LOSS.search(line)))


def _modified(path: str) -> float:
    with contextlib.suppress(FileNotFoundError):
        return os.path.getmtime(path)
    return 0


def _note_labels(run: OwnedRun, line: bytes) -> None:
    for key, encoded in _LABEL.findall(line):
        try:
            name, value = key.decode(), msgspec.json.decode(encoded)
        except ValueError:  # The line is damaged.
            continue
        if value and name in _USER_NAMES:
            run.users.add(value)
        elif value:
            run.conversations.add(value)
            thread = _CONVERSATION_NAMES.index(name), value
            run.thread = min(run.thread or thread, thread)


def select_runs(
    runs: list[OwnedRun],
    journal: Path,
    users: Sequence[str],
    conversations: Sequence[str],
    before: int | None,
    find_continuations: Callable[[], dict[str, str | None]],
) -> list[OwnedRun]:
    """Return the runs that meet all the conditions that are given. Unlabelled turns get their conversation's labels.

    `find_continuations` tells which run each run goes on from, judging by their messages. That takes an analysis, so it
    is called only if the labels leave the question open.
    """
    wanted_users, wanted_conversations = (
        {form for value in values for form in stored_forms(value, str(journal))} for values in (users, conversations)
    )

    def is_named(run: OwnedRun) -> bool:
        return bool(run.users & wanted_users or run.conversations & wanted_conversations)

    if any(map(is_named, runs)):
        is_open = any(not run.conversations and (conversations or not run.users) for run in runs)
        turns = sorted(runs, key=lambda run: run.start)
        _link_turns(turns, find_continuations() if is_open else {})
        for labels_of in (attrgetter("users"), attrgetter("conversations")):
            _spread_along_turns(turns, labels_of)
            _spread_within_traces(turns, labels_of)
    return [
        run
        for run in runs
        if (not users or run.users & wanted_users)
        and (not conversations or run.conversations & wanted_conversations)
        and (before is None or run.start < before)
    ]


def shared_with_others(runs: list[OwnedRun], chosen: list[OwnedRun]) -> Iterator[str]:
    """Describe where the runs of a user cannot be parted from those of other users."""
    erased = set(chosen)
    if shared := sum(len(run.users) > 1 for run in chosen):
        yield f"runs that name another user too, and are erased whole: {shared:,}"
    if later := sum(run.previous in erased for run in runs if run not in erased):
        yield f"turns of other users that follow an erased turn and may quote it: {later:,}; --conversation erases them"


def _link_turns(turns: list[OwnedRun], continuations: dict[str, str | None]) -> None:
    by_id = {run.id: run for run in turns}
    latest: dict[str, OwnedRun] = {}
    for run in turns:
        run.previous = by_id.get(continuations.get(run.id) or "")
        if run.thread:
            _, name = run.thread
            run.previous, latest[name] = latest.get(name, run.previous), run


def _spread_within_traces(turns: list[OwnedRun], labels_of: Callable[[OwnedRun], set[str]]) -> None:
    """Give a run with no label, such as that of a remote subagent, the label of its trace, if that has only one."""
    by_trace: dict[bytes, set[frozenset[str]]] = {}
    for run in filter(labels_of, turns):
        by_trace.setdefault(run.trace_id, set()).add(frozenset(labels_of(run)))
    for run in turns:
        if not labels_of(run) and len(found := by_trace.get(run.trace_id, set())) == 1:
            labels_of(run).update(*found)


def _spread_along_turns(turns: list[OwnedRun], labels_of: Callable[[OwnedRun], set[str]]) -> None:
    """Give a turn with no label that of the turn before it, or else that of the turn after it, as before a login."""
    for run in turns:
        if run.previous and not labels_of(run):
            labels_of(run).update(labels_of(run.previous))
    for run in reversed(turns):
        if run.previous and not labels_of(run.previous):
            labels_of(run.previous).update(labels_of(run))
