"""A snapshot as a test."""

import io
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Final

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.scoring.gates import behaviour_gates
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.project import load_project

UPDATE_VARIABLE: Final = "HARNESSTRACE_UPDATE_SNAPSHOTS"


def check_snapshot(
    path: str | os.PathLike[str],
    *,
    command: Sequence[str] = (),
    turn: str | None = None,
    decide: str | None = None,
    harness: str | None = None,
    scenarios: Sequence[str | os.PathLike[str]] = (),
    safe: Collection[str] = (),
    update: bool = False,
    timeout: float | None = None,
) -> Report:
    """Do as `harnesstrace probe --snapshot` does, and raise `AssertionError` if the behaviour differs or is not stored.

    With `update`, or under `pytest --harnesstrace-update`, the snapshot is written instead.
    """
    __tracebackhide__ = True
    # Recording and stories need none of this, which takes long to import.
    from harnesstrace.probe.scenario_runner import scratch_folder
    from harnesstrace.probe.snapshot.check import SnapshotCheck
    from harnesstrace.probe.targets.choice import play_on, target_of_a_test
    from harnesstrace.probe.trial_scoring import probe_policy
    from harnesstrace.report import terminal

    update = update or os.environ.get(UPDATE_VARIABLE) == "1"
    if not (update or os.path.exists(path)):
        raise AssertionError(f"there is no snapshot at {path}: write it with `pytest --harnesstrace-update`")
    project = load_project()
    target = target_of_a_test(project, command, turn, decide, harness, safe, timeout)
    project = probe_policy(project, of_scenarios=True)
    check = SnapshotCheck(Path(path), update, list(map(Path, scenarios)), project, os.cpu_count() or 1)
    with scratch_folder() as journal:
        play_on(target, lambda each: check.play(each, journal))
        report = score_dumps([str(journal)], Scorer(project, scripted=True))
    check.conclude(report)
    report.gates = list(behaviour_gates(report))
    if not all(gate.passed for gate in report.gates):
        terminal.write(report, message := io.StringIO())
        raise AssertionError(f"{message.getvalue()}\nIf that is meant, run `pytest --harnesstrace-update`.")
    return report
