"""Which functions may be the one behind a tool, by its name, its parameters and its description."""

import inspect
import os
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from harnesstrace.capture.functions import fields_of, function_inside, is_installed, is_the_programs
from harnesstrace.capture.tool_discovery.known_tools import fields_in
from harnesstrace.capture.tool_discovery.names import ToolName, functions_of, held_by
from harnesstrace.probe.stubs.code_swaps import can_be_swapped, code_of, is_twin
from harnesstrace.probe.stubs.heap import Places, address, is_ours
from harnesstrace.wire.messages import ToolDefinition


class Found(NamedTuple):
    """The functions that may be a tool's."""

    likely: list[FunctionType]
    """They have its name, or are registered under it."""
    near: list[FunctionType]
    """They have a name like `handle_NAME`, and so may be the tool or the harness's code around it."""


def candidates(tool: ToolDefinition, places: Places) -> Found:
    name = ToolName(tool.name)
    names, wanted = name.spellings, name.spellings | name.near
    namesakes = (each for each in places.functions if each.__name__ in wanted)
    functions = [each for each in map(function_inside, namesakes) if each and each.__code__.co_name in wanted]
    functions += [each for thing in places.objects if (each := _wrapped_by(thing)) and each.__code__.co_name in wanted]
    fitting = [each for each in dict.fromkeys(functions) if _can_be_watched(each) and _fits(each, tool)]
    named = [each for each in fitting if each.__code__.co_name in names]
    registered = [
        each
        for each in _registered(tool.name, places)
        if _can_be_watched(each) and _fits(each, tool, registered=True) and not _closes_over(each, named)
    ]
    likely = list(dict.fromkeys([*named, *registered]))
    return Found(likely, [each for each in fitting if each not in likely])


def recorded_functions(recorded: Collection[tuple[str, str]], places: Places) -> list[FunctionType]:
    """Find functions by their file's name and their qualified name."""
    names = {name for _, name in recorded}
    namesakes = (each for each in places.functions if each.__code__.co_qualname in names)
    return [
        each
        for each in namesakes
        if (os.path.basename(each.__code__.co_filename), each.__code__.co_qualname) in recorded
        and _can_be_watched(each)
    ]


def parameters_of(function: FunctionType) -> list[str]:
    code = code_of(function)
    return [
        name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name not in ("self", "cls")
    ]


def _wrapped_by(thing: Any) -> FunctionType | None:
    """Return the function that a tool object or a registry's entry holds."""
    fields = thing if type(thing) is dict else fields_of(thing)
    return held_by(fields) or function_inside(fields.get("__wrapped__"))


def _registered(name: str, places: Places) -> Iterator[FunctionType]:
    for table in places.tables:
        if name in table:
            yield from functions_of(table.get(name))
        if "name" in table and _is(table.get("name"), name):
            yield from functions_of(table)
    kinds = {address(type(thing)): type(thing) for thing in places.objects}
    named = {key for key, kind in kinds.items() if any(_names(vars(base), name) for base in kind.__mro__)}
    for thing in places.objects:
        if address(type(thing)) in named or _names(fields_of(thing), name):
            yield from functions_of(thing)


def _names(fields: Mapping[str, Any], name: str) -> bool:
    return _is(fields.get("name"), name) or _is(fields.get("_name"), name)


def _is(value: Any, name: str) -> bool:
    return type(value) is str and value == name


def _closes_over(function: FunctionType, others: list[FunctionType]) -> bool:
    for cell in function.__closure__ or ():
        try:
            if function_inside(cell.cell_contents) in others:
                return function not in others
        except ValueError:  # It is empty.
            continue
    return False


def _can_be_watched(function: FunctionType) -> bool:
    code = function.__code__
    if is_ours(function.__globals__) or is_twin(function) or not can_be_swapped(function):
        return False
    return is_installed(code.co_filename) or is_the_programs(code.co_filename)


def _fits(function: FunctionType, tool: ToolDefinition, registered: bool = False) -> bool:
    fields, own = fields_in(tool), parameters_of(function)
    takes_all = fields is not None and set(fields) <= set(own)
    if not is_the_programs(function.__code__.co_filename):
        # Libraries have many functions called `search`.
        return takes_all and (_is_described(function, tool) or (registered and bool(fields) and fields == own))
    if fields is None or takes_all or registered or function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return True
    return not set(fields).isdisjoint(own) or len(own) in (1, len(fields))


def _is_described(function: FunctionType, tool: ToolDefinition) -> bool:
    summary = function.__doc__.split()[:8] if type(function.__doc__) is str else []
    return len(summary) > 1 and " ".join(summary[:4]) in " ".join(tool.description.split())
