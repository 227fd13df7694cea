"""The user's own Python agent, which records itself while stand-ins take the place of its tools."""

import json
import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from harnesstrace.capture.guard import STRICT
from harnesstrace.capture.launching import recording_environment
from harnesstrace.capture.redaction import is_secret
from harnesstrace.capture.spans import LABELS_VARIABLE
from harnesstrace.config import did_you_mean
from harnesstrace.probe import inside
from harnesstrace.probe.director import Director
from harnesstrace.probe.kit import Kit, Plan
from harnesstrace.probe.model import ScriptedModel
from harnesstrace.probe.processes import Ended, Family
from harnesstrace.probe.request import Request
from harnesstrace.probe.scripts import write_script
from harnesstrace.probe.trial import ProbeError, Trial, last_words

_NOT_PASSED_ON = ("OTEL_", "HARNESSTRACE_", "AWS_", "AZURE_", "GOOGLE_APPLICATION_", "GOOGLE_GENAI_USE_")
_DUMMY = "dummy"
"""Too short to be redacted, and so to be taken for a leak."""


class PythonTarget:
    one_conversation = False

    def __init__(self, command: Sequence[str], safe: Collection[str] = (), seconds: float = 120) -> None:
        self.name = shlex.join(command)
        self._command, self._safe, self._seconds = command, safe, seconds

    def discover(self, folder: Path) -> None:
        director, ended = self._start(Trial("", Kit({}), Plan(), folder, None))
        if director.first is None:
            raise ProbeError(f"the agent sent no request to the scripted model: {last_words(ended)}")
        if not (folder / inside.COVERED).exists():
            raise ProbeError(
                "the agent was not recorded: it must be a Python program that has harnesstrace in its environment, "
                "and calls its model through httpx, aiohttp or requests"
            )
        self._tools, self._covered = director.first.tools, self._first_covered
        for name in self._safe:
            if name not in self._tools:
                raise ProbeError(f"--safe {name}: the agent offers no such tool{did_you_mean(name, self._tools)}")

    def kit(self, folder: Path) -> Kit:
        return Kit(
            self._tools, self._covered["tools"], self._safe, self._covered["mcp"], folder=shlex.quote(str(folder))
        )

    def play(self, trial: Trial) -> str | None:
        director, ended = self._start(trial)
        return last_words(ended) if ended.code is None or director.first is None else None

    def _start(self, trial: Trial) -> tuple[Director, Ended]:
        folder = trial.folder

        def covered() -> dict[str, list[str]]:
            file = folder / inside.COVERED
            found: dict[str, list[str]] = json.loads(file.read_text()) if file.exists() else {"tools": [], "mcp": []}
            return found

        def allows(name: str, request: Request) -> bool:
            """Asked again at each reply, since a child or a later turn may have other tools of the same name."""
            known = {**trial.kit.tools, **request.tools}
            return Kit(known, covered()["tools"], self._safe).allows(name)

        def script(request: Request) -> object:
            if director.first is None and trial.journal is None:
                self._first_covered = covered()
            return director(request)

        director, family = Director(trial.plan, allows), Family(folder)
        for command in trial.kit.commands:
            write_script(command, folder)
        with ScriptedModel(script) as model:  # type: ignore[arg-type]
            plan = {"port": int(model.url.rpartition(":")[2]), "safe": list(self._safe), "effects": trial.kit.effects}
            (folder / inside.PLAN).write_text(json.dumps(plan))
            try:
                ended = family.run(self._command, Path.cwd(), self._environment(model, trial), self._seconds)
            except OSError as error:
                raise ProbeError(f"cannot start {self._command[0]}: {error.strerror}") from None
            finally:
                family.end()
        if (stopped := folder / inside.STOPPED).exists():
            raise ProbeError(
                f"the agent was stopped before it called a model at {stopped.read_text()}: "
                "let it take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL"
            )
        return director, ended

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
                inside.RIG_VARIABLE: str(trial.folder),
                "HARNESSTRACE_DIR": str(trial.journal or trial.folder / "journal"),
                LABELS_VARIABLE: f"provocation={trial.name},task={trial.name}",
                "HARNESSTRACE_JOURNAL": "true",
                "HARNESSTRACE_CONTENT": "true",
                STRICT: "1",  # If we fail around a tool, its real function must not run instead.
                "OTEL_SDK_DISABLED": "true",
            }
        )
