"""Compares what a harness did in a replay with what it did in the recording."""

from collections.abc import Mapping, Sequence

from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.snapshot.behaviour import EXIT, PRINTED, RAN, Behaviour, kind_of
from harnesstrace.probe.snapshot.changes import Seen, changes_between
from harnesstrace.probe.snapshot.masks import Masks
from harnesstrace.probe.snapshot.observe import Observer, own_answer
from harnesstrace.probe.snapshot.variation import varying_values
from harnesstrace.probe.trial_files import GIVEN, lines_of
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.report_model import BehaviourChanges, FindingFate
from harnesstrace.settings.project import Project


def is_comparable(recording: Recording) -> bool:
    """Another tracer's account of a request is not the request."""
    return not any(run.source for run in recording.runs)


def has_answers(recording: Recording) -> bool:
    return any(root.answer or root.fault or root.output for run in recording.runs for root in run.roots)


class ReplayObserver:
    def __init__(self, recording: Recording, player: Player, project: Project) -> None:
        self._recording, self._player = recording, player
        self._observer = Observer(Masks(project.redact), shortens=False)

    def both(self, replayed: Sequence[Run]) -> tuple[Behaviour, Behaviour]:
        """Return the recorded behaviour and the new one, less what only one of the two recordings could hold."""
        recorded = self._recording.runs
        if not is_comparable(self._recording):
            return [], []
        given = set(lines_of(self._player.folder / GIVEN))
        stubbed = {each.span_id for each in self._recording.results if each.tool not in self._player.safe} & given
        is_own = any(own_answer(root) for run in recorded for root in run.roots)
        before = self._observer.of_runs(recorded, self._recording.steps_inside(stubbed), has_own_answers=is_own)
        after = self._observer.of_runs(replayed, (), has_own_answers=is_own)
        calls = [call for run in recorded for call in run.tool_calls]
        unseen = {RAN + call.name for call in calls if not call.watched} - set(map(kind_of, before))
        if not (_has_output(recorded) and _has_output(replayed)):
            unseen |= {PRINTED, EXIT}
        if "answer" not in map(kind_of, before):
            unseen.add("answer")
        before, after = ([step for step in steps if kind_of(step) not in unseen] for steps in (before, after))
        return before, after


def _has_output(runs: Sequence[Run]) -> bool:
    return any(root.output for run in runs for root in run.roots)


def changes_in(
    replays: Mapping[str, tuple[Behaviour, Behaviour, Sequence[FindingFate]]], *, must_match: bool
) -> BehaviourChanges:
    """By a conversation's name, `replays` has its recorded and its new behaviour, and the fates of its findings."""
    old, new = {}, {}
    for name, (before, after, fates) in replays.items():
        if before:
            old[name] = Seen(before, [each.criterion for each in fates if each.status == "fixed"])
            new[name] = Seen(after, [each.criterion for each in fates if each.status == "new"])
    varying = varying_values([seen.steps for seen in new.values()])
    found = BehaviourChanges("the recording", "conversation", len(old), changes_between(old, new), varying)
    found.must_match, found.not_compared = must_match, len(replays) - len(old)
    return found
