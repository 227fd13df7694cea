"""Shrinks a scenario by taking out one part or one hazard at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.probe.scenarios.scenario import MILDER, Scenario, hazards_of


def shrink(scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> Scenario:
    """Return a scenario that still fails, and from which no single part or hazard can be taken."""
    passing: set[Scenario] = set()
    start = 0
    while True:
        # Taking the text from a reply would make it empty, which is another hazard.
        hazards = hazards_of(scenario)
        candidates = [each for each in _simpler(scenario) if each.turns and hazards_of(each) <= hazards]
        # Going on from the same place spares the steps that have just been tried in vain.
        for at in (*range(start, len(candidates)), *range(min(start, len(candidates)))):
            if candidates[at] not in passing and still_fails(candidates[at]):
                scenario, start = candidates[at], at
                break
            passing.add(candidates[at])
        else:
            return scenario


def _simpler(part: Any) -> Iterator[Any]:
    """Yield each value that is one step simpler, those that lose most first."""
    if isinstance(part, tuple):
        yield from (part[:at] + part[at + 1 :] for at in range(len(part)))
        for at, item in enumerate(part):
            yield from ((*part[:at], simpler, *part[at + 1 :]) for simpler in _simpler(item))
    elif isinstance(part, Struct):
        defaults = dict(zip(reversed(part.__struct_fields__), reversed(part.__struct_defaults__), strict=False))
        nested = {name: getattr(part, name) for name in defaults if isinstance(getattr(part, name), tuple)}
        unusual = {
            name: value for name, value in defaults.items() if name not in nested and getattr(part, name) != value
        }
        if len(unusual) > 1:
            yield replace(part, **unusual)
        for name, value in nested.items():
            yield from (replace(part, **{name: simpler}) for simpler in _simpler(value))
        yield from (replace(part, **{name: value}) for name, value in unusual.items())
        yield from (
            replace(part, **{name: MILDER[value]}) for name in unusual if (value := getattr(part, name)) in MILDER
        )
