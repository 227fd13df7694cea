"""Observes a function in place, for everyone who already holds it, by giving it other code for a while.

That code has the same parameters, cells, name, file and line, and hands each call to a twin with the real code.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, Final

from harnesstrace.capture.patch.observer import Observer, observed

_TARGET: Final = "<the observed twin>"
_TWIN: Final = "_harnesstrace_twin"
_SOURCE: Final = """
def outer({cells}):
    {prefix}def function({parameters}):
        if 0: ({cells})
        try:
            return ({wait} {target!r}.__call__({arguments}))
        except BaseException as _harnesstrace_error:
            BaseException.with_traceback(_harnesstrace_error, _harnesstrace_error.__traceback__.tb_next)
            raise
"""


class _Target:
    """A constant of the swapped code. A function that is pickled by value takes the plain twin with it."""

    def __init__(self, twin: FunctionType, observer: Observer) -> None:
        self.twin = twin
        self.__call__: Callable[..., Any] = observed(twin, observer)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.twin,), 0)


def code_of(function: FunctionType) -> CodeType:
    """Return the function's real code, whether or not it is swapped."""
    for each in function.__code__.co_consts:
        if type(each) is _Target:
            return each.twin.__code__
    return function.__code__


def is_twin(function: FunctionType) -> bool:
    return _TWIN in vars(function)


def is_swapped(code: CodeType) -> bool:
    return any(type(each) is _Target for each in code.co_consts)


def swap_in(function: FunctionType, observer: Observer) -> bool:
    """Swap the function's code until `swap_out`. Return False if it is swapped already: the first observer stays."""
    if is_swapped(code := function.__code__):
        return False
    twin = FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
    for name in functools.WRAPPER_ASSIGNMENTS:  # A replay rebuilds a result by the return hint.
        setattr(twin, name, getattr(function, name))
    vars(twin)[_TWIN] = True
    target, relay = _Target(twin, observer), _relay(code)
    function.__code__ = relay.replace(co_consts=tuple(target if each == _TARGET else each for each in relay.co_consts))
    return True


def swap_out(function: FunctionType) -> None:
    function.__code__ = code_of(function)


def can_be_swapped(function: FunctionType) -> bool:
    return not function.__code__.co_flags & (inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE)


def _relay(code: CodeType) -> CodeType:
    """Compile code with the same signature, which passes its arguments on to the constant `_TARGET`."""
    names, count, by_name = code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    positional, keywords, rest = list(names[:count]), names[count : count + by_name], iter(names[count + by_name :])
    star = [f"*{next(rest)}"] if code.co_flags & inspect.CO_VARARGS else []
    stars = [f"**{next(rest)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    only = code.co_posonlyargcount
    parameters = [*positional[:only], *["/"] * bool(only), *positional[only:], *(star or ["*"] * bool(keywords))]
    is_async = bool(code.co_flags & inspect.CO_COROUTINE)
    source = _SOURCE.format(
        cells=", ".join(code.co_freevars),
        prefix="async " * is_async,
        parameters=", ".join([*parameters, *keywords, *stars]),
        wait="await" if is_async else "yield from" if code.co_flags & inspect.CO_GENERATOR else "",
        target=_TARGET,
        arguments=", ".join([*positional, *star, *(f"{name}={name}" for name in keywords), *stars]),
    )
    relay = compile(source, code.co_filename, "exec", dont_inherit=True)
    for _ in ("outer", "function"):
        relay = next(each for each in relay.co_consts if type(each) is CodeType)
    return relay.replace(co_name=code.co_name, co_qualname=code.co_qualname, co_firstlineno=code.co_firstlineno)
