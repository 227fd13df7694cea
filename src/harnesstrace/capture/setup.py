"""`instrument()` and `uninstrument()`."""

import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final

import wrapt

from harnesstrace.capture import session, signals
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.environment import child_processes, exit_status, program
from harnesstrace.capture.errors import guarded, warn_once
from harnesstrace.capture.launcher import CHECKUP_VARIABLE
from harnesstrace.capture.patch import propagation
from harnesstrace.capture.patch.instrumentation import Instrumentation, Remedy
from harnesstrace.capture.sinks.otlp_variables import is_wanted
from harnesstrace.capture.spans import live_span, tracer
from harnesstrace.settings import recorder
from harnesstrace.settings.settings_file import SettingsError
from harnesstrace.wire.jsontext import dumps

GROUP: Final = "harnesstrace.instrumentations"

_lock = threading.RLock()
installed: list[Instrumentation] = []
_found_in_environment: dict[str, str | None] = {}
_awaited: set[tuple[str, str]] = set()


def instrument(
    *,
    dir: str | os.PathLike[str] | None = None,
    journal: bool | None = None,
    content: bool | None = None,
    full_history: bool | None = None,
    find_tools: bool | None = None,
    tools: Mapping[str, str] | None = None,
    redact: Iterable[str] | None = None,
    workspace: str | os.PathLike[str] | None = None,
    journal_max_mb: float | None = None,
    journal_max_days: float | None = None,
) -> None:
    """Start recording, before or after the agent's imports. A second call can only make it stricter.

    Args:
        dir: the journal's folder.
        journal: False writes no journal.
        content: True sends redacted text to backends too; False keeps it out of the journal too.
        full_history: True puts every message on every model span, and not only the new ones.
        find_tools: False watches only the functions under `@tool` and those that a framework runs.
        tools: by a tool's name, its function as `module:function`, where that is not found by itself.
        redact: regular expressions for secrets of your own, and the sets "+email", "+phone" and "+card".
        workspace: the folder whose changes by tools are recorded.
        journal_max_mb: the size past which the oldest journal files are removed.
        journal_max_days: the age past which runs are removed from the journal.
    """
    patterns = [redact] if isinstance(redact, str) else redact
    _start(
        {
            "dir": dir and os.fspath(dir),
            "journal": journal,
            "content": content,
            "full_history": full_history,
            "find_tools": find_tools,
            "tools": tools and dict(tools),
            "redact": None if patterns is None else [getattr(pattern, "pattern", pattern) for pattern in patterns],
            "workspace": workspace and os.fspath(workspace),
            "journal_max_mb": journal_max_mb,
            "journal_max_days": journal_max_days,
        }
    )


@guarded
@own_io
def _start(arguments: dict[str, Any]) -> None:
    given = {key: value for key, value in arguments.items() if value is not None}
    with _lock:
        if (running := session.active) is not None:
            # A launcher only stands in until the program gives its own settings.
            if not running.automatic or running.interceptor or not given:
                _tighten(running, given)
                return
            running.close()
        session.active = session.Session(_settings(given))
        _hand_down(session.active.settings)
        if CHECKUP_VARIABLE in os.environ:
            from harnesstrace.capture import checkup

            checkup.follow(session.active, installed)
        if running is not None:
            return
        propagation.adopt_parent()
    if is_wanted("traces"):
        install(signals.instrumentation)
    _install_all()


def _install_all() -> None:
    install(child_processes.instrumentation)
    install(propagation.instrumentation)
    for library, target in _entry_points():
        if library in sys.modules:
            _load(target)
        elif (library, target) not in _awaited:
            _awaited.add((library, target))
            wrapt.register_post_import_hook(functools.partial(_load, target), library)


def _settings(given: dict[str, Any]) -> recorder.RecordingSettings:
    try:
        return recorder.load(given)
    except SettingsError as error:
        # The broken setting may be the one that keeps a secret out, so no content is the safe way on.
        warn_once("settings", f"{error}; recording without content")
        return recorder.safest(given)


def _tighten(running: session.Session, given: dict[str, Any]) -> None:
    running.settings.tools = running.settings.tools | given.get("tools", {})
    if running.interceptor is not None:
        return
    try:
        recorder.tighten(running.settings, given)
    except SettingsError as error:
        warn_once("settings", f"{error}; recording without content")
        running.settings.content = False
    running.follow_settings()
    _hand_down(running.settings)


def _hand_down(settings: recorder.RecordingSettings) -> None:
    """Put the privacy settings in the environment, where every kind of child process finds them."""
    if stricter := recorder.privacy_of(settings):
        _found_in_environment.setdefault(recorder.INHERITED_VARIABLE, os.environ.get(recorder.INHERITED_VARIABLE))
        os.environ[recorder.INHERITED_VARIABLE] = dumps(stricter)


def flush(timeout: float = 10) -> bool:
    """Send the spans that have ended to the backend now, as a serverless function must before it returns.

    True if all were delivered within `timeout` seconds.
    """
    return session.active is None or bool(session.active.flush(timeout))


@functools.cache
def _entry_points() -> list[tuple[str, str]]:
    from importlib.metadata import entry_points

    return [(point.name, point.value) for point in entry_points(group=GROUP)]


@functools.cache
def _instrumentations() -> dict[str, Instrumentation]:
    """Return each instrumentation by the name of its library. No library is imported."""
    found = {}
    for _, target in _entry_points():
        module, _, name = target.partition(":")
        with contextlib.suppress(ImportError):  # A third party's may import its library.
            instrumentation = getattr(importlib.import_module(module), name)
            found[instrumentation.library] = instrumentation
    return found


@functools.cache
def remedies() -> dict[str, Sequence[Remedy]]:
    return {library: each.remedies for library, each in _instrumentations().items()}


def tested_releases() -> dict[str, str]:
    return {library: each.supports for library, each in _instrumentations().items()}


@guarded
@own_io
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
        while _found_in_environment:
            name, value = _found_in_environment.popitem()
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
    if state is not None:
        state.close()


@contextlib.contextmanager
def session_alone() -> Iterator[None]:
    """Record by hand, with nothing patched."""
    state = session.active = session.Session(_settings({}))
    state.settings.find_tools = False
    try:
        yield
    finally:
        session.active = None
        state.close()


@contextlib.contextmanager
def session_instead(journal: str) -> Iterator[session.Session]:
    """Record everything into this folder alone, and leave a recording that is under way as it was."""
    running = session.active
    tools = (running.settings if running else _settings({})).tools
    state = session.active = session.Session(recorder.RecordingSettings(dir=journal, tools=tools))
    state.exporting = False
    try:
        _install_all()
        with live_span.within(None):
            yield state
    finally:
        state.close()
        session.active = running
        while running is None and installed:
            installed.pop().uninstrument()


@contextlib.contextmanager
def session_apart() -> Iterator[session.Session]:
    """Record to listeners alone, outside any run, and leave a recording that is under way as it was."""
    running, watched = session.active, set(tracer.watched_tools)
    state = session.active = session.Session(recorder.RecordingSettings(journal=False, find_tools=False))
    state.exporting = False
    tracer.watched_tools.clear()
    ours = child_processes.instrumentation not in installed
    install(child_processes.instrumentation)
    try:
        yield state
    finally:
        if ours:
            installed.remove(child_processes.instrumentation)
            child_processes.instrumentation.uninstrument()
        tracer.watched_tools.clear()
        tracer.watched_tools.update(watched)
        session.active = running
        state.close()


def instrument_from_outside(is_the_program: bool = False) -> None:
    """Start recording for a launcher. If it started this very process, the output and exit status are recorded too."""
    if session.active is None:
        instrument()
        if session.active is not None:
            session.active.automatic = True
    if is_the_program:
        program.launched = program.Program()
        install(exit_status.instrumentation)


class Instrumentor:
    """What `opentelemetry-instrument` loads."""

    def instrument(self, **_options: object) -> None:
        instrument_from_outside()

    def uninstrument(self, **_options: object) -> None:
        uninstrument()
