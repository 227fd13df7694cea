"""In the agent's process: finds the functions of the tools that nothing watches, so that they get stubs too."""

import functools
import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any, Final

from harnesstrace.capture import session
from harnesstrace.capture.patch.observer import Call
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.spans.tool_results import returning
from harnesstrace.capture.tool_discovery.arguments import AskedArguments, Parameters
from harnesstrace.capture.tool_discovery.known_tools import fields_in
from harnesstrace.capture.tool_discovery.names import declared_functions
from harnesstrace.capture.tool_discovery.open_calls import prompt_of
from harnesstrace.probe.stubs import code_swaps, heap
from harnesstrace.probe.stubs.candidates import Found, candidates, parameters_of, recorded_functions
from harnesstrace.probe.trial_files import read_json, write_json
from harnesstrace.wire.messages import ToolDefinition
from harnesstrace.wire.model_request import ModelRequest

_LISTED: Final = re.compile(
    r"""(?:^[-*>\d. ]{0,6}(?:def |Tool Name: )?|"name": ?")([A-Za-z_]\w{2,60})[:("\n]""", re.MULTILINE
)
"""A name as a prompt lists its tools."""
_TYPES: Final = {"int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}


class FoundTools:
    def __init__(self, record: Path, safe: Collection[str], stop: Callable[[str], object], may_guess: bool) -> None:
        """`record` tells the trial's other processes which functions were found.

        Without `may_guess`, only those that the setting `tools` names get a stub.
        """
        self._may_guess = may_guess
        self._record, self._safe, self._stop = record, safe, stop
        self._real: dict[str, list[str]] = read_json(record, {})
        """By their file, the qualified names of the functions that must not run."""
        self.has_closures = False
        self.sure: set[str] = set()
        """Every function that may stand behind these is observed."""
        self.listed: dict[str, dict[str, Any]] = {}
        """The schemas of the tools that a prompt lists, from their functions."""
        self.recorded: dict[str, set[tuple[str, str]]] = {}
        """In a replay, the functions that each tool was seen to run: their files' names, and their qualified names."""
        self._observed: set[FunctionType] = set()
        if self._real:
            sys.addaudithook(self._on_import)

    def _on_import(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and os.path.abspath(getattr(arguments[0], "co_filename", "")) in self._real:
            self._guard()

    def _guard(self) -> None:
        """Stop the agent if it enters a found function's copy with no stub, as in a child process or a closure."""
        names = {name for names in self._real.values() for name in names}

        def before_a_call(frame: FrameType, event: str, _argument: object) -> None:
            code = frame.f_code
            if event != "call" or code.co_qualname not in names or code_swaps.is_swapped(code):
                return
            if code.co_qualname in self._real.get(os.path.abspath(code.co_filename), ()):
                self._stop(f"it ran a copy of {code.co_name} with no stub: put @harnesstrace.tool on that function")

        threading.setprofile(before_a_call)
        sys.setprofile(before_a_call)

    def withdraw(self) -> None:
        """Restore the functions, for a process that goes on after the trial."""
        for function in self._observed:
            code_swaps.swap_out(function)
        tracer.watched_tools -= self.sure
        if self.has_closures:
            threading.setprofile(None)
            sys.setprofile(None)

    def cover(self, request: ModelRequest, watched: Collection[str]) -> None:
        offered = [tool for tool in request.tool_definitions() if tool.type == "function"]
        tools = offered or [ToolDefinition(name) for name in dict.fromkeys(_LISTED.findall(prompt_of(request)))]
        tools = [tool for tool in tools if not offered or tool.name not in watched or tool.name in self.sure]
        if not tools:
            return
        if self.has_closures:
            sys.setprofile(None)  # The guard would slow the search, which runs no code of the program's.
        try:
            self._search(tools, watched, are_offered=bool(offered))
        finally:
            if self.has_closures:
                self._guard()

    def _search(self, tools: list[ToolDefinition], watched: Collection[str], are_offered: bool) -> None:
        everywhere = functools.cache(heap.on_the_heap)
        declared = session.active.settings.tools if session.active else {}
        for tool in tools:
            is_free = tool.name in self.sure or tool.name not in watched
            if tool.name in declared:
                found = Found(declared_functions(declared[tool.name]), [])
                is_sure = bool(found.likely) and all(map(code_swaps.can_be_swapped, found.likely))
            elif self._may_guess or not are_offered:
                found = candidates(tool, everywhere())
                is_sure = self._may_guess and any(_takes(each, tool) for each in found.likely or found.near)
                if self._may_guess and (seen := recorded_functions(self.recorded.get(tool.name, ()), everywhere())):
                    found, is_sure = Found([*seen, *found.likely], found.near), True
            else:
                continue
            if not are_offered and found.likely:
                self.listed[tool.name] = _schema_of(found.likely[0])
            if is_free and is_sure:
                self._observe(tool, [*found.likely, *found.near])
        write_json(self._record, self._real)

    def _observe(self, tool: ToolDefinition, functions: list[FunctionType]) -> None:
        self.sure.add(tool.name)
        tracer.watched_tools.add(tool.name)
        self._observed |= {each for each in functions if code_swaps.swap_in(each, functools.partial(_execute, tool))}
        for code in (each.__code__ for each in functions if tool.name not in self._safe):
            self._real.setdefault(os.path.abspath(code.co_filename), []).append(code.co_qualname)
            self.has_closures |= "<locals>" in code.co_qualname


def _execute(tool: ToolDefinition, call: Call) -> Iterator[Span | None]:
    given = {name: value for name, value in call.arguments().items() if name not in ("self", "cls")}
    # A schema that lists no properties allows any.
    fields = fields_in(tool) if "properties" in (tool.parameters or {}) else None
    arguments = AskedArguments("{}", fields).select(Parameters(given, {}, call.argument("self")))
    return returning(call, tracer.execution(tool.name, arguments))


def _takes(function: FunctionType, tool: ToolDefinition) -> bool:
    """Say whether the function's parameters fit the tool's schema."""
    fields, own = fields_in(tool), parameters_of(function)
    return fields is None or set(fields) <= set(own) or len(own) <= 1


def _schema_of(function: FunctionType) -> dict[str, Any]:
    names = parameters_of(function)
    kinds = {name: function.__annotations__.get(name) for name in names}
    fields = {
        name: {"type": _TYPES.get(str(getattr(kind, "__name__", kind)), "string")} for name, kind in kinds.items()
    }
    required = names[: len(names) - len(function.__defaults__ or ()) - len(function.__kwdefaults__ or ())]
    return {"type": "object", "properties": fields, "required": required}
