"""Inspects functions and objects without running any of the program's code."""

import functools
import inspect
import sysconfig
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any, Final

_STANDARD: Final = (sysconfig.get_path("stdlib"), "<frozen")
_ANY_ARGUMENTS: Final = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_MOST_DECORATORS: Final = 8


@functools.lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_standard_library(file: str) -> bool:
    return file.startswith(_STANDARD) and not is_installed(file)


def is_the_programs(file: str) -> bool:
    return not is_installed(file) and not file.startswith(_STANDARD)


def fields_of(thing: object) -> dict[str, Any]:
    """Return the object's `__dict__`, or an empty one."""
    if _is_a_proxy(type(thing)):
        return {}
    try:
        found = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def _is_a_proxy(kind: type) -> bool:
    """Say whether the class computes its `__dict__`. To read it may create the object that the proxy stands for."""
    for each in kind.__mro__:
        attributes = vars(each)
        if "__dict__" in attributes:
            descriptor = type(attributes["__dict__"])
            return descriptor not in (GetSetDescriptorType, MemberDescriptorType) or "__class__" in attributes
    return False


def function_inside(thing: Any) -> FunctionType | None:
    """Return the function inside a method, a partial or a decorator."""
    for _ in range(_MOST_DECORATORS):
        kind = type(thing)
        if kind in (MethodType, staticmethod, classmethod):
            thing = thing.__func__
        elif kind is functools.partial:
            thing = thing.func
        elif kind is FunctionType and not takes_any_arguments(thing.__code__) and _has_its_own_name(thing):
            break
        elif (wrapped := fields_of(thing).get("__wrapped__")) is not None:
            thing = wrapped
        else:
            break
    return thing if type(thing) is FunctionType else None


def takes_any_arguments(code: CodeType) -> bool:
    """Say whether the function has `*args` or `**kwargs`."""
    return bool(code.co_flags & _ANY_ARGUMENTS)


def _has_its_own_name(function: FunctionType) -> bool:
    return function.__name__ == function.__code__.co_name
