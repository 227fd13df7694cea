"""Where a tool's function may be kept. Nothing here runs any code of the program's."""

import functools
import gc
import inspect
import itertools
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, Final, NamedTuple

_STANDARD: Final = (sysconfig.get_path("stdlib"), "<frozen")
_LONGEST_REGISTRY: Final = 500
_ANY_ARGUMENTS: Final = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_DEEPEST: Final = 8
address: Final = object.__hash__
"""Tells classes apart. `id` would call each audit hook, and `hash` a metaclass."""


class Places(NamedTuple):
    functions: list[FunctionType]
    tables: list[dict[Any, Any]]
    """Namespaces, registries, and the entries of those."""
    objects: list[Any]
    """Instances that may be tools."""


@functools.lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_the_programs(file: str) -> bool:
    return not is_installed(file) and not file.startswith(_STANDARD)


def is_ours(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith("harnesstrace")


def fields_of(thing: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def function_inside(thing: Any) -> FunctionType | None:
    """The function inside a method, a partial or a decorator."""
    for _ in range(_DEEPEST):
        kind = type(thing)
        if kind in (MethodType, staticmethod, classmethod):
            thing = thing.__func__
        elif kind is functools.partial:
            thing = thing.func
        elif kind is FunctionType and not _is_generic(thing):
            break
        elif (wrapped := fields_of(thing).get("__wrapped__")) is not None:
            thing = wrapped
        else:
            break
    return thing if type(thing) is FunctionType else None


def _is_generic(function: FunctionType) -> bool:
    return bool(function.__code__.co_flags & _ANY_ARGUMENTS) or function.__name__ != function.__code__.co_name


def in_modules() -> Places:
    """What the program's own modules hold at their top, in their classes, and in their lists and dicts."""
    places = Places([], [], [])
    for namespace in _namespaces():
        places.tables.append(namespace)
        for value in list(namespace.values()):
            if issubclass(type(value), type):
                own = vars(value)
                members = list(own.values()) if own.get("__module__") == namespace["__name__"] else ()
                _sort_into(places, (each.__func__ if type(each) is staticmethod else each for each in members))
            elif type(value) in (dict, list, tuple) and len(value) <= _LONGEST_REGISTRY:
                _sort_into(places, [value, *(value.values() if type(value) is dict else value)])
            else:
                _sort_into(places, [value])
    return places


def on_the_heap() -> Places:
    """Everything, closures too. It takes time in proportion to the process's size."""
    classes = [kind for namespace in _namespaces() for kind in list(namespace.values()) if _may_be_a_tool(kind)]
    places = Places([], [], [])
    _sort_into(places, list(_instances_of([FunctionType, dict, *classes])))
    return places


def _instances_of(kinds: list[type]) -> Iterator[Any]:
    """No Python code runs while this is drained: another thread would crash on a half-built tuple that we hold."""
    wanted, heap = set(map(address, kinds)), list[Any]()
    filled: Iterator[Any] = filter(None, map(heap.extend, map(gc.get_objects, [None])))
    chosen = itertools.compress(heap, map(wanted.__contains__, map(address, map(type, heap))))
    # It holds itself, and so would keep every object alive until the next full collection.
    emptied: Iterator[Any] = filter(None, map(list.clear, [heap]))
    return itertools.chain(filled, chosen, emptied)


def _namespaces() -> Iterator[dict[str, Any]]:
    for name, module in sys.modules.copy().items():
        namespace = vars(module) if type(module) is ModuleType else {}
        file = namespace.get("__file__")
        if (
            (name == "__main__" or (type(file) is str and is_the_programs(file)))
            and namespace
            and not is_ours(namespace)
        ):
            yield namespace


def _may_be_a_tool(kind: Any) -> bool:
    if not issubclass(type(kind), type):
        return False
    module = fields_of(sys.modules.get(str(vars(kind).get("__module__"))))
    return "tool" in kind.__name__.lower() or (
        bool(module) and is_the_programs(str(module.get("__file__", _STANDARD[1])))
    )


def _sort_into(places: Places, things: Iterable[Any]) -> None:
    for thing in things:
        kind = type(thing)
        if kind is dict:
            places.tables.append(thing)
        elif kind is FunctionType:
            places.functions.append(thing)
        elif kind.__dictoffset__ and not issubclass(kind, ModuleType | type):
            places.objects.append(thing)
