"""Collects the objects that may hold a tool's function, without running any of the program's code."""

import gc
import itertools
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, Final, NamedTuple

from harnesstrace.capture.functions import fields_of, is_the_programs

address: Final = object.__hash__
"""Tells classes apart. `id` would call each audit hook, and `hash` a metaclass."""


class Places(NamedTuple):
    functions: list[FunctionType]
    tables: list[dict[Any, Any]]
    """Namespaces, registries, and the entries of those."""
    objects: list[Any]
    """Instances that may be tools."""


def is_ours(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith("harnesstrace")


def on_the_heap() -> Places:
    """Collect every function, dict and tool object in the process. The time grows with the size of the heap."""
    classes = [kind for namespace in _namespaces() for kind in list(namespace.values()) if _may_be_a_tool(kind)]
    places = Places([], [], [])
    for thing in list(_instances_of([FunctionType, dict, *classes])):
        kind = type(thing)
        if kind is dict:
            places.tables.append(thing)
        elif kind is FunctionType:
            places.functions.append(thing)
        elif kind.__dictoffset__ and not issubclass(kind, ModuleType | type):
            places.objects.append(thing)
    return places


def _instances_of(kinds: list[type]) -> Iterator[Any]:
    """Iterate over the heap in C alone.

    If another thread ran meanwhile, it could crash on a half-built tuple that we hold.
    """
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
        is_own = name == "__main__" or (type(file) is str and is_the_programs(file))
        if is_own and not is_ours(namespace):
            yield namespace


def _may_be_a_tool(kind: Any) -> bool:
    if not issubclass(type(kind), type):
        return False
    module = fields_of(sys.modules.get(str(vars(kind).get("__module__"))))
    return "tool" in kind.__name__.lower() or ("__file__" in module and is_the_programs(str(module["__file__"])))
