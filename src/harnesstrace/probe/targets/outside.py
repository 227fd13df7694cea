"""Any command that cannot record itself, watched from outside: the wire, its output and its exit status."""

import shlex
import time
from dataclasses import replace
from pathlib import Path

from harnesstrace.capture.environment.printed import Printed
from harnesstrace.capture.spans.live_span import Span, new_id
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.probe.scenarios.responder import Responder
from harnesstrace.probe.scenarios.shell_scripts import write_script
from harnesstrace.probe.scenarios.toolbox import Plan, Toolbox
from harnesstrace.probe.targets.observer import Observer
from harnesstrace.probe.targets.outside_spans import run_of
from harnesstrace.probe.targets.process_tree import ProcessTree
from harnesstrace.probe.targets.python import PythonTarget
from harnesstrace.probe.targets.trial import ProbeError, Trial, last_words


class OutsideTarget:
    """No tool has a stub, so only those named as safe are called. It must be played in `recording_trials`."""

    one_conversation = False

    def __init__(self, launcher: PythonTarget) -> None:
        self._launcher, self.name = launcher, launcher.name

    def discover(self, folder: Path) -> None:
        responder = Responder(Plan(), lambda *_: False)
        ended = self._launcher.run(Trial("", Toolbox({}), Plan(), folder, None), responder)
        if responder.first is None:
            raise ProbeError(f"the agent sent no request to the scripted model: {last_words(ended)}")
        self.first_request: Request = responder.first
        self._launcher.check_safe_tools(responder.first.tools)

    def notices(self) -> list[str]:
        watched = "the agent does not record itself, so it was watched from outside, and no tool had a stub"
        return [f"{watched} (see --safe and --init)", *self._launcher.sandbox_notices()]

    def toolbox(self, folder: Path) -> Toolbox:
        return Toolbox(self.first_request.tools, safe=self._launcher.safe, folder=shlex.quote(str(folder)))

    def play(self, trial: Trial) -> str | None:
        with run_of(trial) as root:
            return self._play(trial, root)

    def _play(self, trial: Trial, root: Span) -> str | None:
        launcher, tree = self._launcher, ProcessTree(trial.folder)
        for command in trial.toolbox.commands:
            write_script(command, trial.folder)
        responder = Responder(trial.plan, lambda name, _: trial.toolbox.allows(name))
        responder.needs_tools = bool(trial.toolbox.tools)
        observer = Observer(trial, responder, tree, trial.folder)
        observer.agent, printed = root, Printed(root)
        # What its Python children record is of no use without the rest.
        unrecorded = replace(trial, journal=None)
        with root, ScriptedModel(responder, port=launcher.port, id_mark=new_id(32), strict=True) as model:
            observer.listen_to(model)
            try:
                launcher.write_plan(unrecorded, model, launcher.seconds)
                ended = launcher.launch(unrecorded, model, tree, launcher.command, launcher.seconds, [])
                if ended.code is None or responder.first is None:
                    return last_words(ended)
                time.sleep(0.2 * any(each.leaves_child or each.seconds for each in trial.toolbox.commands))
                observer.harness_ended()
            finally:
                tree.end()
                trial.requests[:] = model.requests
        printed.stdout.add(ended.stdout)
        printed.stderr.add(ended.stderr)
        printed.record(exit_code=ended.code, is_only_run=True)
        launcher.note_limits(trial.folder)
        return None

    def close(self) -> None:
        """Nothing outlasts a trial."""
