"""Sets two snapshots side by side."""

from harnesstrace.probe.scenarios.dialogue import dialogue
from harnesstrace.probe.scenarios.provocations import PROVOCATIONS
from harnesstrace.probe.snapshot.changes import Seen, changes_between
from harnesstrace.probe.snapshot.file import Entry, Snapshot
from harnesstrace.probe.snapshot.variation import varying_values
from harnesstrace.scoring.report_model import BehaviourChanges


def seen_in(snapshot: Snapshot) -> dict[str, Seen]:
    entries = snapshot.entries.items()
    return {name: Seen(entry.steps, entry.findings) for name, entry in entries if entry.steps is not None}


def compare_snapshots(old: Snapshot, new: Snapshot, against: str) -> BehaviourChanges:
    """Compare the scenarios that both have. `against` names the old one."""
    before, after = seen_in(old), seen_in(new)
    both = {name: before[name] for name in after if name in before}
    both = {name: seen for name, seen in both.items() if old.entries[name].scenario == new.entries[name].scenario}
    changes = changes_between(both, after)
    for change in changes:
        change.story = _story(change.places[0], old.entries[change.places[0]])
    varying = varying_values([seen.steps for side in (after, both) for seen in side.values()])
    return BehaviourChanges(against, "scenario", len(both), changes, varying, len(before | after) - len(both))


def _story(name: str, entry: Entry) -> list[str]:
    if entry.scenario is not None:
        return [f"{who} {does}" for who, does in dialogue(entry.scenario)]
    return [PROVOCATIONS[name].summary] if name in PROVOCATIONS else []
