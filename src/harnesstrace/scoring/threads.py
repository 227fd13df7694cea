"""Which runs of a report read as one conversation."""

from collections.abc import Iterable

from harnesstrace.scoring.report_model import RunReport


def threads_of(runs: Iterable[RunReport]) -> dict[str, str]:
    """By each run's id, that of its conversation's first run. The runs are in order of start."""
    firsts: dict[str, str] = {}
    named: dict[str, str] = {}
    for run in runs:
        if run.conversation:
            firsts[run.id] = named.setdefault(run.conversation, run.id)
        else:
            firsts[run.id] = firsts.get(run.continues or "", run.id)
    return firsts
