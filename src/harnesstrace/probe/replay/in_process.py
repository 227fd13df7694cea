"""A replay in the process of a test."""

import asyncio
import contextlib
import inspect
import io
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.load_run import runs_in
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture.errors import STRICT
from harnesstrace.capture.setup import session_instead
from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.probe.replay.approvals import Approval, WaitingApprovals
from harnesstrace.probe.replay.behaviours import ReplayObserver, changes_in
from harnesstrace.probe.replay.compare import compare_findings
from harnesstrace.probe.replay.keyboard import keyboard
from harnesstrace.probe.replay.paused_runs import PausedRuns
from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.read_approvals import approvals_in
from harnesstrace.probe.replay.rerouting import rerouting
from harnesstrace.probe.replay.rerun import Conversation
from harnesstrace.probe.replay.tool_results import hand_over
from harnesstrace.probe.sandbox.audit_guard import AuditGuard
from harnesstrace.probe.stubs.install import Stubs
from harnesstrace.probe.stubs.missed_stubs import StubCheck
from harnesstrace.probe.trial_files import STOPPED
from harnesstrace.report.text import fate_line, one_line
from harnesstrace.scoring.gates import behaviour_gates, replay_gates
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.project import load_project


class ReplayStopped(BaseException):
    """A real model or tool was about to be called. It is no `Exception`, so that the harness does not catch it."""


class Turns(list[str]):
    """What the user said. A loop over it also gives the decisions that came between one turn and the next."""

    def __init__(
        self,
        texts: list[str],
        waiting: WaitingApprovals,
        paused: PausedRuns,
        decide: Callable[[Approval], object] | None,
    ) -> None:
        super().__init__(texts)
        self._waiting, self._paused, self._decide = waiting, paused, decide

    def __iter__(self) -> Iterator[str]:
        for text in self[:]:
            yield text
            for result in self._give_decisions():
                if inspect.iscoroutine(result):
                    _run_alone(result)

    async def __aiter__(self) -> AsyncIterator[str]:
        for text in self[:]:
            yield text
            for result in self._give_decisions():
                if inspect.isawaitable(result):
                    await result

    def _give_decisions(self) -> Iterator[object]:
        while self._decide and (due := self._waiting.take()):
            yield self._decide(due.approval)
        while self._paused.can_resume():
            yield self._paused.resume()


def _run_alone(coroutine: Coroutine[Any, Any, Any]) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(coroutine)
    else:
        coroutine.close()
        raise TypeError("a recorded decision must be awaited: write `async for turn in recorded.turns`")


@dataclass
class Replay:
    turns: Turns
    report: Report | None = None
    """Of the replay, once the block has ended."""


@contextlib.contextmanager
def replay(
    path: str | os.PathLike[str],
    *,
    safe: Collection[str] = (),
    allow_write: Collection[str | os.PathLike[str]] = (),
    check: bool = True,
    strict: bool = False,
    decide: Callable[[Approval], object] | None = None,
    approve: str | None = None,
    deny: str | None = None,
) -> Iterator[Replay]:
    """Inside the block, models and tools answer from the file, which `harnesstrace replay --save` writes.

    At its end an `AssertionError` tells of a harness finding, or of where the run left the recording, unless `check` is
    false. With `strict`, it also tells of any difference in the requests, the tools' arguments or the answers.
    The tools in `safe` really run. Files can be changed only in the temporary folder and under `allow_write`.

    A person's recorded decision is given to `decide`, between two of the turns. Code that reads it from standard input
    gets `approve` or `deny`, which are `y` and `n` unless given. If the recording has no decision at all, `decide` or
    `approve` says that the calls which ran were approved.
    """
    scorer = Scorer(load_project())
    saved = Conversation.saved_in(os.fspath(path), scorer)
    entries, recording = saved.originals, saved.recording
    with tempfile.TemporaryDirectory(prefix="replay-") as name:
        folder = Path(name)
        hand_over(recording.results, approvals_in(recording.runs, approve, deny, decide is not None), folder)
        player, waiting = Player(recording, folder, safe), WaitingApprovals(folder)
        paused = PausedRuns(folder, waiting)
        result = Replay(Turns(recording.turns(), waiting, paused, decide))
        script = StubCheck(player, folder, [*safe, *recording.may_not_run(entries)], lambda: None)
        writable = [os.path.realpath(each) for each in (tempfile.gettempdir(), *allow_write)]
        try:
            with ScriptedModel(script) as model, _stubbed(folder, model, safe, writable), _deciding(waiting, paused):
                yield result
        finally:
            if (folder / STOPPED).exists():
                raise ReplayStopped(f"the replay was stopped before {(folder / STOPPED).read_text()}")
        if not player.requests:
            raise AssertionError("the block sent no request to a model")
        report = result.report = score_dumps(folder / "journal", scorer)
        report.replay, notices = compare_findings(report.runs, entries, recording, player)
        report.notices += notices
        both = ReplayObserver(recording, player, scorer.project).both(runs_in(folder / "journal", scorer.project))
    found = report.behaviour = changes_in({Path(path).stem: (*both, report.replay.findings)}, must_match=strict)
    report.gates = [*replay_gates(report.replay, report, findings_too=True), *behaviour_gates(report)]
    if check and not all(gate.passed for gate in report.gates):
        lines = [*report.replay.departures, *map(fate_line, report.replay.findings), *report.notices]
        lines += [line for change in found.changes for line in (change.summary, *change.diff)]
        raise AssertionError("\n".join(map(one_line, ["The replay did not pass:", *lines])))


@contextlib.contextmanager
def _deciding(waiting: WaitingApprovals, paused: PausedRuns) -> Iterator[None]:
    """Watch for paused runs, and answer on standard input unless the test has put its own text there."""
    with contextlib.ExitStack() as stack:
        if waiting.recorded:
            paused.library.instrument()
            stack.callback(paused.library.uninstrument)
        if waiting.recorded and not isinstance(sys.stdin, io.StringIO):
            stack.enter_context(mock.patch.object(sys, "stdin", keyboard(waiting, sys.stdin)))
        yield


@contextlib.contextmanager
def _stubbed(folder: Path, model: ScriptedModel, safe: Collection[str], writable: list[str]) -> Iterator[None]:
    def stop(what: str) -> None:
        raise ReplayStopped(f"the replay was stopped before {what}")

    plan = {"port": model.port, "safe": safe, "effects": {}, "hosts": (), "own_loopback": True}
    plan |= {"isolated": False, "is_closed": False, "scratch": None, "shortened": "none", "writable": writable}
    sandbox, reroute = AuditGuard(folder, plan), rerouting(model.port)
    with mock.patch.dict(os.environ, {**model.env, STRICT: "1"}), session_instead(str(folder / "journal")) as state:
        stubs = state.interceptor = Stubs(folder, plan, stop)
        state.listeners.append(stubs.after_span)
        reroute.instrument()
        sys.addaudithook(sandbox)
        try:
            yield
        finally:
            sandbox.is_up = False
            reroute.uninstrument()
            stubs.withdraw()
