"""Says how surely a function belongs to a tool's name: by its own name, its object's, a registry or a setting."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Final

from harnesstrace.capture.functions import fields_of, function_inside

_AFFIXED: Final = (
    "_{}", "tool_{}", "_tool_{}", "{}_tool", "{}_impl", "{}_handler", "handle_{}", "_handle_{}", "do_{}", "run_{}",
    "_run_{}", "execute_{}", "_execute_{}", "exec_{}", "call_{}",
)  # fmt: skip
ENTRY_METHODS: Final = (
    "_run", "_arun", "_execute", "forward", "execute", "run", "arun", "call", "invoke", "handle", "__call__",
)  # fmt: skip
"""The methods through which tool objects are called, from the innermost to the outermost."""
_FUNCTION_FIELDS: Final = ("fn", "func", "function", "handler", "callable", "impl", "entrypoint", "run", "execute")
_HOLDERS: Final = [prefix + name for name in _FUNCTION_FIELDS for prefix in ("", "_")]
_NAME_FIELDS: Final = ("name", "_name", "NAME", "tool_name", "get_name")
_SCHEMA_FIELDS: Final = ("definition", "metadata", "schema", "spec", "info", "function")
_CLASS_SUFFIXES: Final = ("", "_tool", "_executor", "_handler")
_WORD_START: Final = re.compile("(?<=[a-z0-9])(?=[A-Z])")
_MOST_VALUES: Final = 3000
"""A look for a registry reads so many values, nearest first. A tool that it misses is still found by its result."""


class Claim(IntEnum):
    """How surely a function is the tool."""

    NONE = 0
    """Nothing but its arguments and its result speaks for it."""
    NAMESAKE = 1
    """It has the name, but so may many."""
    NEAR = 2
    """It may be the tool or the harness's code around it, as `handle_refund` or a base class's method may."""
    NAMED = 3
    """It has the tool's name, or is registered under it."""
    DECLARED = 4
    """The setting `tools` names it."""


class ToolName:
    def __init__(self, name: str, declared: str | None = None) -> None:
        """`declared` is the tool's function as `module:name`."""
        self.name, self.declared = name, declared
        # Frameworks put a plugin's, a server's or a class's name before the function's.
        own = re.split(r"\.|__", name)[-1]
        method = own.partition("_")[2] if own[:1].isupper() else ""
        self.spellings = {
            name,
            *map(_snake_case, filter(None, (own.replace("-", "_"), own.rpartition("-")[2], method))),
        }
        self.near = {pattern.format(each) for each in self.spellings for pattern in _AFFIXED}

    def may_be(self, code: CodeType) -> bool:
        """Say whether the function's name alone makes it worth a look."""
        name = code.co_name
        if self.declared and self.declared.endswith(name):
            return True
        return name in self.spellings or name in self.near or name in ENTRY_METHODS

    def claim_by_name(self, code: CodeType) -> Claim:
        if code.co_name in self.spellings:
            return Claim.NAMED
        return Claim.NEAR if code.co_name in self.near else Claim.NONE

    def claim_by_object(self, code: CodeType, receiver: Any) -> Claim:
        """Return the claim of a method through which an object with the tool's name is called."""
        if code.co_name not in ENTRY_METHODS or receiver is None or not self._is_name_of(receiver):
            return Claim.NONE
        is_innermost = any(code is each.__code__ for each in functions_of(receiver))
        return Claim.NAMED if is_innermost and not _is_inherited(code, receiver) else Claim.NEAR

    def is_declared(self, frame: FrameType) -> bool:
        module, _, path = str(self.declared).partition(":")
        code = frame.f_code
        if code.co_qualname == path and _is_module(frame.f_globals, module):
            return True
        return any(each.__code__ is code for each in declared_functions(str(self.declared)))

    def _is_name_of(self, thing: Any) -> bool:
        """Say whether an object or a class has this name: in a field, a constant getter, its schema or its type."""
        kind = thing if issubclass(type(thing), type) else type(thing)
        tables: list[Mapping[str, Any]] = [fields_of(thing), *map(vars, kind.__mro__)]
        schemas = _schemas_in(tables)
        for fields in (*tables, *schemas, *_schemas_in(schemas)):
            for value in (fields[each] for each in _NAME_FIELDS if each in fields):
                if getter := function_inside(value.fget if type(value) is property else value):
                    value = getter.__code__.co_consts[-1] if getter.__code__.co_consts else None
                if type(value) is str and value == self.name:
                    return True
        written = _snake_case(kind.__name__)
        return any(written.removesuffix(suffix) in self.spellings for suffix in _CLASS_SUFFIXES)

    def registered_in(self, variables: Mapping[str, Any]) -> Iterator[FunctionType]:
        """Yield the functions that a registry among these variables, or near them, holds under this name."""
        waiting: deque[Any] = deque([variables])
        seen: set[int] = set()
        room = _MOST_VALUES
        while waiting:
            thing = waiting.popleft()
            table = thing if type(thing) is dict else _attributes_of(thing)
            if thing is not variables and self.name in table:
                yield from functions_of(table.get(self.name))
            if thing is not variables and type(table.get("name")) is str and table["name"] == self.name:
                yield from functions_of(thing)
            values = thing[:room] if type(thing) in (list, tuple) else _first_values(table, room)
            room -= len(values)
            for value in values:
                if type(value) not in (str, int, float, FunctionType) and object.__hash__(value) not in seen:
                    seen.add(object.__hash__(value))
                    waiting.append(value)


def declared_functions(declared: str) -> list[FunctionType]:
    """Return the functions that `module:name` stands for. Nothing is imported."""
    module, _, path = declared.partition(":")
    namespaces = (fields_of(sys.modules.get(name)) for name in (module, "__main__"))
    first, *rest = path.split(".")
    thing = next((each.get(first) for each in namespaces if _is_module(each, module)), None)
    for name in rest:
        kind: Any = thing if issubclass(type(thing), type) else type(thing)
        thing = next((each[name] for each in (fields_of(thing), *map(vars, kind.__mro__)) if name in each), None)
    return functions_of(thing)


def _schemas_in(tables: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return the fields of the descriptions that a tool's object holds of itself."""
    held = (table[name] for table in tables for name in _SCHEMA_FIELDS if name in table)
    return [each if type(each) is dict else fields_of(each) for each in held]


def _is_module(namespace: Mapping[str, Any], name: str) -> bool:
    if namespace.get("__name__") != "__main__":
        return namespace.get("__name__") == name
    return name == "__main__" or PurePath(str(namespace.get("__file__"))).stem == name.rpartition(".")[2]


def _is_inherited(code: CodeType, receiver: Any) -> bool:
    """Say whether a method is a base class's, which other tools may share."""
    kind = receiver if issubclass(type(receiver), type) else type(receiver)
    return code.co_name not in vars(kind)


def _snake_case(name: str) -> str:
    return _WORD_START.sub("_", name).lower()


def _first_values(table: Mapping[str, Any], most: int) -> list[Any]:
    # One step of C code, so that another thread cannot change the table meanwhile.
    return [value for value, _ in list(zip(table.values(), range(most), strict=False))]


def _attributes_of(thing: Any) -> Mapping[str, Any]:
    if issubclass(type(thing), ModuleType):
        return {}
    if issubclass(type(thing), type):
        return {name: value for name, value in list(vars(thing).items()) if type(value) in (dict, list)}
    if issubclass(type(thing), tuple):
        return dict(zip(vars(type(thing)).get("_fields", ()), tuple.__iter__(thing), strict=False))
    return fields_of(thing)


def functions_of(entry: Any) -> list[FunctionType]:
    """Return the functions through which a registry's entry is called."""
    if function := function_inside(entry) or held_by(entry if type(entry) is dict else _attributes_of(entry)):
        return [function]
    if type(entry) in (tuple, list):
        return _functions_among(entry[:4])
    return _entry_methods(entry)[:2]


def held_by(fields: Mapping[str, Any]) -> FunctionType | None:
    """Return the function that a tool object, or a registry's entry, holds in one of these fields."""
    held = _functions_among([fields.get(name) for name in _HOLDERS if name in fields])
    return held[0] if held else None


def _entry_methods(thing: Any) -> list[FunctionType]:
    """Return those of the nearest class that has any. A base class's are the harness's, around them."""
    for kind in (thing if issubclass(type(thing), type) else type(thing)).__mro__:
        if methods := _functions_among(vars(kind).get(name) for name in ENTRY_METHODS):
            return methods
    return []


def _functions_among(things: Iterable[Any]) -> list[FunctionType]:
    return [function for each in things if each is not None and (function := function_inside(each))]
