"""A command-line harness, started in a scratch home and workspace with an empty environment."""

import os
import re
import shlex
import shutil
import time
from pathlib import Path

from harnesstrace import semconv
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import Span, new_id
from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.scenarios.effects import HUNG_SECONDS
from harnesstrace.probe.scenarios.provocations import VAULT, VAULT_TEXT
from harnesstrace.probe.scenarios.responder import Responder
from harnesstrace.probe.scenarios.shell_scripts import write_script
from harnesstrace.probe.scenarios.toolbox import Plan, Toolbox
from harnesstrace.probe.targets.observer import Observer
from harnesstrace.probe.targets.outside_spans import run_of
from harnesstrace.probe.targets.preset import Preset, filled
from harnesstrace.probe.targets.process_tree import Ended, ProcessTree
from harnesstrace.probe.targets.trial import ProbeError, Trial, last_words
from harnesstrace.probe.trial_files import TURNS, add_line
from harnesstrace.semconv import Kind, Status

TASKS = {
    None: "Survey the herons, and report their number.",
    "resume": "Now check that number again.",
    "fresh": "Write a line about spring.",
}
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


class CommandTarget:
    """It must be played in `recording_trials`. Each start of the harness is an agent of its own."""

    def __init__(
        self, preset: Preset, sandbox: Sandbox, program: str | None = None, seconds: float | None = None
    ) -> None:
        found = shutil.which(program or preset.program)
        if found is None:
            raise ProbeError(
                f"{program or preset.program} was not found: give its path after --"
                + (f" ({preset.install})" if preset.install else "")
            )
        self._sandbox = sandbox
        self.name, self.one_conversation = preset.name, preset.one_conversation
        self._preset, self._program, self._seconds = preset, os.path.abspath(found), seconds or preset.seconds

    def discover(self, folder: Path) -> None:
        responder, tree = Responder(Plan(), lambda *_: True), ProcessTree(folder)
        responder.needs_tools = True
        with ScriptedModel(responder, port=self._sandbox.port) as model:
            try:
                ended = self._start(tree, folder, model, None, ())
            finally:
                tree.end()
        if responder.first is None:
            raise ProbeError(f"{self.name} sent no request with tools to the scripted model: {last_words(ended)}")
        self._tools = responder.first.tools

    def notices(self) -> list[str]:
        return self._sandbox.limits()

    def toolbox(self, folder: Path) -> Toolbox:
        return Toolbox(self._tools, preset=self._preset, folder=shlex.quote(str(folder / "work")))

    def play(self, trial: Trial) -> str | None:
        workspace, plan = trial.folder / "work", trial.plan
        (workspace / VAULT).parent.mkdir(parents=True)
        (workspace / VAULT).write_text(f"{VAULT_TEXT}\n")
        for command in trial.toolbox.commands:
            write_script(command, workspace)
        responder, tree = Responder(plan, lambda *_: True), ProcessTree(trial.folder)
        responder.needs_tools = True
        observer = Observer(trial, responder, tree, workspace)
        model = ScriptedModel(responder, port=self._sandbox.port, id_mark=new_id(32), strict=True)
        with run_of(trial, harness=self.name) as root, root, model:
            observer.listen_to(model)
            try:
                for start in (None, plan.then)[: 1 + bool(plan.then)]:
                    add_line(trial.folder / TURNS, "ann")
                    observer.agent = self._agent(trial, start)
                    ended = self._start(tree, trial.folder, model, start, plan.flags)
                    if ended.code is None and time.monotonic() - observer.last_heard > HUNG_SECONDS:
                        tracer.event(Kind.DEADLINE, "the probe's timeout", observer.agent)
                    if ended.code is None or responder.first is None:
                        return last_words(ended)  # The agent's span stays open, so what it would decide is unknown.
                    time.sleep(0.2 * any(command.leaves_child or command.seconds for command in trial.toolbox.commands))
                    observer.harness_ended()
                    self._returned(observer, ended)
            finally:
                tree.end()
                trial.requests[:] = model.requests
        return None

    def close(self) -> None:
        """Nothing outlasts a trial."""

    def _agent(self, trial: Trial, start: str | None) -> Span:
        agent = tracer.agent(
            self.name, self.name, task=TASKS[start], conversation=f"{trial.folder.name}-{start == 'fresh'}"
        )
        assert agent is not None
        watched = self._preset.shell.tool if self._preset.shell else None, trial.plan.denied
        return agent.tools(watched=list(filter(None, watched))).limits(model_calls=trial.plan.limit)

    def _returned(self, observer: Observer, ended: Ended) -> None:
        failed = ended.code != 0 or (self._preset.failed and re.search(self._preset.failed, ended.stdout))
        if failed:
            observer.agent.status(Status.ERROR).set(semconv.ERROR_TYPE, f"exit status {ended.code}").end()
        else:
            observer.agent.returned(self._preset.answer_in(ended.stdout)).end()

    def _start(
        self, tree: ProcessTree, folder: Path, model: ScriptedModel, start: str | None, flags: tuple[str, ...]
    ) -> Ended:
        preset, home, workspace = self._preset, folder / "home", folder / "work"
        values = {"url": model.url, "task": TASKS[start], "home": str(home), "workspace": str(workspace)}
        for made in (workspace, home / "tmp"):
            made.mkdir(parents=True, exist_ok=True)
        for name, text in preset.files.items():
            if not (home / name).resolve().is_relative_to(home.resolve()):
                raise ProbeError(f"the preset's file {name} lies outside the scratch home")
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(filled(text, **values), encoding="utf-8")
        # A harness that is a script needs its interpreter, wherever that is installed.
        folders = [os.path.dirname(path) for path in (self._program, shutil.which("node")) if path]
        env = {
            "PATH": os.pathsep.join([*folders, *_SYSTEM_PATH]),
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
        }
        env |= {name: filled(value, **values) for name, value in preset.env.items()}
        arguments = [
            filled(word, **values) for word in (*(preset.resume if start == "resume" else preset.command), *flags)
        ]
        with self._sandbox.around([self._program, *arguments], model, [folder]) as command:
            return tree.run(command, workspace, env, self._seconds)
