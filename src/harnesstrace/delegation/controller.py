"""Wraps a workflow's own dispatch in a test, and decides when each result arrives."""

import asyncio
import concurrent.futures
import json
import random
import threading
import time
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any, Final, Literal, Self

from harnesstrace.capture.spans import tracer
from harnesstrace.delegation.child import Child
from harnesstrace.delegation.declaring import declare
from harnesstrace.delegation.scenarios import Rule, Scenario
from harnesstrace.semconv import Kind
from harnesstrace.settings.contracts import Contract

REPLAN: Final = (
    "Before you act, rebuild your plan: say what this result changes, what stays, and what must be checked anew."
)


@dataclass(frozen=True)
class Delivery:
    child: str
    value: Any
    error: BaseException | None
    number: int
    """1, or more if the same result is delivered again."""
    why: str
    """What ended its hold."""
    instruction: str = ""

    @property
    def text(self) -> str:
        """A message for the parent's model. A harness may as well write its own from the fields."""
        body = self.value if isinstance(self.value, str) else json.dumps(self.value, ensure_ascii=False, default=repr)
        head = f"[{self.child}{', a repeat' * (self.number > 1)}]"
        if self.error is not None:
            body = f"failed: {type(self.error).__name__}: {self.error}"
        return f"{head} {body}\n{self.instruction}".strip()


class Controller:
    """Delivers children's results in an order that the seed and the parent's actions set, never the children's speed.

    Args:
        delivery: `batched` hands over all results together; `async` hands over one at a time, by the scenario.
        state: what exists, by name. By default, what `harnesstrace.state()` has recorded in this run.
        replan: add `REPLAN` to every result.
        max_actions: a hold ends after so many of the parent's polls.
        max_seconds: a hold ends after this time too, and a child that takes longer is a fault of the controller.
    """

    def __init__(
        self,
        scenario: Scenario | None = None,
        delivery: Literal["batched", "async"] = "async",
        *,
        contracts: Iterable[Contract] = (),
        seed: int = 0,
        state: Container[str] | None = None,
        replan: bool = False,
        max_actions: int = 8,
        max_seconds: float = 60,
    ) -> None:
        if delivery not in ("batched", "async"):
            raise ValueError(f"delivery is {delivery!r}; use 'batched' or 'async'")
        self._rules = dict(scenario.rules) if scenario else {}
        self._batched, self._contracts, self._state = delivery == "batched", tuple(contracts), state
        self._instruction, self._max_actions, self._max_seconds = REPLAN * replan, max_actions, max_seconds
        self._seed = seed
        self._lock = threading.RLock()
        self._waiting: list[Child] = []
        self._dispatched: list[str] = []
        self._delivered: set[str] = set()
        self._actions = 0

    def __enter__(self) -> Self:
        if (here := tracer.current()) is not None:
            if "delivery" not in here.run.labels and not (root := list(here.lineage())[-1]).ended:
                tracer.label(root, {"delivery": "batched" if self._batched else "async"})
            self._state = here.run.states if self._state is None else self._state
        declare(*self._contracts)
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.pending:
            self.cancel(name)

    @property
    def pending(self) -> list[str]:
        with self._lock:
            return [child.name for child in self._waiting]

    def dispatch(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        """Start a child: a coroutine function as a task of the running loop, any other in a thread."""
        with self._lock:
            # A child that is dispatched again, as after a failure, is left alone.
            rule = Rule() if name in self._dispatched else self._rules.get(name, Rule())
            child = Child(name, [*args, *kwargs.values()] or None, rule, self._actions)
            self._dispatched.append(name)
            self._waiting.append(child)
        child.start(function, args, kwargs)

    def cancel(self, name: str) -> None:
        with self._lock:
            for child in [child for child in self._waiting if child.name == name]:
                self._waiting.remove(child)
                child.cancel()

    def poll(self, *, idle: bool = False) -> list[Delivery]:
        """Return the results that are due. Call it before each model call; with `idle` if the parent can only wait."""
        due = self._due(idle)
        concurrent.futures.wait([child.future for child, _ in due], self._max_seconds)
        return self._deliver(due)

    async def apoll(self, *, idle: bool = False) -> list[Delivery]:
        """`poll`, for a parent whose children are tasks of its own loop."""
        if due := self._due(idle):
            await asyncio.wait([asyncio.wrap_future(child.future) for child, _ in due], timeout=self._max_seconds)
        return self._deliver(due)

    def _due(self, idle: bool) -> list[tuple[Child, str]]:
        with self._lock:
            self._actions += 1
            order = sorted(
                self._waiting,
                key=lambda child: (child.deliveries, random.Random(f"{self._seed} {child.name}").random()),
            )
            if self._batched:
                return [(child, "batch") for child in order]
            ready = [(child, why) for child in order if (why := self._release_reason(child))]
            # An idle parent will never make a condition true, so a hold would be a deadlock.
            unblocked = sorted(order, key=lambda child: any(name in self.pending for name in child.rule.after_results))
            return (ready or [(child, "the parent was idle") for child in unblocked if idle])[:1]

    def _release_reason(self, child: Child) -> str | None:
        rule, (actions, since) = child.rule, child.since
        exists = all(name in (self._state or ()) for name in rule.after_state)
        if child.deliveries:
            return "a replay"
        if exists and not rule.held and self._delivered.issuperset(rule.after_results):
            return "its condition held" if rule.after_state or rule.after_results else "no hold"
        if self._actions - actions > self._max_actions:
            return "the limit on actions"
        return "the limit on time" if time.monotonic() - since > self._max_seconds else None

    def _deliver(self, due: list[tuple[Child, str]]) -> list[Delivery]:
        deliveries = []
        with self._lock:
            for child, why in due:
                if child not in self._waiting:
                    continue
                if not child.future.done():
                    tracer.event(Kind.CONTROLLER_FAULT, f"{child.name} did not finish in {self._max_seconds:g} s")
                    child.settle(None, TimeoutError(f"{child.name} did not finish"))
                value, error = child.deliver(why)
                self._delivered.add(child.name)
                if self._batched or child.deliveries >= child.rule.copies:
                    self._waiting.remove(child)
                deliveries.append(Delivery(child.name, value, error, child.deliveries, why, self._instruction))
        return deliveries
