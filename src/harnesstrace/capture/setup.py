"""`instrument()` and `uninstrument()`."""

import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Final

import wrapt

from harnesstrace.capture import child_processes, propagation, session, starting
from harnesstrace.capture.guard import guarded, warn_once
from harnesstrace.capture.patching import Instrumentation
from harnesstrace.settings import recorder
from harnesstrace.settings.settings_file import SettingsError, journal_directory

GROUP: Final = "harnesstrace.instrumentations"

_lock = threading.RLock()
installed: list[Instrumentation] = []
_awaited: set[tuple[str, str]] = set()


def instrument(
    *,
    dir: str | os.PathLike[str] | None = None,
    journal: bool | None = None,
    content: bool | None = None,
    full_history: bool | None = None,
    redact: Iterable[str] | None = None,
    workspace: str | os.PathLike[str] | None = None,
    journal_max_mb: float | None = None,
) -> None:
    """Start recording, before or after the agent's imports. A second call changes nothing.

    Args:
        dir: the journal's folder.
        journal: False writes no journal.
        content: True sends redacted text to backends too; False keeps it out of the journal too.
        full_history: True puts every message on every model span, and not only the new ones.
        redact: regular expressions for secrets of your own.
        workspace: the folder whose changes by tools are recorded.
        journal_max_mb: the size past which the oldest journal files are removed.
    """
    patterns = [redact] if isinstance(redact, str) else redact
    _start(
        {
            "dir": dir and os.fspath(dir),
            "journal": journal,
            "content": content,
            "full_history": full_history,
            "redact": None if patterns is None else [getattr(pattern, "pattern", pattern) for pattern in patterns],
            "workspace": workspace and os.fspath(workspace),
            "journal_max_mb": journal_max_mb,
        }
    )


@guarded
def _start(arguments: dict[str, Any]) -> None:
    with _lock:
        if (running := session.active) is not None:
            # The program's own settings may be what keeps a secret out.
            if not running.automatic or running.interceptor or all(value is None for value in arguments.values()):
                return
            running.close()
        session.active = session.Session(_settings(arguments))
        if running is not None:
            return
        propagation.adopt_parent()
    install(child_processes.instrumentation)
    install(propagation.instrumentation)
    for library, target in _entry_points():
        if library in sys.modules:
            _load(target)
        elif (library, target) not in _awaited:
            _awaited.add((library, target))
            wrapt.register_post_import_hook(functools.partial(_load, target), library)


def _settings(arguments: dict[str, Any]) -> recorder.RecordingSettings:
    given = {key: value for key, value in arguments.items() if value is not None}
    try:
        return recorder.load(given)
    except SettingsError as error:
        # The broken setting may be the one that keeps a secret out, so no content is the safe way on.
        warn_once("settings", f"{error}; recording without content")
        folder = os.path.abspath(given.get("dir") or journal_directory(None, {}))
        return recorder.RecordingSettings(dir=folder, content=False)


@functools.cache
def _entry_points() -> list[tuple[str, str]]:
    from importlib.metadata import entry_points

    return [(point.name, point.value) for point in entry_points(group=GROUP)]


@guarded
def _load(target: str, _library: object = None) -> None:
    if session.active is not None:
        module, _, name = target.partition(":")
        install(getattr(importlib.import_module(module), name))


def install(instrumentation: Instrumentation) -> None:
    if instrumentation not in installed:
        installed.append(instrumentation)
        instrumentation.instrument()


@guarded
def uninstrument() -> None:
    """Stop recording, restore every patched function, and flush."""
    with _lock:
        if session.active is not None and session.active.interceptor is not None:
            return  # The real tools would be back.
        state, session.active = session.active, None
        while installed:
            installed.pop().uninstrument()
    if state is not None:
        state.close()


@contextlib.contextmanager
def session_alone(probe_journal: str | None = None) -> Iterator[None]:
    """Record by hand, with nothing patched. A probe's spans go to its own journal and nowhere else."""
    state = session.active = session.Session(
        recorder.RecordingSettings(dir=probe_journal) if probe_journal else _settings({})
    )
    state.exporting = probe_journal is None
    try:
        yield
    finally:
        session.active = None
        state.close()


@contextlib.contextmanager
def session_apart() -> Iterator[session.Session]:
    """Record to listeners alone, outside any run, and leave a recording that is under way as it was."""
    running, watched = session.active, set(starting.watched_tools)
    state = session.active = session.Session(recorder.RecordingSettings(journal=False))
    state.exporting = False
    starting.watched_tools.clear()
    ours = child_processes.instrumentation not in installed
    install(child_processes.instrumentation)
    try:
        yield state
    finally:
        if ours:
            installed.remove(child_processes.instrumentation)
            child_processes.instrumentation.uninstrument()
        starting.watched_tools.clear()
        starting.watched_tools.update(watched)
        session.active = running
        state.close()


def instrument_from_outside() -> None:
    if session.active is None:
        instrument()
        if session.active is not None:
            session.active.automatic = True


class Instrumentor:
    """What `opentelemetry-instrument` loads."""

    def instrument(self, **_options: object) -> None:
        instrument_from_outside()

    def uninstrument(self, **_options: object) -> None:
        uninstrument()
