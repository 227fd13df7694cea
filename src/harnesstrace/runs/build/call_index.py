"""Among very many open calls, the few that a step may belong to. It keeps joining linear."""

from collections.abc import Callable, Hashable
from typing import Final

from harnesstrace.runs.model.arguments import leaves, parse_arguments
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.wire.messages import Content

MANY_CALLS: Final = 16
"""Fewer calls are simply all looked at."""
_MOST_CLUES: Final = 4
_BEHIND, _AHEAD = 2, 6
_ANY: Final = ("any", "")
_Clue = tuple[str, str]


class CallIndex:
    def __init__(self, calls: list[ToolCall]) -> None:
        self._calls = calls
        self._by_clue: dict[_Clue, list[int]] = {}
        self._first_free: dict[tuple[_Clue, Hashable], int] = {}
        for at, call in enumerate(calls):
            for clue in {_ANY, ("name", call.name), *_clues_in(call.asked.raw if call.asked else None)}:
                self._by_clue.setdefault(clue, []).append(at)

    def near(
        self, name: str | None, arguments: Content | None, view: Hashable, is_taken: Callable[[ToolCall], object]
    ) -> list[ToolCall]:
        """Return, for each of a step's rarest values, the calls around the first free one that has it."""
        known = [clue for clue in _clues_in(arguments) if clue in self._by_clue]
        rarest = sorted(known, key=lambda clue: (len(self._by_clue[clue]), clue))[:_MOST_CLUES]
        named = ("name", name or "")
        found: set[int] = set()
        for clue in (*rarest, named if named in self._by_clue else _ANY):
            places, at = self._by_clue[clue], self._first_free.get((clue, view), 0)
            while at < len(places) and is_taken(self._calls[places[at]]):
                at += 1
            self._first_free[clue, view] = at
            found.update(places[max(0, at - _BEHIND) : at + _AHEAD])
        return [self._calls[at] for at in sorted(found)]


def _clues_in(arguments: Content | None) -> set[_Clue]:
    """Return the keys under which arguments are indexed: each value, and all values together."""
    if arguments is None:
        return set()
    if not isinstance(arguments, str):
        return {("digest", arguments.digest)}
    values = sorted(map(str, leaves(parse_arguments(arguments).value))) or [arguments]
    return {("all", "\n".join(values)), *(("value", value) for value in values)}
