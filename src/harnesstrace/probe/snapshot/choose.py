"""Chooses the scenarios of a snapshot, and plans each one so that it is the same whenever it is played."""

import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

from harnesstrace.probe.scenarios.provocations import PROVOCATIONS
from harnesstrace.probe.scenarios.scenario import Call, Move, Scenario, Turn, load
from harnesstrace.probe.scenarios.scenario_plan import ScenarioPlan, callable_tools
from harnesstrace.probe.scenarios.toolbox import Plan, Skip, Toolbox
from harnesstrace.probe.snapshot.file import Entry, Snapshot

_SAMPLE: Final = 12
"""Generated scenarios. Each adds about a kilobyte for a person to review."""
_SEED: Final = 1
_GENERATED: Final = "generated-"
_LEFT_OUT: Final = ("background", "slow-subagent", "terminal", "timeout")
"""What a harness does in these provocations depends on the clock."""


def narrowed(toolbox: Toolbox, tools: Sequence[str]) -> Toolbox:
    """Keep a tool that has been added since from taking the place of the one that a provocation called."""
    known = {name: toolbox.tools[name] for name in tools if name in toolbox.tools}
    return replace(toolbox, tools=known or toolbox.tools, effects={}, commands=[])


def plan_of(name: str, scenario: Scenario | None, toolbox: Toolbox, folder: Path) -> Plan:
    """Raises `Skip`."""
    if scenario is not None:
        numbers = itertools.count(1001 + zlib.crc32(name.encode()) % 9000 * 100)
        return ScenarioPlan(scenario, toolbox, folder, numbers).plan
    if name not in PROVOCATIONS:
        raise Skip("this release has no such provocation")
    return PROVOCATIONS[name].plan(toolbox)


def saved_scenarios(files: Sequence[Path]) -> dict[str, Scenario]:
    return {f"saved-{_plain(file.stem)}": load(file) for file in files}


def choose(toolbox: Toolbox, earlier: Snapshot | None, saved: dict[str, Scenario], scratch: Path) -> Snapshot:
    """Return a snapshot with no steps yet. It keeps those of the earlier scenarios that can still be played."""
    tools = sorted(toolbox.tools, key=lambda name: earlier is not None and name not in earlier.tools)
    chosen: dict[str, Scenario | None] = {name: None for name in PROVOCATIONS if name not in _LEFT_OUT}
    chosen |= {f"call-{_plain(name)}": _calls(name) for name in callable_tools(toolbox)}
    chosen |= {name: each.scenario for name, each in earlier.entries.items()} if earlier else {}
    chosen = {
        name: each for name, each in (chosen | saved).items() if _is_playable(name, each, narrowed(toolbox, tools))
    }
    if (missing := _SAMPLE - sum(name.startswith(_GENERATED) for name in chosen)) > 0:
        fresh = (each for each in _generated(toolbox, scratch) if f"{_GENERATED}{each.key}" not in chosen)
        chosen |= {f"{_GENERATED}{each.key}": each for each in itertools.islice(fresh, missing)}
    return Snapshot(tools, {name: Entry(each) for name, each in chosen.items()})


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)


def _is_playable(name: str, scenario: Scenario | None, toolbox: Toolbox) -> bool:
    try:
        plan_of(name, scenario, toolbox, Path())
    except Skip:
        return False
    return True


def _calls(tool: str) -> Scenario:
    """Call a tool with its required arguments beside some words, and then with all of them."""
    moves = Move((Call(tool),), text=True), Move((Call(tool, "every field", "padded"),))
    return Scenario((Turn(moves=moves),))


def _generated(toolbox: Toolbox, scratch: Path) -> Iterator[Scenario]:
    """Yield short scenarios in which nothing races. A cancel does, and so do calls that finish late."""
    from harnesstrace.probe.fuzz.generate import generate

    for each in itertools.islice(generate(toolbox, _SEED, scratch), 50 * _SAMPLE):
        is_short = sum(len(turn.moves) * turn.times for turn in each.turns) <= 4
        if is_short and not any(turn.cancel_at for turn in each.turns) and not any(call.delay for call in each.calls):
            yield each
