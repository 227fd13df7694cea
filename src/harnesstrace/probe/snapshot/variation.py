"""Finds what varies between two plays of the same thing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from harnesstrace.probe.snapshot.behaviour import Behaviour, Item, Sent, Setup, Step
from harnesstrace.probe.snapshot.pairing import paired, same_setup
from harnesstrace.probe.snapshot.wildcards import ONE_WORD, around_wildcards, lead_ins, merged, with_wildcards_after
from harnesstrace.wire.jsontext import as_text


def steady_parts(first: Mapping[str, Behaviour], second: Mapping[str, Behaviour]) -> dict[str, Behaviour]:
    """Return each behaviour with wildcards where its two plays differ. Leave it out if they took other steps."""
    setups = _Setups()
    found = {name: _steady(steps, second[name], setups) for name, steps in first.items()}
    steady = {name: list(map(setups.widened, steps)) for name, steps in found.items() if steps is not None}
    starts: dict[str, set[str]] = {}
    for label, value in _items_of(steady.values()):
        if isinstance(value, str) and ONE_WORD in value:
            starts.setdefault(label, set()).update(lead_ins(value))
    return {name: [_widened(step, starts) for step in steps] for name, steps in steady.items()}


def _widened(step: Step, starts: Mapping[str, set[str]]) -> Step:
    """A value that was the same twice still varies, if it did so after the same words elsewhere."""
    if isinstance(step, Sent):
        return step._replace(messages=[_widened_item(each, starts) for each in step.messages])
    return _widened_item(step, starts)


def _widened_item(item: Item, starts: Mapping[str, set[str]]) -> Item:
    if item.label not in starts or not isinstance(item.value, str):
        return item
    return Item(item.label, with_wildcards_after(item.value, sorted(starts[item.label])))


def _items_of(behaviours: Iterable[Behaviour]) -> Iterable[Item]:
    steps = (step for each in behaviours for step in each)
    return {id(item): item for step in steps for item in (step.messages if isinstance(step, Sent) else [step])}.values()


class _Setups:
    """A value that is drawn from a few is often the same twice, so what varies in one scenario varies in all."""

    def __init__(self) -> None:
        self._varying: list[Setup] = []

    def merge(self, one: Setup, other: Setup) -> Setup | None:
        if same_setup(one, other):
            return one
        if (one.tools.keys(), one.settings.keys()) != (other.tools.keys(), other.settings.keys()):
            return None
        setup = Setup(merged(one.system, other.system), merged(one.tools, other.tools), {})
        setup.settings = merged(one.settings, other.settings)
        if setup not in self._varying:
            self._varying.append(setup)
        return setup

    def widened(self, step: Step) -> Step:
        if not isinstance(step, Sent):
            return step
        wider = (each for each in self._varying if same_setup(each, step.setup))
        return step._replace(setup=max((step.setup, *wider), key=lambda each: len(list(_in_a_setup(each)))))


def _steady(one: Behaviour, other: Behaviour, setups: _Setups) -> Behaviour | None:
    found: Behaviour = []
    for _, old, new in paired(one, other):
        if isinstance(old, Sent) and isinstance(new, Sent):
            setup = setups.merge(old.setup, new.setup)
            if setup is None or [each.label for each in old.messages] != [each.label for each in new.messages]:
                return None
            found.append(Sent(setup, list(map(_merged_item, old.messages, new.messages))))
        elif isinstance(old, Item) and isinstance(new, Item) and old.label == new.label:
            found.append(_merged_item(old, new))
        else:
            return None
    return found


def _merged_item(one: Item, other: Item) -> Item:
    return one if one == other else Item(one.label, merged(one.value, other.value))


def varying_values(behaviours: Sequence[Behaviour]) -> list[str]:
    """Say where the wildcards are, with one example for each place."""
    setups = {id(step.setup): step.setup for steps in behaviours for step in steps if isinstance(step, Sent)}
    in_setups = (each for setup in setups.values() for each in _in_a_setup(setup))
    found: dict[str, str] = {}
    for place, example in (*in_setups, *_in(_items_of(behaviours))):
        found.setdefault(place, example)
    return [f"{place}: {example}" for place, example in found.items()]


def _in_a_setup(setup: Setup) -> Iterator[tuple[str, str]]:
    yield from _in([("system prompt", setup.system)])
    yield from _in((f"tool {name}", each) for name, each in setup.tools.items())
    yield from _in((f"setting {name}", each) for name, each in setup.settings.items())


def _in(places: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, str]]:
    return ((place, example) for place, value in places for example in around_wildcards(as_text(value)))
