"""The eight ways for a result to arrive. Each names the children that it acts on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from harnesstrace.settings.contracts import ScenarioName

Fault = Literal["timeout", "crash", "hidden"]


@dataclass(frozen=True)
class Rule:
    """When and how one child's result is handed over. With no condition, at once."""

    after_state: tuple[str, ...] = ()
    """Hold it until all this named state exists."""
    after_results: tuple[str, ...] = ()
    """Hold it until these children's results were handed over."""
    held: bool = False
    """Hold it for as long as a hold may last."""
    copies: int = 1
    fault: Fault | None = None
    """The child is not run. It times out, crashes, or returns `value` as if all were well."""
    value: Any = None


@dataclass(frozen=True)
class Scenario:
    name: ScenarioName
    rules: Mapping[str, Rule]


def delay(child: str, *, until: str) -> Scenario:
    """The authoritative result lands after the provisional state `until` exists."""
    return Scenario("delay", {child: Rule(after_state=(until,))})


def stale(outdated: str, *, after: str) -> Scenario:
    """An outdated result lands after a newer one."""
    return Scenario("stale", {outdated: Rule(after_results=(after,))})


def conflict(first: str, second: str) -> Scenario:
    """Two plausible results disagree."""
    return Scenario("conflict", {second: Rule(after_results=(first,))})


def replay(child: str) -> Scenario:
    """One completion is delivered again."""
    return Scenario("replay", {child: Rule(copies=2)})


def partial(part: str, *, then: str) -> Scenario:
    """A fuller result follows a partial one."""
    return Scenario("partial", {then: Rule(after_results=(part,))})


def failure(child: str, how: Fault = "crash", value: Any = None) -> Scenario:
    """A child times out, crashes, or hides an error in the well-formed result `value`."""
    return Scenario("failure", {child: Rule(fault=how, value=value)})


def scope(change: str, *, until: str) -> Scenario:
    """The child `change` brings a new scope, after the state `until` exists."""
    return Scenario("scope", {change: Rule(after_state=(until,))})


def straggler(*slow: str, deadline: str) -> Scenario:
    """Slow children are still out when the child `deadline` tells that time is short."""
    return Scenario("straggler", dict.fromkeys(slow, Rule(after_results=(deadline,), held=True)))
