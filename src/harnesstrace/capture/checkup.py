"""Under `harnesstrace doctor`, notes what a process did that no span shows: its hooks, connections and children."""

import atexit
import contextlib
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Final

import msgspec
from msgspec import Struct

from harnesstrace.capture import errors, functions, session
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.environment import http_writes
from harnesstrace.capture.errors import guarded
from harnesstrace.capture.launcher import CHECKUP_VARIABLE, STARTUP_FOLDER
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.spans import code_locations, code_owners, tracer
from harnesstrace.semconv import HookState, Kind
from harnesstrace.wire.jsontext import encodable
from harnesstrace.wire.providers import providers_at

_MOST: Final = 20
"""Of each list. A program may connect to any number of hosts, and a reader needs only some examples."""
_OPTION: Final = re.compile(r"-(?P<flags>[bBdEiIOPqsSuvx]{0,9})(?:(?P<valued>[cmWX])(?P<value>.*))?", re.DOTALL)
_NATIVE_CLIENTS: Final = ("curl_cffi", "grpc", "primp", "pycurl", "rnet")
"""They open their sockets outside Python, so only their import can be seen."""


class LibraryNotes(Struct):
    name: str
    version: str | None
    tested_with: str
    hooks: dict[str, HookState]


class Request(Struct, frozen=True):
    """A POST that was not recorded as a model call."""

    host: str
    path: str
    """Only its last word, since the rest may be a key."""
    is_to_a_model: bool = False
    """It went to the path of a known API, straight through `http.client`."""


class Launch(Struct, frozen=True):
    """A program that was started."""

    program: str
    flags: str
    """The letters of its first options, read as Python would, such as `IS`."""
    keeps_startup: bool = True
    """Its environment still has our start-up folder in PYTHONPATH."""


class ProcessNotes(Struct):
    """The start-up script writes the first four fields, even in a Python that lacks harnesstrace."""

    executable: str
    python: str
    obstacle: str | None = None
    """`not installed`, or the type of the exception that starting to record raised."""
    has_pip: bool = True
    journal: str | None = None
    """Its folder. Empty if the journal is turned off, and None if recording never began."""
    libraries: list[LibraryNotes] = []
    failures: dict[str, str] = {}
    requests: list[Request] = []
    connections: list[tuple[str, str]] = []
    """Each is the package that opened a socket, and the address."""
    native_clients: list[str] = []
    children: list[Launch] = []
    crash: str | None = None
    """The type of the exception that ended the process, and where it was raised."""


def launch_of(words: Sequence[Any], environment: Mapping[Any, Any] | None = None) -> Launch:
    program, *arguments = map(os.fsdecode, words)
    paths = os.environ.get("PYTHONPATH") if environment is None else environment.get("PYTHONPATH")
    return Launch(os.path.basename(program), _flags_in(arguments), str(STARTUP_FOLDER) in os.fsdecode(paths or ""))


def _flags_in(arguments: Sequence[str]) -> str:
    flags, words = "", iter(arguments)
    for word in words:
        if not (option := _OPTION.fullmatch(word)):
            break
        flags += option["flags"]
        if option["valued"] in ("c", "m"):
            break
        if option["valued"] and not option["value"]:
            next(words, None)
    return flags


class _Checkup:
    def __init__(self, folder: str, installed: Sequence[Instrumentation]) -> None:
        self._folder, self._installed = Path(folder), installed
        self._notes = ProcessNotes(encodable(sys.executable), sys.version.split()[0])
        self._lock, self._saved = threading.RLock(), (0, b"")
        self._listeners: dict[str, Callable[..., None]] = {
            "socket.connect": self._connected,
            "http.client.send": self._sent,
            "subprocess.Popen": self._started,
            "sys.excepthook": self._crashed,
        }
        sys.addaudithook(self._audit)
        http_writes.listeners.append(self._posted)
        atexit.register(self.save)
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def follow(self, state: session.Session) -> None:
        self._notes.journal = state.settings.dir if state.settings.journal else ""
        state.listeners.append(lambda _: self.save())  # A process that is killed never reaches `atexit`.
        self.save()

    @guarded
    @own_io
    def save(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # The process may outlive the doctor and its folder.
            notes = self._notes
            notes.libraries = [
                LibraryNotes(each.library, tracer.version_of(each.library), each.supports, each.hook_states())
                for each in self._installed
            ]
            notes.failures = dict(errors.failures)
            notes.native_clients = [name for name in _NATIVE_CLIENTS if name in sys.modules]
            if (now := (os.getpid(), msgspec.json.encode(notes))) != self._saved:
                draft = self._folder / f"{now[0]}.draft"
                draft.write_bytes(now[1])
                draft.replace(draft.with_suffix(".json"))
                self._saved = now

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._listeners:
            errors.attempt(self._listeners[event], *arguments)

    def _add(self, items: list[Any], item: object) -> None:
        if item not in items and len(items) < _MOST:
            items.append(item)
            self.save()

    def _connected(self, _socket: object, address: object) -> None:
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
        if type(address) is not tuple or any(f"{os.sep}otlp_" in file and code_owners.is_ours(file) for file in files):
            return
        caller = next(
            (each for each in files if not (functions.is_standard_library(each) or code_owners.is_ours(each))), ""
        )
        package = code_owners.path_in_packages(caller).partition("/")[0] if functions.is_installed(caller) else "socket"
        self._add(self._notes.connections, (package, f"{address[0]}:{address[1]}"))

    def _sent(self, connection: Any, data: object) -> None:
        if type(data) is not bytes or not data.startswith(b"POST ") or tracer.enclosing(Kind.MODEL):
            return
        path = data[:2000].split()[1].partition(b"?")[0].decode(errors="replace")
        if providers_at(path):
            self._add(self._notes.requests, Request(connection.host, http_writes.last_word(path), is_to_a_model=True))

    def _posted(self, host: str | None, word: str) -> None:
        self._add(self._notes.requests, Request(host or "", word))

    def _started(self, _executable: object, words: Any, _folder: object, environment: Any) -> None:
        self._add(self._notes.children, launch_of(words if type(words) in (list, tuple) else [words], environment))

    def _crashed(self, _hook: object, kind: type, _error: object, trace: TracebackType | None) -> None:
        places = [
            code_locations.CodePlace(frame.f_code.co_filename, line, frame.f_code.co_qualname)
            for frame, line in traceback.walk_tb(trace)
        ]
        own = [place for place in places if code_locations.is_the_programs(place.file)] or places
        self._notes.crash = f"{kind.__name__} at {own[-1]}" if own else kind.__name__
        self.save()


_checkup: _Checkup | None = None


def follow(state: session.Session, installed: Sequence[Instrumentation]) -> None:
    """Keep notes on this process from now on, in the doctor's folder."""
    global _checkup
    _checkup = _checkup or _Checkup(os.environ[CHECKUP_VARIABLE], installed)
    _checkup.follow(state)
