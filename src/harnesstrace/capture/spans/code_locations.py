"""Where in the program a step is: the `code.*` attributes."""

import functools
import itertools
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, Final, NamedTuple

from harnesstrace import semconv
from harnesstrace.capture import functions
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.spans.awaiting_frames import awaiting_frames
from harnesstrace.capture.spans.code_owners import Owner, is_ours, owner_of, path_in_packages, release_of
from harnesstrace.settings.settings_file import project_folder
from harnesstrace.wire.jsontext import encodable

HANDED_FROM: Final = "_harnesstrace_handed_from"
"""On a pool's thread: the program's line that handed it its work."""
MOST_FRAMES: Final = 6
"""Of a stack. That reaches from a client's wrapper to the loop, and each frame costs about 80 bytes."""
_EVENT_LOOP: Final = os.path.join("asyncio", "events.py")
_MOST_FILES: Final = 10_000
_HISTORY_PARAMETERS: Final = ("messages", "msgs", "history", "contents", "conversation")
_PROJECT, _FRAMEWORK, _PLUMBING = Owner.PROJECT, Owner.FRAMEWORK, Owner.PLUMBING
_PROGRAM: Final = (Owner.PROJECT, Owner.APPLICATION)


class _Owners(dict[str, Owner]):
    def __missing__(self, file: str) -> Owner:
        if len(self) > _MOST_FILES:
            self.clear()
        owner = self[file] = owner_of(file)
        return owner


_owners = _Owners()
Stack = tuple[tuple[CodeType, int], ...]
"""The harness's functions that are running, innermost first, each with the line that it is at."""


class CodePlace(NamedTuple):
    file: str
    line: int
    function: str

    def attributes(self) -> dict[str, Any]:
        return {
            semconv.CODE_FILE: _shown(self.file),
            semconv.CODE_LINE: self.line,
            semconv.CODE_FUNCTION: self.function,
        }

    def __str__(self) -> str:
        return f"{_shown(self.file)}:{self.line}:{self.function}"


def of_function(function: Any) -> CodePlace | None:
    """Return the location of the function inside any decorators, or of a callable object's `__call__`."""
    inner = functions.function_inside(function) or functions.function_inside(vars(type(function)).get("__call__"))
    if type(inner) is not FunctionType or is_ours(inner.__code__.co_filename):
        return None
    return of_code(inner.__code__)


def of_code(code: CodeType) -> CodePlace:
    return CodePlace(code.co_filename, code.co_firstlineno, code.co_qualname)


def nearest(*, past_the_loop: bool = False) -> CodePlace | None:
    """Return the program's line that is nearest on the stack. By default the search ends at the event loop."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if _owners[code.co_filename] in _PROGRAM:
            return CodePlace(code.co_filename, frame.f_lineno, code.co_qualname)
        if code.co_name == "_run" and not past_the_loop and code.co_filename.endswith(_EVENT_LOOP):
            return None
        frame = frame.f_back
    handed: CodePlace | None = getattr(threading.current_thread(), HANDED_FROM, None)
    return handed


def stack(frame: FrameType | None = None, *, without: CodePlace | None = None) -> Stack:
    """Return the harness's frames from this one outward, and those that await its task. `without` is one to skip.

    A framework has one frame for each of its files. The project's nearest frame is kept however far out it is.
    """
    found: list[tuple[CodeType, int]] = []
    has_the_project, last_file = False, ""
    for caller in _outward(frame or sys._getframe(1)):
        code = caller.f_code
        owner = _owners[code.co_filename]
        if owner is _PLUMBING or (without is not None and _is_of(code, without)):
            continue
        is_a_repeat = owner is _FRAMEWORK and code.co_filename == last_file
        if owner is _PROJECT or not (has_the_project or is_a_repeat or len(found) >= MOST_FRAMES):
            found.append((code, caller.f_lineno))
            has_the_project, last_file = owner is _PROJECT, code.co_filename
        if has_the_project and len(found) >= MOST_FRAMES:
            break
    return tuple(found)


def _outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        if frame.f_code.co_name == "_run" and frame.f_code.co_filename.endswith(_EVENT_LOOP):
            yield from awaiting_frames()
            return
        yield frame
        frame = frame.f_back


def framework_function(function: Any) -> Stack:
    """Return a stack of just this function, if it is a framework's. Its tasks and threads have no frame of it."""
    inner = functions.function_inside(function)
    if inner is None or _owners[inner.__code__.co_filename] is not _FRAMEWORK:
        return ()
    return ((inner.__code__, inner.__code__.co_firstlineno),)


def stack_attributes(frames: Stack, *, of_a_request: bool) -> dict[str, Any]:
    found: dict[str, Any] = {semconv.CODE_STACK: [_described(code, line) for code, line in frames]}
    if of_a_request and (relays := sum(1 for _ in itertools.takewhile(_is_given_the_history, frames))):
        found[semconv.CODE_RELAYS] = relays
    return found


def _described(code: CodeType, line: int) -> str:
    file = code.co_filename
    place = str(CodePlace(file, line, code.co_qualname))
    release = release_of(file) if functions.is_installed(file) else None
    return f"{place}{semconv.RELEASE_MARK}{release}" if release else place


def _is_given_the_history(frame: tuple[CodeType, int]) -> bool:
    """Guess from its parameters whether a function only passes on messages that its caller has put together."""
    code = frame[0]
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if code.co_name == "<lambda>" or any(name.endswith(_HISTORY_PARAMETERS) for name in parameters):
        return True
    return functions.takes_any_arguments(code) and not set(parameters) - {"self"}


def is_from_the_program(error: BaseException) -> bool:
    """Tell whether an exception may have passed through the program's code. One that wraps another may have."""
    if error.__traceback__ is None or isinstance(error, BaseExceptionGroup):
        return True
    if error.__cause__ is not None or error.__context__ is not None:
        return True
    return any(_owners[frame.f_code.co_filename] is _PROJECT for frame, _ in traceback.walk_tb(error.__traceback__))


def is_the_programs(file: str) -> bool:
    """Tell whether a file is the project's or an installed application's."""
    return _owners[file] in _PROGRAM


def _is_of(code: CodeType, place: CodePlace) -> bool:
    return code.co_firstlineno == place.line and code.co_filename == place.file


@functools.lru_cache(maxsize=1024)
@own_io
def _shown(file: str) -> str:
    """Shorten a file's path so that it says as little of this machine as it can."""
    path = encodable(os.path.abspath(file)).replace(os.sep, "/")
    if functions.is_installed(path):
        return semconv.LIBRARY_PREFIX + path_in_packages(path)
    for folder, short in ((project_folder().as_posix(), ""), (os.path.expanduser("~").replace(os.sep, "/"), "~/")):
        if path.startswith(f"{folder}/"):
            return short + path.removeprefix(f"{folder}/")
    return path
