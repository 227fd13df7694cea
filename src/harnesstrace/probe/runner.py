"""Plays the provocations on a target, and leaves their spans in a journal."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from harnesstrace.probe.scenarios.provocations import PROVOCATIONS, Provocation
from harnesstrace.probe.scenarios.toolbox import Plan, Skip
from harnesstrace.probe.targets import process_tree
from harnesstrace.probe.targets.trial import ProbeError, Target, Trial
from harnesstrace.settings.settings_file import did_you_mean

JOINED = "+"
"""Between the names of provocations that share a conversation."""


@dataclass
class Played:
    trials: int = 0
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """The provocations, by the reason."""
    own_failures: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    """The provocations whose hazard did not arise."""


def select(only: Sequence[str]) -> list[Provocation]:
    names = [name.strip() for each in only for name in each.replace(JOINED, ",").split(",")]
    for name in names:
        if name not in PROVOCATIONS:
            raise ProbeError(f"no provocation is called {name!r}{did_you_mean(name, PROVOCATIONS)} (see --list)")
    return [each for each in PROVOCATIONS.values() if not names or each.name in names]


def play(
    target: Target,
    chosen: Sequence[Provocation],
    journal: Path,
    repeat: int,
    jobs: int,
    progress: Callable[[float, str], object],
) -> Played:
    played = Played()
    process_tree.interrupted.clear()
    with (
        tempfile.TemporaryDirectory(prefix="probe-", ignore_cleanup_errors=True) as scratch,
        ThreadPoolExecutor(jobs) as pool,
    ):
        folders = (Path(tempfile.mkdtemp(dir=scratch)).resolve() for _ in iter(int, 1))
        try:
            progress(0, "Starting the harness")
            target.discover(next(folders))
            trials = [trial for _ in range(repeat) for trial in _trials(target, chosen, folders, journal, played)]
            futures = {pool.submit(target.play, trial): trial for trial in trials}
            for future in as_completed(futures):
                if problem := future.result():
                    played.own_failures.append(
                        f"{futures[future].name}: the probe failed, so its verdicts are unknown: {problem}"
                    )
                elif futures[future].missed_its_hazard:
                    played.missed.append(futures[future].name)
                played.trials += 1
                progress(played.trials / len(trials), futures[future].name[:30])
        finally:
            process_tree.interrupted.set()
            pool.shutdown(cancel_futures=True)
            target.close()
    return played


def _trials(
    target: Target, chosen: Sequence[Provocation], folders: Iterator[Path], journal: Path, played: Played
) -> Iterator[Trial]:
    shared: Trial | None = None
    for provocation in chosen:
        joins = target.one_conversation and not provocation.ends_run
        folder = shared.folder if joins and shared else next(folders)
        toolbox = shared.toolbox if joins and shared else target.toolbox(folder)
        try:
            plan = provocation.plan(toolbox)
        except Skip as reason:
            if provocation.name not in (skipped := played.skipped.setdefault(str(reason), [])):
                skipped.append(provocation.name)
            continue
        if not joins:
            yield Trial(provocation.name, toolbox, plan, folder, journal)
        else:
            name, steps = (
                (f"{shared.name}{JOINED}{provocation.name}", shared.plan.steps) if shared else (provocation.name, [])
            )
            shared = Trial(name, toolbox, Plan([*steps, *plan.steps]), folder, journal)
    if shared:
        yield shared
