"""A saved scenario as a regression test."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.report.text import one_line
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.project import load_project


def play_scenario(
    path: str | os.PathLike[str],
    *,
    command: Sequence[str] = (),
    turn: str | None = None,
    decide: str | None = None,
    harness: str | None = None,
    safe: Collection[str] = (),
    timeout: float = 120,
) -> Report:
    """Play a scenario that `probe --fuzz` saved, in the sandbox, and raise `AssertionError` on a harness finding.

    Give `command`, `harness`, or `turn` and perhaps `decide`. All mean what the options of `harnesstrace probe` do.
    """
    __tracebackhide__ = True
    # Recording and stories need none of this, which takes long to import.
    from harnesstrace.probe.scenario_runner import play_saved, scratch_folder
    from harnesstrace.probe.scenarios.dialogue import dialogue
    from harnesstrace.probe.scenarios.scenario import load
    from harnesstrace.probe.targets.choice import play_on, target_of_a_test
    from harnesstrace.probe.trial_scoring import TrialScorer, probe_policy

    project = load_project()
    target = target_of_a_test(project, command, turn, decide, harness, safe, timeout)
    project = probe_policy(project, of_scenarios=True)
    with scratch_folder() as journal:
        notices = play_on(target, lambda each: play_saved(each, TrialScorer(project), journal, [Path(path)]))
        report = score_dumps([str(journal)], Scorer(project, scripted=True))
    report.notices += notices
    if failures := [f"{each.criterion}: {each.message}" for run in report.runs for each in run.failures]:
        story = (f"  {who}: {does}" for who, does in dialogue(load(Path(path))))
        raise AssertionError("\n".join(map(one_line, (*dict.fromkeys(failures), f"in {path}:", *story))))
    return report
