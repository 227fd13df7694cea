"""The user's own Python agent, which records itself while stubs take the place of its tools."""

import os
import shlex
import shutil
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from harnesstrace.capture.errors import STRICT
from harnesstrace.capture.launcher import recording_environment
from harnesstrace.capture.spans.live_span import new_id
from harnesstrace.capture.spans.tracer import LABELS_VARIABLE
from harnesstrace.probe.model import text_protocols
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply
from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.probe.sandbox import scratch_copy
from harnesstrace.probe.sandbox.isolation import Sandbox, system_isolates
from harnesstrace.probe.scenarios.responder import Responder
from harnesstrace.probe.scenarios.shell_scripts import write_script
from harnesstrace.probe.scenarios.toolbox import FINAL_TOOLS, Plan, Toolbox
from harnesstrace.probe.stubs.missed_stubs import StubCheck, read_covered
from harnesstrace.probe.targets.preset import filled
from harnesstrace.probe.targets.process_tree import Ended, ProcessTree
from harnesstrace.probe.targets.trial import NotRecorded, ProbeError, Trial, last_words
from harnesstrace.probe.trial_files import (
    BLOCKED,
    COVERED,
    DENIED,
    PLAN,
    STOPPED,
    STUBBED,
    UNWRITTEN,
    lines_of,
    write_json,
)
from harnesstrace.redaction import is_secret
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.recorder import PROBE_VARIABLE
from harnesstrace.settings.settings_file import did_you_mean
from harnesstrace.wire.messages import ToolDefinition

_NOT_PASSED_ON = ("OTEL_", "HARNESSTRACE_", "AWS_", "AZURE_", "GOOGLE_APPLICATION_", "GOOGLE_GENAI_USE_")
_DUMMY = "dummy"
"""Too short to be redacted, and so to be taken for a leak."""


class Run(Protocol):
    """Plays a trial, in a fresh process or in a worker."""

    def __call__(self, trial: Trial, script: Callable[[Request], Reply], *, id_mark: str, strict: bool) -> Ended: ...


class Service(NamedTuple):
    """How to give an agent its turns: functions, each as `module:name`."""

    turn: str
    decide: str | None
    policy: Policy


def _taught(request: Request, listed: dict[str, Any]) -> dict[str, ToolDefinition]:
    """Return the tools of a harness that takes its calls as text."""
    if text_protocols.takes_calls_as_text(request):
        return {name: ToolDefinition(name, schema) for name, schema in listed.items()}
    schema = {"type": "object", "properties": {"command": {"type": "string"}}}
    shell = ToolDefinition(text_protocols.SHELL, schema)
    return {shell.name: shell} if text_protocols.shell_fence(request) else {}


def allowing(
    folder: Path, tools: Mapping[str, ToolDefinition], safe: Collection[str]
) -> Callable[[str, Request], bool]:
    def allows(name: str, request: Request) -> bool:
        """Say whether the tool may be called now. A child or a later turn may have another tool of the same name."""
        now = read_covered(folder)
        return Toolbox({**tools, **request.tools}, now["tools"], safe, by_name=now["by_name"]).allows(name)

    return allows


class PythonTarget:
    one_conversation = False

    def __init__(
        self, command: Sequence[str], sandbox: Sandbox, safe: Collection[str], seconds: float, service: Service | None
    ) -> None:
        """For a service, the command is only its interpreter."""
        command = [*command, "-m", "harnesstrace.probe.targets.service_driver"] if service else command
        self._service, self.is_service = service, service is not None
        if shutil.which(command[0]) is None:
            raise ProbeError(f"cannot start {command[0]}: no such program")
        self._sandbox = sandbox
        self.is_for_a_snapshot = False
        """Sets are then in the same order in each process, and back-offs are short."""
        self._blocked: set[str] = set()
        self._unwritten: set[str] = set()
        self._tools: dict[str, ToolDefinition] = {}
        self.name = shlex.join(command)
        self.command, self.safe, self.seconds, self.port = command, safe, seconds, sandbox.port

    def discover(self, folder: Path, run: Run | None = None) -> None:
        responder, ended = self._start(Trial("", Toolbox({}), Plan(), folder, None), run)
        if responder.first is None:
            raise ProbeError(
                f"the agent sent no request to the scripted model: {last_words(ended)}"
                + ("; see --allow-write" if self._unwritten else "; it may reach no other address without --allow-host")
            )
        if not (folder / COVERED).exists():
            raise NotRecorded(
                "the agent was not recorded: it must be a Python program that has harnesstrace in its environment, "
                "and calls its model through httpx, aiohttp, urllib3 or urllib"
            )
        self._covered = self._first_covered
        self._is_native = bool(responder.first.tools)
        self._tools = responder.first.tools or _taught(responder.first, self._covered["listed"])
        self.check_safe_tools(self._tools)

    def check_safe_tools(self, offered: Collection[str]) -> None:
        for name in self.safe:
            if name not in offered:
                raise ProbeError(f"--safe {name}: the agent offers no such tool{did_you_mean(name, offered)}")

    def sandbox_notices(self) -> list[str]:
        found = self._sandbox.limits()
        if self._blocked:
            found.append(f"the agent was kept from reaching {', '.join(sorted(self._blocked)[:10])} (see --allow-host)")
        if self._unwritten:
            found.append(
                f"the agent was kept from changing {', '.join(sorted(self._unwritten)[:10])} (see --allow-write)"
            )
        return found

    def notices(self) -> list[str]:
        found = self.sandbox_notices()
        uncalled = [name for name in self._tools if not self.toolbox(Path()).allows(name)]
        if uncalled and not self._sandbox.is_closed:
            found.append(
                f"{self._sandbox.why_open()}, so only tools that are declared were called: "
                "by a framework, @harnesstrace.tool or the setting `tools`"
            )
        if final := next(filter(FINAL_TOOLS.fullmatch, uncalled), None):
            found.append(f"answers were given as text, since {final} may run your code (see --safe)")
        return found

    def toolbox(self, folder: Path) -> Toolbox:
        return Toolbox(
            self._tools,
            self._covered["tools"],
            self.safe,
            self._covered["mcp"],
            folder=shlex.quote(str(folder)),
            by_name=self._covered["by_name"],
            is_service=self.is_service,
            gated=[name for name in self._tools if self._service and self._service.policy.gates(name)],
            is_native=self._is_native,
            decides=bool(self._service and self._service.decide),
        )

    def play(self, trial: Trial, run: Run | None = None) -> str | None:
        responder, ended = self._start(trial, run)
        trial.stubs[:] = [name for name in lines_of(trial.folder / STUBBED) if name != DENIED]
        is_silent = responder.first is None and trial.plan.needs_a_request
        return last_words(ended) if ended.code is None or is_silent else None

    def close(self) -> None:
        """Nothing outlasts a trial."""

    def _start(self, trial: Trial, run: Run | None) -> tuple[Responder, Ended]:
        def script(request: Request) -> Reply:
            if responder.first is None and trial.journal is None:
                self._first_covered = read_covered(trial.folder)
            return responder(request)

        responder = Responder(trial.plan, allowing(trial.folder, trial.toolbox.tools, self.safe))
        # A title's call must not take a turn's reply.
        responder.needs_tools = bool(self._service and trial.toolbox.tools and self._is_native)
        for command in trial.toolbox.commands:
            write_script(command, trial.folder)
        return responder, (run or self.run)(trial, script, id_mark=new_id(32), strict=trial.journal is not None)

    def run(
        self, trial: Trial, script: Callable[[Request], Reply], exempt: Collection[str] = (), **options: Any
    ) -> Ended:
        """Start the agent once, in the sandbox. `options` are the scripted model's.

        The tools in `exempt` may be answered without their stub.
        """
        tree, journal = ProcessTree(trial.folder), [trial.journal] if trial.journal else []
        with ScriptedModel(self.checked(trial, script, tree, exempt), port=self.port, **options) as model:
            self.write_plan(trial, model, self.seconds, journal)
            try:
                ended = self.launch(trial, model, tree, self.command, self.seconds, journal)
            finally:
                tree.end()
        trial.requests[:] = model.requests
        self.note_limits(trial.folder)
        return ended

    def checked(
        self, trial: Trial, script: Callable[[Request], Reply], tree: ProcessTree, exempt: Collection[str] = ()
    ) -> StubCheck:
        return StubCheck(script, trial.folder, [*exempt, *self.safe, *trial.toolbox.gated], tree.end)

    def write_plan(
        self, trial: Trial, model: ScriptedModel, seconds: float, writable: Sequence[Path] = (), **more: object
    ) -> None:
        plan = {
            "port": model.port,
            "safe": list(self.safe),
            "effects": trial.toolbox.effects,
            "hosts": self._sandbox.hosts,
            "own_loopback": self._sandbox.holds_the_network,
            "isolated": system_isolates(),
            "is_closed": self._sandbox.is_closed,
            "scratch": str(trial.folder / "scratch"),
            "writable": [*self._sandbox.paths, *map(str, (trial.folder, *writable))],
            "shortened": "back-offs" if self.is_for_a_snapshot else "none",
            "deadline": time.time() + seconds,
            "turn": self._service and self._service.turn,
            "decide": self._service and self._service.decide,
            "turns": trial.plan.turns,
            "decision": trial.plan.decision,
        }
        write_json(trial.folder / PLAN, plan | more)

    def launch(
        self,
        trial: Trial,
        model: ScriptedModel,
        tree: ProcessTree,
        words: Sequence[str],
        seconds: float,
        writable: Sequence[Path],
        *descriptors: int,
    ) -> Ended:
        """Run a command in the sandbox until it ends. The caller must end what it leaves behind."""
        words = [filled(word, url=model.url) for word in words]
        start = scratch_copy.ScratchCopy(words, Path.cwd(), {})
        if not system_isolates():
            start = scratch_copy.make(trial.folder / "scratch", words, self._sandbox.paths)
        try:
            with self._sandbox.around(start.words, model, [trial.folder, *writable]) as sandboxed:
                sandboxed = sandboxed._replace(descriptors=(*sandboxed.descriptors, *descriptors))
                return tree.run(sandboxed, start.cwd, self._environment(model, trial) | start.env, seconds)
        except OSError as error:
            raise ProbeError(f"cannot start {self.command[0]}: {error.strerror}") from None
        finally:
            shutil.rmtree(trial.folder / "scratch", ignore_errors=True)

    def note_limits(self, folder: Path) -> None:
        """Note what the sandbox refused. Raises `ProbeError` if the agent had to be stopped."""
        self._blocked.update(lines_of(folder / BLOCKED))
        self._unwritten.update(lines_of(folder / UNWRITTEN))
        if (stopped := folder / STOPPED).exists():
            raise ProbeError(f"the agent was stopped before {stopped.read_text()}")

    def variables_of(self, trial: Trial) -> dict[str, str]:
        return {
            PROBE_VARIABLE: str(trial.folder),
            "HARNESSTRACE_DIR": str(trial.journal or trial.folder / "journal"),
            LABELS_VARIABLE: f"provocation={trial.name},task={trial.name}" if trial.name else "",
        }

    def _environment(self, model: ScriptedModel, trial: Trial) -> dict[str, str]:
        own = {
            name: _DUMMY if is_secret(name, value) else value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_PASSED_ON)
        }
        # With no way out, no certificate is of use, and each new HTTP client would spend 20 ms on reading them.
        certificates = {"SSL_CERT_DIR": str(trial.folder)} if self._sandbox.holds_the_network else {}
        return recording_environment(
            {
                **({"PYTHONHASHSEED": "0"} if self.is_for_a_snapshot else {}),
                **own,
                **certificates,
                **model.env,
                **self.variables_of(trial),
                STRICT: "1",  # If we fail around a tool, its real function must not run instead.
                "OTEL_SDK_DISABLED": "true",
            }
        )
