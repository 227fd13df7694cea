"""Plays generated scenarios in workers, shrinks each new failure, and confirms it in a fresh process."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from harnesstrace.probe.fuzz.generate import generate
from harnesstrace.probe.fuzz.shrink import shrink
from harnesstrace.probe.scenario_runner import ScenarioRunner
from harnesstrace.probe.scenarios.scenario import Scenario, hazards_of
from harnesstrace.probe.targets import process_tree
from harnesstrace.probe.targets.trial import Performer
from harnesstrace.probe.targets.worker import Worker, performer_for
from harnesstrace.probe.trial_scoring import copy_spans

_MOST_CAUSES: Final = 3
"""For one finding's signature. More would mostly be further ways to the same line of code."""
Progress = Callable[[float, str], object]


@dataclass
class Found:
    """The smallest scenario for one or more findings."""

    name: str
    scenario: Scenario
    failures: list[str]


@dataclass
class Fuzzed:
    generated: int = 0
    played: int = 0
    """With those that were played to shrink a failure."""
    found: list[Found] = field(default_factory=list)
    unconfirmed: int = 0
    unfinished: list[Found] = field(default_factory=list)
    """These hung, or ended the process."""
    is_warm: bool = True


class Search:
    def __init__(self, runner: ScenarioRunner, seed: int, count: int | None, jobs: int) -> None:
        """With a `count`, no more than so many scenarios are generated."""
        self._runner, self._seed, self._count = runner, seed, count
        self._workers = [performer_for(runner.target, runner.scratch, shortened="all") for _ in range(jobs)]
        self._lock, self._result = threading.Lock(), Fuzzed()
        self._causes: dict[str, list[Scenario]] = {}
        """By a finding's signature, the smallest scenarios that have it."""
        self._shrinking: set[str] = set()
        self._deadline = 0.0

    def run(self, seconds: float, journal: Path, progress: Progress) -> Fuzzed:
        """Search for so long. The spans of the ordinary scenario and of each confirmed one go to the journal."""
        process_tree.interrupted.clear()
        with ThreadPoolExecutor(len(self._workers)) as pool:
            try:
                self._search(pool, seconds, journal, progress)
                self._confirm(pool, journal, progress)
            finally:
                self._deadline = 0
                process_tree.interrupted.set()
                pool.shutdown(cancel_futures=True)
                for worker in self._workers:
                    worker.close()
        return self._result

    def _search(self, pool: ThreadPoolExecutor, seconds: float, journal: Path, progress: Progress) -> None:
        progress(0, "Starting the harness")
        list(pool.map(lambda each: each.discover(self._runner.new_folder()), dict.fromkeys(self._workers)))
        self._deadline = time.monotonic() + seconds
        with self._runner.played(Scenario(), "plain", self._workers[0]) as ordinary:
            copy_spans(ordinary.journal, journal)
        self._causes = {signature: [Scenario()] for signature in ordinary.failures}
        scenarios = generate(self._runner.target.toolbox(Path()), self._seed, self._runner.new_folder())
        scenarios = itertools.islice(scenarios, self._count)
        working = {pool.submit(self._work, worker, scenarios) for worker in self._workers}
        while working:
            done, working = wait(working, 0.25, FIRST_EXCEPTION)
            for each in done:
                each.result()
            state = f"{self._result.played} played, {len(self._causes)} kinds of failure"
            progress(min(1, 1 - (self._deadline - time.monotonic()) / seconds), state)
        self._result.is_warm = all(each.is_reused for each in self._workers if isinstance(each, Worker))

    def _work(self, worker: Performer, scenarios: Iterator[Scenario]) -> None:
        while time.monotonic() < self._deadline:
            with self._lock:
                if (scenario := next(scenarios, None)) is None:
                    break
                self._result.generated += 1
            for signature in self._failures(scenario, worker):
                if self._take(signature, scenario):
                    self._shrink(signature, scenario, worker)
        worker.close()

    def _failures(self, scenario: Scenario, worker: Performer) -> dict[str, str]:
        with self._runner.played(scenario, performer=worker) as outcome, self._lock:
            self._result.played += 1
            if outcome.problem and not process_tree.interrupted.is_set():
                self._result.unfinished.append(Found(f"unfinished-{scenario.key}", scenario, [outcome.problem]))
            return outcome.failures

    def _take(self, signature: str, scenario: Scenario) -> bool:
        """Say whether the caller is to shrink this failure: no known cause explains it, and nobody else is at it."""
        with self._lock:
            known = self._causes.get(signature, [])
            if signature in self._shrinking or len(known) >= _MOST_CAUSES:
                return False
            if any(_explains(each, scenario) for each in known):
                return False
            self._shrinking.add(signature)
            return True

    def _shrink(self, signature: str, scenario: Scenario, worker: Performer) -> None:
        def still_fails(simpler: Scenario) -> bool:
            return not process_tree.interrupted.is_set() and signature in self._failures(simpler, worker)

        smallest = shrink(scenario, still_fails)
        with self._lock:
            others = [each for each in self._causes.get(signature, []) if not _explains(smallest, each)]
            self._causes[signature] = [*others, smallest]
            self._shrinking.discard(signature)

    def _confirm(self, pool: ThreadPoolExecutor, journal: Path, progress: Progress) -> None:
        suspects: dict[Scenario, list[str]] = {}
        for signature, scenarios in sorted(self._causes.items()):
            for scenario in scenarios:
                suspects.setdefault(scenario, []).append(signature)

        def confirm(scenario: Scenario) -> Found | None:
            criterion = suspects[scenario][0].partition(":")[0]
            name = f"{criterion.rpartition('/')[2]}-{scenario.key}"
            with self._runner.played(scenario, name) as outcome:
                failures = [outcome.failures[each] for each in suspects[scenario] if each in outcome.failures]
                if failures:
                    copy_spans(outcome.journal, journal)
            return Found(name, scenario, failures) if failures else None

        # The smallest come first, and so become the findings' examples.
        futures = [pool.submit(confirm, each) for each in sorted(suspects, key=lambda each: len(hazards_of(each)))]
        for at, future in enumerate(futures):
            progress(at / len(futures), "Confirming in fresh processes")
            if found := future.result():
                self._result.found.append(found)
            else:
                self._result.unconfirmed += 1


def _explains(smallest: Scenario, other: Scenario) -> bool:
    return hazards_of(smallest) <= hazards_of(other)
