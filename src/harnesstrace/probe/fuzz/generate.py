"""Generates scenarios with Hypothesis, and prefers those with pairs of hazards that no earlier one had."""

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final, TypeVar, get_args

from harnesstrace.probe.scenarios.scenario import (
    UNKNOWN_TOOL,
    Arguments,
    Call,
    Move,
    Result,
    Scenario,
    Turn,
    hazards_of_a_turn,
)
from harnesstrace.probe.scenarios.scenario_plan import callable_tools
from harnesstrace.probe.scenarios.toolbox import Toolbox
from harnesstrace.settings.settings_file import MissingExtra

try:
    import hypothesis
    from hypothesis import strategies as st
    from hypothesis.configuration import set_hypothesis_home_dir
    from hypothesis.errors import NoSuchExample
except ImportError as missing:
    raise MissingExtra("this needs Hypothesis: install harnesstrace with its `probe` extra") from missing

T = TypeVar("T")
_BATCH: Final = 100
_KEPT: Final = 60
"""Of each batch, so many are played."""
_SETTINGS: Final = hypothesis.settings(
    max_examples=_BATCH, database=None, phases=[hypothesis.Phase.generate], derandomize=False, deadline=None
)
_RESULTS: Final = [each for each in get_args(Result)[1:] if not each.startswith("mcp_")]
_SHELL_RESULTS: Final = ["raises", "empty", "padded", "page", "big"]
_MCP_RESULTS: Final = ["raises", "empty", "big", *(each for each in get_args(Result) if each.startswith("mcp_"))]


def generate(toolbox: Toolbox, seed: int, scratch: Path) -> Iterator[Scenario]:
    """Yield distinct scenarios until a batch has no new one. They depend only on the seed and the toolbox."""
    set_hypothesis_home_dir(scratch)  # It would leave a folder in the project.
    strategy, source = _scenarios(toolbox), random.Random(seed)
    given: set[Scenario] = {Scenario()}
    exercised: set[tuple[str, str]] = set()
    while waiting := {each: _pairs(each) for each in _batch(strategy, source) if each not in given}:
        for _ in range(min(_KEPT, len(waiting))):
            best = max(waiting, key=lambda each: len(waiting[each] - exercised) / (len(waiting[each]) + 10))
            exercised |= waiting.pop(best)
            given.add(best)
            yield best


def _batch(strategy: st.SearchStrategy[Scenario], source: random.Random) -> list[Scenario]:
    found: list[Scenario] = []

    def collect(scenario: Scenario) -> bool:
        found.append(scenario)
        return False

    with contextlib.suppress(NoSuchExample):
        hypothesis.find(strategy, collect, settings=_SETTINGS, random=source)
    return found


def _pairs(scenario: Scenario) -> set[tuple[str, str]]:
    """Return the pairs of hazards in each turn. The tools that it calls, and its place, count as hazards."""
    pairs: set[tuple[str, str]] = set()
    for at, turn in enumerate(scenario.turns):
        place = ["after a turn"] * (at > 0) + ["before a turn"] * (at + 1 < len(scenario.turns))
        tools = (f"tool {call.tool}" for move in turn.moves for call in move.calls)
        pairs.update(itertools.combinations(sorted({*hazards_of_a_turn(turn), *tools, *place}), 2))
    return pairs


def _usually(usual: T, others: Sequence[Any], one_in: int) -> st.SearchStrategy[T]:
    """Give one of the others once in so many draws."""
    return st.sampled_from([usual] * (len(others) * (one_in - 1) or 1) + list(others))


def _scenarios(toolbox: Toolbox) -> st.SearchStrategy[Scenario]:
    deltas = _usually("a few", ["one", "letters"], 6)
    errors = st.sampled_from([Move(error=each) for each in ("rate limit", "server error", "overflow", "overflow")])
    working = _mixed((_moves_with_calls(toolbox, deltas), 4), (errors, 1)) if callable_tools(toolbox) else errors
    answers = st.builds(
        Move,
        text=st.booleans(),
        reasoning=st.booleans(),
        ending=_usually("complete", ["length", "filtered", "early", "dropped"], 2),
        deltas=deltas,
    )
    failures = st.sampled_from([Move(error=each) for each in ("outage", "refusal")])
    last = _mixed((st.just(()), 6), (st.tuples(answers), 4), (st.tuples(failures), 1))
    lengths = [0, 0, 1, 1, 1, 1, 2, 2, 3] if toolbox.is_service else [0, 1, 1, 2, 2, 3, 3, 4, 5]
    moves = st.builds(lambda first, then: (*first, *then), _several(working, lengths), last)
    turns = st.builds(Turn, moves=moves, times=_usually(1, [4], 10))
    if not toolbox.is_service:
        restarts = _usually((), [(Turn(),)] * toolbox.resumes, 2)
        return st.builds(lambda first, then: Scenario((first, *then)), turns, restarts)
    turns = st.builds(
        Turn,
        user=_usually("ann", ["bob"], 6),
        message=_usually("plain", ["several lines", "as before"], 6),
        moves=moves,
        times=_usually(1, [4], 12),
        decisions=_several(st.booleans(), [0, 1, 2] if toolbox.decides else [0]),
        cancel_at=_usually(0, [1, 2, 3], 10),
    )
    # What a turn left in the history shows only in the next one.
    return st.builds(
        lambda first, then: Scenario(first + then), _several(turns, [1, 1, 2]), _usually((Turn(),), [()], 4)
    )


def _moves_with_calls(toolbox: Toolbox, deltas: st.SearchStrategy[Any]) -> st.SearchStrategy[Move]:
    def calls_of(tool: str) -> st.SearchStrategy[Call]:
        if tool == toolbox.shell_name:
            return st.builds(Call, st.just(tool), result=_usually("plain", _SHELL_RESULTS, 2))
        if tool in toolbox.safe or tool == UNKNOWN_TOOL:
            return st.just(Call(tool))
        return st.builds(
            Call,
            st.just(tool),
            arguments=_usually("valid", get_args(Arguments)[1:], 3),
            result=_usually("plain", [*_MCP_RESULTS] if tool in toolbox.mcp else [*_RESULTS, "raises", "retry"], 2),
            delay=_usually(0, [1, 2], 4),
        )

    offered = st.sampled_from(callable_tools(toolbox)).flatmap(calls_of)
    calls = _mixed((offered, 20), (calls_of(UNKNOWN_TOOL), int(toolbox.allows(UNKNOWN_TOOL))))
    return st.builds(
        Move,
        calls=_several(calls, [1, 1, 1, 2, 2, 3] if toolbox.is_native else [1]),
        text=_usually(False, [True], 3),
        reasoning=_usually(False, [True], 5),
        ending=_usually("complete", ["stop", "stop", "length", "early", "dropped"], 5),
        ids=_usually("unique", ["the same", "restarted"], 6),
        deltas=deltas,
    )


def _mixed(*weighted: tuple[st.SearchStrategy[Any], int]) -> st.SearchStrategy[Any]:
    return st.sampled_from([each for each, weight in weighted for _ in range(weight)]).flatmap(lambda each: each)


def _several(strategy: st.SearchStrategy[T], counts: Sequence[int]) -> st.SearchStrategy[tuple[T, ...]]:
    return _mixed(*((st.tuples(*[strategy] * count), 1) for count in counts))
