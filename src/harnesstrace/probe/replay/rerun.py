"""Replays saved conversations on a harness: one in a fresh process, or many in a worker."""

import contextlib
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.load_run import load_reported, runs_in
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.probe.replay.behaviours import ReplayObserver
from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.read_approvals import approvals_in
from harnesstrace.probe.replay.recording import Recording, turns_of
from harnesstrace.probe.replay.tool_results import hand_over
from harnesstrace.probe.scenarios.toolbox import Plan, Toolbox, UserTurn
from harnesstrace.probe.snapshot.behaviour import Behaviour
from harnesstrace.probe.snapshot.pairing import same
from harnesstrace.probe.snapshot.variation import steady_parts
from harnesstrace.probe.targets.python import PythonTarget
from harnesstrace.probe.targets.trial import ProbeError, Trial, last_words
from harnesstrace.probe.targets.worker import Worker
from harnesstrace.probe.trial_files import STDIN
from harnesstrace.scoring.conversations import threads_of
from harnesstrace.scoring.report_model import RunReport
from harnesstrace.settings.project import Project


@dataclass
class Conversation:
    name: str
    originals: Sequence[RunReport]
    recording: Recording

    @classmethod
    def saved_in(cls, file: str, scorer: Scorer) -> "Conversation":
        """Read a file that `replay --save` wrote."""
        original = score_dumps(file, scorer)
        if not original.runs:
            raise ProbeError(f"{file} holds no run")
        entries, runs = zip(*load_reported(original.runs, original, [file], scorer), strict=True)
        try:
            return cls(file, entries, Recording(runs))
        except ProbeError as error:
            raise ProbeError(f"{file}: {error}") from None

    def user_turns(self) -> Iterator[UserTurn]:
        """A file may hold several conversations, each of which gets a user of its own."""
        threads, users = threads_of(self.originals), dict[str, str]()
        for run in self.recording.runs:
            for text in turns_of(run):
                goes_on = threads[run.id] in users
                yield UserTurn(users.setdefault(threads[run.id], f"user{len(users) or ''}"), text, goes_on)


@dataclass
class Replayed:
    conversation: Conversation
    player: Player
    journal: Path
    before: Behaviour
    after: Behaviour


@dataclass
class Replayer:
    target: PythonTarget
    project: Project
    scratch: Path
    safe: Collection[str]
    is_closed: bool
    """The sandbox is."""
    approve: str | None
    deny: str | None
    decides: bool
    types_turns: bool
    """The turns go to standard input, and not into arguments."""

    def replay_all(
        self, conversations: Sequence[Conversation], progress: Callable[[float, str], object], *, finds_varying: bool
    ) -> list[Replayed]:
        """With `finds_varying`, those that differ are played again, and what differs between the plays is no change."""
        first: dict[str, Replayed] = {}
        with self._worker(conversations) as worker:
            for number, each in enumerate(conversations):
                progress(number / len(conversations), each.name[:30])
                first[each.name] = self._replay(each, worker)
        differing = [each.conversation for each in first.values() if not same(each.before, each.after)]
        if not (finds_varying and differing):
            return list(first.values())
        progress(1, "Playing again those that differ")
        # In another process and the other order, whatever one conversation leaves for the next shows too.
        with self._worker(differing) as worker:
            second = {each.name: self._replay(each, worker).after for each in reversed(differing)}
        steady = steady_parts({name: first[name].after for name in second}, second)
        if len(steady) < len(differing) and len(conversations) > 1:
            for each in differing:
                (first[each.name],) = self.replay_all([each], lambda *_: None, finds_varying=True)
        else:
            for name, steps in steady.items():
                first[name].after = steps
        return list(first.values())

    @contextlib.contextmanager
    def _worker(self, conversations: Sequence[Conversation]) -> Iterator[Worker | None]:
        if len(conversations) == 1:
            yield None
            return
        with contextlib.closing(Worker(self.target, self.scratch, shortened="none")) as worker:
            yield worker

    def _replay(self, conversation: Conversation, worker: Worker | None) -> Replayed:
        tape, folder = conversation.recording, Path(tempfile.mkdtemp(dir=self.scratch))
        (journal := folder / "journal").mkdir()
        hand_over(tape.results, approvals_in(tape.runs, self.approve, self.deny, self.decides), folder)
        typed = tape.turns() if self.types_turns else []
        (folder / STDIN).write_text("".join(f"{' '.join(each.splitlines())}\n" for each in typed), encoding="utf-8")
        player = Player(tape, folder, self.safe, self.is_closed)
        trial = Trial("", Toolbox({}), Plan(turns=tuple(conversation.user_turns())), folder, journal)
        ended = (worker or self.target).run(
            trial, player, tape.may_not_run(conversation.originals, is_closed=self.is_closed)
        )
        if not player.requests:
            raise ProbeError(f"the agent sent no request to the scripted model: {last_words(ended)}")
        if not any(journal.rglob("*.jsonl")):
            raise ProbeError(
                "the agent was not recorded: it must be a Python program that has harnesstrace in its environment"
            )
        if ended.code is None:
            player.departures.append("the agent did not end in time (see --timeout)")
        behaviours = ReplayObserver(tape, player, self.project).both(runs_in(journal, self.project))
        return Replayed(conversation, player, journal, *behaviours)
