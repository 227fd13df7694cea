"""Remembers which functions were found for a tool, and decides when a look through the heap is worth its time."""

import gc
import time
import weakref
from types import CodeType, FunctionType
from typing import Final

from harnesstrace.capture.finding import places
from harnesstrace.capture.finding.candidates import candidates
from harnesstrace.capture.finding.code_swaps import code_of, is_twin
from harnesstrace.wire.messages import ToolDefinition

_ALLOWANCE: Final = 0.5
_SHARE: Final = 0.01
"""Each kind of search takes at most `_ALLOWANCE` seconds, and this share of the time since recording began."""
_TRIES: Final = 3
"""A tool that was not found is looked for once more in the modules, and much later once more on the heap."""
_MOST_NAMES: Final = 2000
_MOST_FUNCTIONS: Final = 64


class _Known:
    def __init__(self, tool: ToolDefinition) -> None:
        self.tool = tool
        self.functions: list[weakref.ref[FunctionType]] = []
        self.codes: list[CodeType] = []
        self.misses = 0
        self.is_lasting = False
        """They are no closures, which each conversation may make anew."""
        self.looked_for: int | None = None


class Searcher:
    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}
        self._began = time.monotonic()
        self._spent = {False: 0.0, True: 0.0}
        """On first searches, and on those for new closures, so that neither starves the other."""

    def definition(self, name: str) -> ToolDefinition | None:
        """As it was when the tool was first looked for."""
        return known.tool if (known := self._known.get(name)) else None

    def functions_of(self, tool: ToolDefinition, conversation: int) -> list[FunctionType]:
        if tool.name not in self._known and len(self._known) >= _MOST_NAMES:
            return []
        known = self._known.get(tool.name) or self._known.setdefault(tool.name, _Known(tool))
        found = [function for each in known.functions if (function := each())]
        if (found and known.is_lasting) or known.looked_for == conversation or known.misses >= _TRIES:
            return found
        now, again = time.monotonic(), bool(known.codes)
        allowance = _ALLOWANCE if known.misses < _TRIES - 1 else 0
        if self._spent[again] > allowance + _SHARE * (now - self._began):
            return found
        found = (_made_from(known.codes) if known.codes else _search(tool, known.misses != 1))[-_MOST_FUNCTIONS:]
        self._spent[again] += time.monotonic() - now
        known.functions, known.looked_for = [weakref.ref(each) for each in found], conversation
        known.codes = known.codes or list({code_of(each) for each in found})
        known.misses += not known.codes
        known.is_lasting = not any("<locals>" in code.co_qualname for code in known.codes)
        return found


def _made_from(codes: list[CodeType]) -> list[FunctionType]:
    """The closures that now have this code."""
    return [each for each in gc.get_referrers(*codes) if type(each) is FunctionType and not is_twin(each)]


def _search(tool: ToolDefinition, on_the_heap: bool) -> list[FunctionType]:
    nearby = candidates(tool, places.in_modules())
    if nearby.likely or not on_the_heap:
        return nearby.likely or nearby.near
    anywhere = candidates(tool, places.on_the_heap())
    return anywhere.likely or anywhere.near
