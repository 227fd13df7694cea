"""Where in the program a step is: the `code.*` attributes."""

import functools
import os
import sys
import threading
import traceback
from types import CodeType, FrameType, FunctionType
from typing import Any, Final, NamedTuple

from harnesstrace import semconv
from harnesstrace.capture import functions
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.settings.settings_file import project_folder
from harnesstrace.wire.jsontext import encodable

HANDED_FROM: Final = "_harnesstrace_handed_from"
"""On a pool's thread: the program's line that handed it its work."""
_OURS: Final = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_INSTRUMENTATIONS: Final = f"{os.sep}harnesstrace_instrumentations{os.sep}"
_EVENT_LOOP: Final = os.path.join("asyncio", "events.py")
_MOST_FILES: Final = 10_000
_is_own: dict[str, bool] = {}
"""By its name, whether a file is the program's."""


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


def of_frame(frame: FrameType | None) -> CodePlace | None:
    """Return the line that the frame is at, if that is the program's."""
    return _at(frame) if frame is not None and is_the_programs(frame.f_code.co_filename) else None


def nearest(*, past_the_loop: bool = False) -> CodePlace | None:
    """Return the program's line that is nearest on the stack. By default the search ends at the event loop."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        if _is_own.get(file) or (file not in _is_own and is_the_programs(file)):
            return _at(frame)
        if frame.f_code.co_name == "_run" and not past_the_loop and file.endswith(_EVENT_LOOP):
            return None
        frame = frame.f_back
    handed: CodePlace | None = getattr(threading.current_thread(), HANDED_FROM, None)
    return handed


def caller_of(callee: CodePlace) -> CodePlace | None:
    """Return the line that is calling the function now, if that is the program's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (is_ours(frame.f_code.co_filename) or _is_of(frame.f_code, callee)):
        frame = frame.f_back
    return of_frame(frame)


def is_from_the_program(error: BaseException) -> bool:
    """Tell whether an exception may have passed through the program's code. One that wraps another may have."""
    if error.__traceback__ is None or isinstance(error, BaseExceptionGroup):
        return True
    if error.__cause__ is not None or error.__context__ is not None:
        return True
    return any(is_the_programs(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))


def is_the_programs(file: str) -> bool:
    if file not in _is_own:
        if len(_is_own) > _MOST_FILES:
            _is_own.clear()
        is_generated = file.startswith("<") and not file.startswith("<ipython")
        _is_own[file] = functions.is_the_programs(file) and not is_generated and not is_ours(file)
    return _is_own.get(file, False)


def is_ours(file: str) -> bool:
    return file.startswith(_OURS) or _INSTRUMENTATIONS in file


def _is_of(code: CodeType, place: CodePlace) -> bool:
    return code.co_firstlineno == place.line and code.co_filename == place.file


def _at(frame: FrameType) -> CodePlace:
    return CodePlace(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname)


@functools.lru_cache(maxsize=1024)
@own_io
def _shown(file: str) -> str:
    """Shorten a file's path so that it says as little of this machine as it can."""
    path = encodable(os.path.abspath(file)).replace(os.sep, "/")
    if functions.is_installed(path):
        return semconv.LIBRARY_PREFIX + path.rpartition("-packages/")[2]
    for folder, short in ((project_folder().as_posix(), ""), (os.path.expanduser("~").replace(os.sep, "/"), "~/")):
        if path.startswith(f"{folder}/"):
            return short + path.removeprefix(f"{folder}/")
    return path
