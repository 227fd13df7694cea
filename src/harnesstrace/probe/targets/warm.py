"""Plays provocations in workers, and again in a fresh process wherever one shows a failure that is new."""

import contextlib
import queue
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harnesstrace.probe.scenarios.toolbox import Toolbox
from harnesstrace.probe.targets.python import PythonTarget
from harnesstrace.probe.targets.trial import Trial
from harnesstrace.probe.targets.worker import Worker
from harnesstrace.probe.trial_scoring import TrialScorer, copy_spans


class WarmTarget:
    one_conversation = False

    def __init__(self, target: PythonTarget, scorer: TrialScorer, jobs: int) -> None:
        self._target, self._scorer, self._jobs, self.name = target, scorer, jobs, target.name
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._confirmed: set[str] = set()
        """The signatures of the failures that a fresh process has shown."""

    def discover(self, folder: Path) -> None:
        for _ in range(self._jobs):
            self._idle.put(Worker(self._target, folder.parent, shortened="none"))
        with self._worker() as worker:
            worker.discover(folder)

    def notices(self) -> list[str]:
        return self._target.notices()

    def toolbox(self, folder: Path) -> Toolbox:
        return self._target.toolbox(folder)

    def play(self, trial: Trial) -> str | None:
        assert trial.journal is not None
        if trial.toolbox.commands:  # What a command leaves behind shows only when the process ends.
            return self._target.play(trial)
        folder = Path(tempfile.mkdtemp(dir=trial.folder.parent))
        with self._worker() as worker:
            is_fresh = not worker.is_reused
            (spans := folder / "journal").mkdir()
            problem = worker.play(replace(trial, folder=folder, journal=spans))
        if not is_fresh and (problem or not self._scorer.failures_in(spans).keys() <= self._confirmed):
            shutil.rmtree(folder)
            (spans := trial.folder / "journal").mkdir()
            problem = self._target.play(replace(trial, journal=spans))
            self._confirmed.update(self._scorer.failures_in(spans))
        copy_spans(spans, trial.journal)
        return problem

    @contextlib.contextmanager
    def _worker(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
