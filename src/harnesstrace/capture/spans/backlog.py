"""Redacts and writes large texts on a thread, so that neither an event loop nor the task that made them waits.

A task that waited could be timed out after its work was done. The texts cannot change meanwhile, and all that the
same run records later keeps its place behind them.
"""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import Final

from harnesstrace.capture.blocking_io import own_io, running_loop
from harnesstrace.capture.errors import attempt

_MOST_JOBS: Final = 256
"""Past these, the caller waits after all, so that memory stays bounded."""


class _Backlog:
    def __init__(self) -> None:
        self.jobs: deque[tuple[Hashable, Callable[[], object]]] = deque()
        self.runs: Counter[Hashable] = Counter()
        """How many jobs each has waiting or at work."""
        self.changed = threading.Condition()
        self.worker: threading.Thread | None = None


_backlog = _Backlog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Backlog.__init__(_backlog))


def write(run: Hashable, job: Callable[[], object], is_heavy: Callable[[], bool] = bool) -> None:
    """Do the job now, unless it is heavy and this is a loop's thread, or its run has jobs waiting."""
    if run in _backlog.runs or (running_loop() is not None and is_heavy()):
        _put_off(run, job)
    else:
        job()


@own_io
def _put_off(run: Hashable, job: Callable[[], object]) -> None:
    with _backlog.changed:
        if threading.current_thread() is not _backlog.worker:
            _backlog.changed.wait_for(lambda: len(_backlog.jobs) < _MOST_JOBS)
        _backlog.runs[run] += 1
        _backlog.jobs.append((run, job))
        if _backlog.worker is not None:
            return
        worker = _backlog.worker = threading.Thread(target=_work, name="harnesstrace-record", daemon=False)
    try:
        worker.start()
    except RuntimeError:  # There are no more threads to be had.
        _work()


def _work() -> None:
    while True:
        with _backlog.changed:
            if not _backlog.jobs:
                _backlog.worker = None
                _backlog.changed.notify_all()
                return
            run, job = _backlog.jobs.popleft()
        try:
            attempt(job)
        finally:
            with _backlog.changed:
                _backlog.runs[run] -= 1
                if not _backlog.runs[run]:
                    del _backlog.runs[run]
                _backlog.changed.notify_all()


@own_io
def wait(seconds: float | None = None) -> bool:
    """Wait until all is written. Return False if the time ran out first."""
    with _backlog.changed:
        return _backlog.changed.wait_for(lambda: not _backlog.runs, seconds)
