"""Scores the spans of one trial apart from all others."""

import shutil
import threading
from pathlib import Path

from harnesstrace.analysis.scorer import Scorer
from harnesstrace.ingest import read_spans
from harnesstrace.probe.scenarios.effects import FACT
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Project


class TrialScorer:
    """By the rules alone, with no judge. Any thread may use it."""

    def __init__(self, project: Project) -> None:
        self._scorer, self._lock = Scorer(project, scripted=True), threading.Lock()

    def failures_in(self, journal: Path) -> dict[str, str]:
        """Return each harness finding's criterion and message, by its signature."""
        files = sorted(map(str, journal.rglob("*.jsonl")))
        with self._lock:
            runs = self._scorer.score(read_spans(files)).runs if files else []
        return {each.signature: f"{each.criterion}: {each.message}" for run in runs for each in run.failures}


def copy_spans(journal: Path, to: Path) -> None:
    for file in journal.rglob("*.jsonl"):
        shutil.copy(file, to)


def probe_policy(project: Project, *, of_scenarios: bool = False) -> Project:
    """Keep only the policy's scoring keys, and turn the agent layer off, since a probe has no real task or model.

    A scenario refuses small requests as too long, which a harness with a budget of its own may rightly not trim.
    """
    own = project.settings.policy
    policy = Policy(
        pinned_facts=(FACT,),
        weights=own.weights,
        off=(*own.off, "agent", *["context/overflow-handled"] * of_scenarios),
        accept=own.accept,
        enforce=own.enforce,
        wording=own.wording,
        criteria=own.criteria,
    )
    return project._replace(settings=project.settings.model_copy(update={"policy": policy, "contracts": ()}))
