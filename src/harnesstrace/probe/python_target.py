"""The user's own Python agent, which records itself while stand-ins take the place of its tools."""

import json
import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from harnesstrace.capture.guard import STRICT
from harnesstrace.capture.launching import recording_environment
from harnesstrace.capture.starting import LABELS_VARIABLE
from harnesstrace.probe import stand_ins
from harnesstrace.probe.process_tree import Ended, ProcessTree
from harnesstrace.probe.received import Request
from harnesstrace.probe.responder import Responder
from harnesstrace.probe.scripted_model import ScriptedModel
from harnesstrace.probe.shell_scripts import write_script
from harnesstrace.probe.toolbox import Plan, Toolbox
from harnesstrace.probe.trial import ProbeError, Trial, last_words
from harnesstrace.redaction import is_secret
from harnesstrace.settings.settings_file import did_you_mean

_NOT_PASSED_ON = ("OTEL_", "HARNESSTRACE_", "AWS_", "AZURE_", "GOOGLE_APPLICATION_", "GOOGLE_GENAI_USE_")
_DUMMY = "dummy"
"""Too short to be redacted, and so to be taken for a leak."""


class PythonTarget:
    one_conversation = False

    def __init__(self, command: Sequence[str], safe: Collection[str] = (), seconds: float = 120) -> None:
        self.name = shlex.join(command)
        self._command, self._safe, self._seconds = command, safe, seconds

    def discover(self, folder: Path) -> None:
        responder, ended = self._start(Trial("", Toolbox({}), Plan(), folder, None))
        if responder.first is None:
            raise ProbeError(f"the agent sent no request to the scripted model: {last_words(ended)}")
        if not (folder / stand_ins.COVERED).exists():
            raise ProbeError(
                "the agent was not recorded: it must be a Python program that has harnesstrace in its environment, "
                "and calls its model through httpx, aiohttp or requests"
            )
        self._tools, self._covered = responder.first.tools, self._first_covered
        for name in self._safe:
            if name not in self._tools:
                raise ProbeError(f"--safe {name}: the agent offers no such tool{did_you_mean(name, self._tools)}")

    def toolbox(self, folder: Path) -> Toolbox:
        return Toolbox(
            self._tools, self._covered["tools"], self._safe, self._covered["mcp"], folder=shlex.quote(str(folder))
        )

    def play(self, trial: Trial) -> str | None:
        responder, ended = self._start(trial)
        return last_words(ended) if ended.code is None or responder.first is None else None

    def _start(self, trial: Trial) -> tuple[Responder, Ended]:
        folder = trial.folder

        def covered() -> dict[str, list[str]]:
            file = folder / stand_ins.COVERED
            found: dict[str, list[str]] = json.loads(file.read_text()) if file.exists() else {"tools": [], "mcp": []}
            return found

        def allows(name: str, request: Request) -> bool:
            """Asked again at each reply, since a child or a later turn may have other tools of the same name."""
            known = {**trial.toolbox.tools, **request.tools}
            return Toolbox(known, covered()["tools"], self._safe).allows(name)

        def script(request: Request) -> object:
            if responder.first is None and trial.journal is None:
                self._first_covered = covered()
            return responder(request)

        responder, tree = Responder(trial.plan, allows), ProcessTree(folder)
        for command in trial.toolbox.commands:
            write_script(command, folder)
        with ScriptedModel(script) as model:  # type: ignore[arg-type]
            plan = {
                "port": int(model.url.rpartition(":")[2]),
                "safe": list(self._safe),
                "effects": trial.toolbox.effects,
            }
            (folder / stand_ins.PLAN).write_text(json.dumps(plan))
            try:
                ended = tree.run(self._command, Path.cwd(), self._environment(model, trial), self._seconds)
            except OSError as error:
                raise ProbeError(f"cannot start {self._command[0]}: {error.strerror}") from None
            finally:
                tree.end()
        if (stopped := folder / stand_ins.STOPPED).exists():
            raise ProbeError(
                f"the agent was stopped before it called a model at {stopped.read_text()}: "
                "let it take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL"
            )
        return responder, ended

    def _environment(self, model: ScriptedModel, trial: Trial) -> dict[str, str]:
        own = {
            name: _DUMMY if is_secret(name, value) else value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_PASSED_ON)
        }
        return recording_environment(
            {
                **own,
                **model.env,
                stand_ins.FOLDER_VARIABLE: str(trial.folder),
                "HARNESSTRACE_DIR": str(trial.journal or trial.folder / "journal"),
                LABELS_VARIABLE: f"provocation={trial.name},task={trial.name}",
                "HARNESSTRACE_JOURNAL": "true",
                "HARNESSTRACE_CONTENT": "true",
                STRICT: "1",  # If we fail around a tool, its real function must not run instead.
                "OTEL_SDK_DISABLED": "true",
            }
        )
