"""A replay in the process of a test."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.load_run import load_reported
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture.errors import STRICT
from harnesstrace.capture.setup import session_instead
from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.probe.replay.compare import add_fates
from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.replay.rerouting import rerouting
from harnesstrace.probe.replay.tool_results import hand_over
from harnesstrace.probe.sandbox.audit_guard import AuditGuard
from harnesstrace.probe.stubs.install import Stubs
from harnesstrace.probe.stubs.missed_stubs import StubCheck
from harnesstrace.probe.targets.python import allowing
from harnesstrace.probe.trial_files import STOPPED
from harnesstrace.report.text import fate_line, one_line
from harnesstrace.scoring.gates import replay_gates
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.project import load_project


class ReplayStopped(BaseException):
    """A real model or tool was about to be called. It is no `Exception`, so that the harness does not catch it."""


@dataclass
class Replay:
    turns: list[str]
    """What the user said in the recording."""
    report: Report | None = None
    """Of the replay, once the block has ended."""


@contextlib.contextmanager
def replay(
    path: str | os.PathLike[str],
    *,
    safe: Collection[str] = (),
    allow_write: Collection[str | os.PathLike[str]] = (),
    check: bool = True,
) -> Iterator[Replay]:
    """Inside the block, models and tools answer from the file, which `harnesstrace replay --save` writes.

    At its end an `AssertionError` tells of a harness finding, or of where the run left the recording, unless `check` is
    false. The tools in `safe` really run. Files can be changed only in the temporary folder and under `allow_write`.
    """
    scorer = Scorer(load_project())
    original = score_dumps(path, scorer)
    loaded = load_reported(original.runs, original, [os.fspath(path)], scorer)
    entries, runs = zip(*loaded, strict=True)
    recording = Recording(runs)
    result = Replay(recording.turns())
    with tempfile.TemporaryDirectory(prefix="replay-") as name:
        folder = Path(name)
        hand_over(recording.results, folder)
        player = Player(recording, allowing(folder, {}, safe))
        script = StubCheck(player, folder, [*safe, *recording.not_always_run()], lambda: None)
        writable = [os.path.realpath(each) for each in (tempfile.gettempdir(), *allow_write)]
        try:
            with ScriptedModel(script) as model, _stubbed(folder, model, safe, writable):
                yield result
        finally:
            if (folder / STOPPED).exists():
                raise ReplayStopped(f"the replay was stopped before {(folder / STOPPED).read_text()}")
        if not player.requests:
            raise AssertionError("the block sent no request to a model")
        report = result.report = score_dumps(folder / "journal", scorer)
        add_fates(report, entries, recording, player, folder)
    assert report.replay is not None
    report.gates = list(replay_gates(report.replay, report, findings_too=True))
    if check and not all(gate.passed for gate in report.gates):
        lines = [*report.replay.departures, *map(fate_line, report.replay.findings), *report.notices]
        raise AssertionError("\n".join(map(one_line, ["The replay did not pass:", *lines])))


@contextlib.contextmanager
def _stubbed(folder: Path, model: ScriptedModel, safe: Collection[str], writable: list[str]) -> Iterator[None]:
    def stop(what: str) -> None:
        raise ReplayStopped(f"the replay was stopped before {what}")

    plan = {"port": model.port, "safe": safe, "effects": {}, "hosts": (), "own_loopback": True}
    plan |= {"isolated": False, "is_closed": False, "scratch": None, "writable": writable}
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
