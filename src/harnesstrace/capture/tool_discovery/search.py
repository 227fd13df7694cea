"""Decides, for one reply's open calls, which of the functions that are entered is each call's tool.

A function is recorded as it runs if it has the call's arguments and a claim to the tool's name. With only one of the
two it is a candidate, and is recorded afterwards if the model is shown its result.
"""

import inspect
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from types import CodeType, FrameType
from typing import Any, Final

from harnesstrace.capture import functions
from harnesstrace.capture.spans import code_locations, tracer
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.tool_discovery import candidates, frames
from harnesstrace.capture.tool_discovery.arguments import AskedArguments, Match, Parameters, parameters_of
from harnesstrace.capture.tool_discovery.execution import Execution, OpenCall
from harnesstrace.capture.tool_discovery.known_tools import KnownTool
from harnesstrace.capture.tool_discovery.names import ENTRY_METHODS, Claim, ToolName, functions_of
from harnesstrace.semconv import Kind

_MOST_RUNS: Final = 32
"""For each call. Further uses of the function are the harness's own, as in a loop over records."""
_MOST_LOOKS: Final = 100
"""A function that is entered more often than this, and twice for each call, is not looked at again."""


class Search:
    def __init__(self, calls: list[OpenCall]) -> None:
        self.calls: list[OpenCall] = []
        self.run = calls[0].parent.run
        self.is_open = True
        self.dispatchers: set[CodeType] = set()
        """The functions that were on the stack at the reply, or were given a call's arguments or its name."""
        self._packages: set[str] = set()
        """Those of the application, even where it is installed."""
        self.task: weakref.ref[Any] | None = None
        """The asyncio task that holds the reply."""
        self.was_handed_over = False
        self.hooks: list[Any] = []
        """Those that `contexts` has put on event loops for it."""
        self._looks: Counter[CodeType] = Counter()
        self.stepped_over: set[int] = set()
        """The ids of the frames that a profile function skips for it. A coroutine may outlast the search."""
        self.events = 0
        """How many it has cost so far, outside its executions."""
        self._registries: dict[tuple[str, object], set[CodeType]] = {}
        self._held: set[tuple[str, CodeType]] = set()
        """Each tool's name with the functions of an object of that name, once the object has been called."""
        self.add(calls)

    def add(self, calls: list[OpenCall]) -> None:
        """Take more calls of the same reply. Nothing is changed in place, since a tool's thread may be reading it."""
        self.calls = [*self.calls, *calls]
        by_tool: dict[str, list[OpenCall]] = {}
        for call in self.calls:
            call.search = self
            by_tool.setdefault(call.name, []).append(call)
        self._by_tool = by_tool
        self.tools = [each[0].tool for each in by_tool.values()]
        self.is_broad = any(call.is_searched for call in self.calls)
        """Every function is of interest, and not only those in `functions`."""
        self.functions = {code for tool in self.tools for code in tool.functions}
        self.path = self.tools[0].path if len(self.tools) == 1 else set().union(*(tool.path for tool in self.tools))
        stack = list(frames.stack_of(sys._getframe(1))) if self.is_broad else []
        self.dispatchers.update(each.f_code for each in stack)
        self._packages.update(map(_package_of, stack))

    def enter(self, frame: FrameType, *, elsewhere: bool = False) -> Execution | None:
        """Look at a function that is being entered, and return its execution if it may be a tool's.

        With `elsewhere`, it runs in a context that was not handed the reply, and may serve another user.
        """
        code = frame.f_code
        if not (self.is_broad or code in self.functions) or not code.co_flags & inspect.CO_OPTIMIZED:
            return None
        if code.co_name in ("__init__", "__new__") or (place := self._place()) is None:
            return None
        self._looks[code] += 1
        if self.has_seen_enough_of(code):
            return None
        given = parameters_of(code, frames.variables_of(frame))
        for calls in self._by_tool.values():
            if execution := self._enter_as(calls, frame, given, place, elsewhere):
                if not execution.call.tool.is_confirmed:
                    execution.path = {each.f_code.co_qualname for each in frames.stack_of(frame)}
                execution.call.executions.append(execution)
                return execution
        return None

    def _place(self) -> Span | None:
        """Return the parent for a span. Return None in another run, and in another tool, whose helper it would be."""
        here, parent = tracer.current(), self.calls[0].parent
        if here is None:
            return parent
        if here.run is not self.run:
            return None
        for span in here.lineage():
            if span is parent:
                break
            if span.kind in (Kind.EXECUTION, Kind.MODEL) and not span.ended:
                outer = self._execution_of(span)
                return span.parent if outer is not None and outer.claim is Claim.NEAR else None
        return here.parent if here.kind in (Kind.EXECUTION, Kind.MODEL) and here.ended else here

    def execution_around(self) -> Execution | None:
        """Return the execution of one of these calls inside which this code runs."""
        return self._execution_of(tracer.current())

    def _execution_of(self, span: Span | None) -> Execution | None:
        found: Execution | None = span.notes.get("execution") if span is not None else None
        return found if found is not None and found.call.search is self else None

    def may_lead_through(self, code: CodeType) -> bool:
        """Say whether the function may be a tool's, or may call one."""
        return self.is_broad or code.co_qualname in self.path

    def has_seen_enough_of(self, code: CodeType) -> bool:
        return self._looks[code] > _MOST_LOOKS + 2 * len(self.calls)

    def _enter_as(
        self, calls: list[OpenCall], frame: FrameType, given: Parameters, place: Span, elsewhere: bool
    ) -> Execution | None:
        """Try the function as the tool of these calls, which all have one name."""
        tool, code = calls[0].tool, frame.f_code
        if (not calls[0].is_searched and code not in tool.functions) or self._serves_another_tool(calls[0], given):
            return None
        outer = self.execution_around()
        call, match = _matching(calls, given, outer, AskedArguments.match)
        if not match and not elsewhere and self._belongs_to(tool, code, given):
            call, match = _matching(calls, given, outer, AskedArguments.match_declared)
        if _is_given_the_name(call, given) or (match and not call.asked.is_empty):
            self.dispatchers.add(code)
        claim = tool.functions.get(code) or self._claim_of(call, frame, given, match)
        if (outer is not None and not _outranks(outer, call, claim, match)) or _is_dispatch(code, tool, place):
            return None
        if not elsewhere and (claim is Claim.DECLARED or (match and claim >= Claim.NEAR)):
            return _recorded(call, frame, claim, given, match, place, outer)
        if not claim and match and not match.is_by_name and not self._is_the_applications(frame):
            return None
        return candidates.candidate_for(call, frame, claim, given, match, elsewhere)

    def _is_the_applications(self, frame: FrameType) -> bool:
        return functions.is_the_programs(frame.f_code.co_filename) or _package_of(frame) in self._packages

    def _serves_another_tool(self, call: OpenCall, given: Parameters) -> bool:
        """Say whether the function is given the name of another call's tool, and not this one's."""
        if _is_given_the_name(call, given):
            return False
        others = (each for each in given.named.values() if type(each) is str and each in self._by_tool)
        return any(name not in call.asked.raw for name in others)

    def _belongs_to(self, tool: KnownTool, code: CodeType, given: Parameters) -> bool:
        """Say whether more than its own name speaks for the function: an earlier call, or the tool's object."""
        if code in tool.functions or (tool.name.name, code) in self._held:
            return True
        return bool(tool.name.claim_by_object(code, given.receiver))

    def _claim_of(self, call: OpenCall, frame: FrameType, given: Parameters, match: Match | None) -> Claim:
        name = call.tool.name
        if name.declared:
            return Claim.DECLARED if name.is_declared(frame) else Claim.NONE
        claim = name.claim_by_name(frame.f_code)
        if claim and self._may_be_a_namesake(call, frame, given):
            claim = Claim.NAMESAKE
        if (name.name, frame.f_code) in self._held:
            claim = max(claim, _claim_of_an_entry(frame.f_code))
        if by_object := name.claim_by_object(frame.f_code, given.receiver):
            claim = max(claim, by_object)
            inner = (each.__code__ for each in functions_of(given.receiver))
            self._held.update((name.name, code) for code in inner if code.co_name not in ENTRY_METHODS)
        if by_object or claim >= Claim.NAMED:
            return claim
        is_worth_a_look = claim or functions.is_the_programs(frame.f_code.co_filename)
        if is_worth_a_look or (match and not call.asked.is_empty):
            return max(claim, self._registered_claim(call, frame))
        return claim

    def _may_be_a_namesake(self, call: OpenCall, frame: FrameType, given: Parameters) -> bool:
        """Libraries have many functions called `search`. And with no argument to follow, any `read` would do."""
        if _is_generated(frame):
            return True
        if not functions.is_the_programs(frame.f_code.co_filename):
            return call.asked.is_empty or _package_of(frame) not in self._packages
        if not call.asked.is_empty or given.receiver is None or frame.f_back is None:
            return False
        return _class_of(frame.f_code) != _class_of(frame.f_back.f_code)

    def _registered_claim(self, call: OpenCall, frame: FrameType) -> Claim:
        """Look for the function in a registry that its own module or its caller can see."""
        code, caller, name = frame.f_code, frame.f_back, call.tool.name
        places = [self._registered(name, id(frame.f_globals), frame.f_globals)]
        if caller is not None and not frames.is_ignored(caller.f_code.co_filename):
            places.append(self._registered(name, id(caller.f_globals), caller.f_globals))
            if caller.f_code.co_flags & inspect.CO_OPTIMIZED:
                places.append(self._registered(name, caller.f_code, caller))
        if not any(code in each for each in places):
            return Claim.NONE
        return _claim_of_an_entry(code)

    def _registered(self, name: ToolName, key: object, source: Mapping[str, Any] | FrameType) -> set[CodeType]:
        if (name.name, key) not in self._registries:
            variables = frames.variables_of(source) if isinstance(source, FrameType) else source
            self._registries[name.name, key] = {each.__code__ for each in name.registered_in(variables)}
        return self._registries[name.name, key]

    def conclude(self, call: OpenCall, shown: str | None) -> None:
        """Record the candidate whose result the model is now shown, and remember what was learnt of the tool."""
        tool = call.tool
        recorded = [each for each in call.executions if each.span is not None]
        confirmed = next((each for each in recorded if shown is not None and each.is_shown_in(shown)), None)
        # Where a function with the name and the arguments has run, a helper's result does not overrule it.
        if not recorded and shown is not None and (confirmed := candidates.source_of(shown, call.executions)):
            confirmed.record_afterwards()
            recorded = [confirmed]
        for execution in recorded:
            tool.add(execution.code, execution.claim, execution.path)
            tool.runs_elsewhere |= execution.is_elsewhere
            tool.is_handed_over |= self.was_handed_over
        tool.note_call(confirmed is not None)


def _is_dispatch(code: CodeType, tool: KnownTool, place: Span) -> bool:
    """Say whether it is a framework's code between a call, which the framework has reported, and its tool."""
    if place.kind is not Kind.TOOL or tool.name.declared or tool.name.claim_by_name(code):
        return False
    return not code_locations.is_the_programs(code.co_filename)


def _claim_of_an_entry(code: CodeType) -> Claim:
    """Return the claim of a function that a registry or a tool's object holds."""
    is_a_decorator = functions.takes_any_arguments(code) and bool(code.co_freevars)
    return Claim.NEAR if is_a_decorator else Claim.NAMED


def _matching(
    calls: list[OpenCall],
    given: Parameters,
    outer: Execution | None,
    find: Callable[[AskedArguments, Parameters], Match | None],
) -> tuple[OpenCall, Match | None]:
    """Return the call whose arguments the function was given, preferring one that has not yet run."""
    waiting = [outer.call] if outer is not None and outer.call in calls else calls
    for has_run in (False, True):
        for call in waiting:
            if bool(call.times_recorded) == has_run and (match := find(call.asked, given)):
                return call, match
    return min(waiting, key=lambda call: len(call.executions)), None


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_generated(frame: FrameType) -> bool:
    """Say whether `exec` made the function outside any module, as libraries do to copy a function's signature."""
    if frame.f_code.co_filename != "<string>":
        return False
    return functions.fields_of(sys.modules.get(str(frame.f_globals.get("__name__")))) is not frame.f_globals


def _class_of(code: CodeType) -> str:
    return code.co_qualname.rpartition(".")[0]


def _recorded(
    call: OpenCall,
    frame: FrameType,
    claim: Claim,
    given: Parameters,
    match: Match | None,
    place: Span,
    outer: Execution | None,
) -> Execution | None:
    if call.times_recorded >= _MOST_RUNS:
        return None
    execution = Execution(call, frame, claim, match.arguments if match else call.asked.select(given))
    execution.record(place, outer, call.id if match else None)
    return execution


def _is_given_the_name(call: OpenCall, given: Parameters) -> bool:
    """Say whether the function is given the tool's name, as a dispatcher is."""
    return any(type(each) is str and each == call.name for each in given.named.values())


def _outranks(outer: Execution, call: OpenCall, claim: Claim, match: Match | None) -> bool:
    """Say whether a function inside `outer` has the same call's arguments, and a better claim to be its tool."""
    return outer.call is call and match is not None and claim > outer.claim
