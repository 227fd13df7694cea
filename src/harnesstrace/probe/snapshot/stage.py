"""Plays a snapshot's scenarios on one copy of a harness, and observes each."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harnesstrace.analysis.load_run import runs_in
from harnesstrace.probe.scenario_runner import scratch_folder
from harnesstrace.probe.scenarios.toolbox import Skip
from harnesstrace.probe.snapshot.behaviour import UNFINISHED, Behaviour, Item
from harnesstrace.probe.snapshot.choose import narrowed, plan_of
from harnesstrace.probe.snapshot.file import Snapshot
from harnesstrace.probe.snapshot.masks import Masks
from harnesstrace.probe.snapshot.observe import Observer
from harnesstrace.probe.targets import process_tree
from harnesstrace.probe.targets.trial import Target, Trial
from harnesstrace.probe.targets.worker import Worker, performer_for
from harnesstrace.probe.trial_scoring import copy_spans
from harnesstrace.settings.project import Project


class Stage:
    def __init__(self, target: Target, project: Project, scratch: Path, jobs: int) -> None:
        self._target, self._project, self._scratch, self._jobs = target, project, scratch, jobs
        self._performer = performer_for(target, scratch, shortened="back-offs")
        self._observer = Observer(Masks(project.redact), shortens=True)
        self.skipped: dict[str, str] = {}
        """By scenario, why it could not be played."""
        self.played = 0

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def start(self) -> None:
        """A second start shows whether a worker can run the program again, before it is asked to play in order."""
        self._performer.discover(self.new_folder())
        if self._is_warm:
            self._performer.discover(self.new_folder())

    @property
    def _is_warm(self) -> bool:
        return isinstance(self._performer, Worker) and self._performer.is_reused

    def close(self) -> None:
        self._performer.close()

    def play_all(self, snapshot: Snapshot, journal: Path | None) -> dict[str, Behaviour]:
        """A worker plays them in order, whatever the number of cores, since it may keep something of each."""
        with ThreadPoolExecutor(1 if self._is_warm else self._jobs) as pool:
            try:
                played = list(pool.map(lambda name: self.play(snapshot, name, journal), snapshot.entries))
            except BaseException:
                process_tree.interrupted.set()
                pool.shutdown(cancel_futures=True)
                raise
        return {name: steps for name, steps in zip(snapshot.entries, played, strict=True) if steps is not None}

    def play(self, snapshot: Snapshot, name: str, journal: Path | None = None) -> Behaviour | None:
        """Return None if the scenario cannot be played. Its spans are copied to the journal."""
        folder = self.new_folder()
        (spans := folder / "journal").mkdir()
        toolbox = self._target.toolbox(folder)
        if snapshot.entries[name].scenario is None:
            toolbox = narrowed(toolbox, snapshot.tools)
        try:
            trial = Trial(name, toolbox, plan_of(name, snapshot.entries[name].scenario, toolbox, folder), folder, spans)
            # What a command leaves behind shows only when the process ends.
            problem = (self._target if toolbox.commands else self._performer).play(trial)
            steps = self._observer.of_a_trial(trial.requests, runs_in(spans, self._project))
            if journal:
                copy_spans(spans, journal)
        except Skip as reason:
            self.skipped[name] = str(reason)
            return None
        finally:
            self.played += 1
            shutil.rmtree(folder, ignore_errors=True)
        return [*steps, Item(UNFINISHED, "it hung" if trial.requests else "it sent no request")] if problem else steps


@contextlib.contextmanager
def stage(target: Target, project: Project, jobs: int) -> Iterator[Stage]:
    """Each has a scratch folder of its own, so that a path which the masks miss is seen to vary."""
    with scratch_folder() as scratch, contextlib.closing(Stage(target, project, scratch, jobs)) as made:
        yield made
