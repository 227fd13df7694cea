"""Tells an argument that a harness filled in from one that has the function's own default."""

from collections.abc import Mapping
from inspect import CO_OPTIMIZED
from types import FrameType, FunctionType
from typing import Any, Final

from harnesstrace.capture.functions import function_inside
from harnesstrace.capture.tool_discovery.frames import variables_of

_SCALARS: Final = (str, int, float, bool)


def overridden_defaults(frame: FrameType, arguments: Mapping[str, Any], asked: Any) -> list[str]:
    """Name the arguments that the model left out, and that the function got with another value than its default."""
    if type(asked) is not dict:
        return []
    unasked = {name: value for name, value in arguments.items() if name not in asked and type(value) in _SCALARS}
    if not unasked or (function := _function_of(frame)) is None:
        return []
    positional = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    return [name for name, value in unasked.items() if type(defaults.get(name)) in _SCALARS and defaults[name] != value]


def _function_of(frame: FrameType) -> FunctionType | None:
    """Find a frame's function under its name in its module, or among its caller's variables."""
    code, function = frame.f_code, frame.f_globals.get(frame.f_code.co_name)
    if (found := function_inside(function)) is not None and found.__code__ is code:
        return found
    held = variables_of(frame.f_back).values() if frame.f_back and frame.f_back.f_code.co_flags & CO_OPTIMIZED else ()
    return next((each for each in held if type(each) is FunctionType and each.__code__ is code), None)
