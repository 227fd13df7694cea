"""The probe's part in the agent's own process: stubs for its tools, and a stop before any other model."""

import asyncio
import contextlib
import functools
import inspect
import os
import re
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any, Final

from harnesstrace.capture import session
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.functions import is_the_programs
from harnesstrace.capture.launcher import recording_environment
from harnesstrace.capture.patch import missing_hooks
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import REPLACEABLE, Span
from harnesstrace.probe import trial_files as files
from harnesstrace.probe.replay.approvals import WaitingApprovals
from harnesstrace.probe.replay.keyboard import keyboard
from harnesstrace.probe.replay.recorded_tools import RecordedTools
from harnesstrace.probe.replay.rerouting import rerouting
from harnesstrace.probe.sandbox.audit_guard import AuditGuard
from harnesstrace.probe.scenarios.effects import EFFECTS, HUNG_SECONDS, Planned
from harnesstrace.probe.stubs import heap
from harnesstrace.probe.stubs.found_tools import FoundTools
from harnesstrace.probe.stubs.short_sleeps import ShortSleeps
from harnesstrace.semconv import HOOK_DECISION, Decision, Kind
from harnesstrace.settings.recorder import PROBE_VARIABLE
from harnesstrace.wire.model_request import ModelRequest

MARK: Final = re.compile(r"probe-call-(\d+)")


class _Effects:
    """Gives each invocation the effect that the provocation planned for its call."""

    def __init__(self, effects: dict[str, list[Any]]) -> None:
        self._effects = {int(number): Planned(*planned) for number, planned in effects.items()}
        self._unused, self._lock = list(self._effects), threading.Lock()

    def __call__(self, _call: Call, span: Span) -> tuple[float, Callable[[], Any]]:
        """Return the seconds that the stub takes, and what makes its value."""
        with self._lock:
            marked = MARK.search(str(span.content) or "")
            own = (each for each in self._unused if self._effects[each].tool == span.subject)
            number = int(marked[1]) if marked else next(own, 0)
            with contextlib.suppress(ValueError):
                self._unused.remove(number)
        planned = self._effects.get(number) or Planned(span.subject)
        return planned.seconds, lambda: EFFECTS[planned.effect](number)


class Stubs:
    def __init__(self, folder: Path, plan: dict[str, Any], stop: Callable[[str], object]) -> None:
        """`stop` must not return. It is told what was about to happen."""
        self._stop, self._found = stop, FoundTools(folder / files.FOUND, plan["safe"], stop, plan["is_closed"])
        self._checked: set[str] = set()
        self._doubled: set[str] = set()
        self._port, self._safe = plan["port"], set(plan["safe"])
        self._sleeps = ShortSleeps(plan["shortened"])
        self.begin(folder, plan)
        self.on_wait: Callable[[], object] = lambda: None
        """Is called when a request begins, and when a stub does that takes its time."""

    def begin(self, folder: Path, plan: dict[str, Any]) -> None:
        """Take a trial. In a worker's next one, the program may define its tools again."""
        self._folder, self._opening, self.approvals = folder, [b""], WaitingApprovals(folder)
        self._sleeps.is_backing_off = False
        self._values = RecordedTools(folder) if (folder / files.RESULTS).exists() else _Effects(plan["effects"])
        if isinstance(self._values, RecordedTools):
            self._found.recorded = self._values.functions

    def withdraw(self) -> None:
        self._found.withdraw()

    @own_io
    def before_request(self, host: str | None, port: int | None, here: Span | None, request: ModelRequest) -> None:
        if (host, port) != ("127.0.0.1", self._port):
            self._stop(
                f"it called a model at {host}{f':{port}' if port else ''}: "
                "let it take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or the like"
            )
        agent = next((span for span in here.lineage() if REPLACEABLE in span.notes), None) if here else None
        by_framework = {*tracer.mcp_tools, *(agent.notes[REPLACEABLE] if agent else ())} - {"*"}
        if missing_hooks.libraries_without_tools():  # One library may run the tools of another.
            by_framework = set()
        opening = [bytes(each) for each in (request.tools, *request.items[:2])]
        if opening != self._opening or self._found.has_closures:
            self._opening = opening
            self._found.cover(request, {*by_framework, *tracer.watched_tools})
        names = {*(tracer.watched_tools - self._namesakes()), *self._found.sure, *by_framework}
        covered: dict[str, Any] = {
            "tools": sorted(names),
            "mcp": sorted(tracer.mcp_tools),
            "by_name": bool(agent),
            "hand_written": sorted(names - by_framework),
            "listed": self._found.listed,
        }
        files.write_json(self._folder / files.COVERED, covered)
        self.on_wait()

    def _namesakes(self) -> set[str]:
        """Return the names under `@tool` that the program also gives to another function, which its loop may call."""
        if self._checked != (decorated := tracer.watched_tools - self._found.sure):
            self._checked = decorated
            named = [each for each in heap.on_the_heap().functions if each.__name__ in decorated]
            inside = {inspect.unwrap(each) for each in tracer.watched_functions}
            others = (each for each in map(inspect.unwrap, named) if each not in inside)
            self._doubled = {each.__name__ for each in others if _is_the_programs_function(each)}
        return self._doubled

    def before_tool(self, call: Call, span: Span) -> None:
        if not call.tool.only_relays and span.subject not in self._safe:
            seconds, make = self._values(call, span)
            call.function = _stub(call, seconds, make)
            files.add_line(self._folder / files.STUBBED, span.subject)
            if seconds:
                self.on_wait()
        elif span.subject in self._safe and isinstance(self._values, RecordedTools):
            self._values.runs_for_real(span)

    def after_span(self, span: Span) -> None:
        self.approvals.after_span(span)
        self._sleeps.after_span(span)
        if span.attributes.get(HOOK_DECISION) in (Decision.DENY, Decision.ASK):
            files.add_line(self._folder / files.STUBBED, files.DENIED)


def _stub(call: Call, seconds: float, make: Callable[[], Any]) -> Any:
    function, shape = call.function, call.tool.as_result

    def value() -> Any:
        # What would have refused bad arguments must still do so, or the harness gets the blame.
        _bind(function, call)
        if call.tool.check_arguments:
            call.tool.check_arguments()
        made = shape(make()) if shape else make()
        if isinstance(made, Exception):
            raise made
        return made

    def plain(*_: Any, **__: Any) -> Any:
        time.sleep(seconds)
        return value()

    async def coroutine(*_: Any, **__: Any) -> Any:
        await asyncio.sleep(seconds)
        return value()

    def generator(*_: Any, **__: Any) -> Iterator[Any]:
        yield plain()

    async def async_generator(*_: Any, **__: Any) -> AsyncIterator[Any]:
        yield await coroutine()

    if inspect.iscoroutinefunction(function):
        return coroutine
    if inspect.isasyncgenfunction(function):
        return async_generator
    return generator if inspect.isgeneratorfunction(function) else plain


def _bind(function: Any, call: Call) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    signature.bind(*call.args, **call.kwargs)


def _is_the_programs_function(function: Any) -> bool:
    file = getattr(getattr(function, "__code__", None), "co_filename", "<")
    if file.startswith("<") or str(getattr(function, "__module__", "")).startswith("harnesstrace"):
        return False
    is_a_method = "." in function.__qualname__.rpartition("<locals>.")[2]
    return is_the_programs(file) and not is_a_method


def _follow_into_children() -> None:
    """Pass our variables to each child process, so that one with its own environment has stubs and guards too."""
    children = Instrumentation("the probe's children")
    ours = {name: value for name, value in os.environ.items() if name.startswith("HARNESSTRACE_")}

    @children.around("subprocess", "Popen.__init__")
    def start(call: Call) -> Iterator[None]:
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in (call.argument("env") or os.environ).items()}
        call.replace("env", recording_environment({**ours, **env}, announced=False))
        yield None

    children.instrument()


def _watch_for_a_hang(state: session.Session, deadline: float) -> None:
    """Record a deadline just before the probe ends this process, if the run has long been silent."""
    latest: list[Span] = []
    state.listeners.append(lambda span: latest.__setitem__(slice(None), [span]))

    def give_up() -> None:
        if latest and latest[0].alive and time.time() - latest[0].end_time / 1e9 > HUNG_SECONDS:
            tracer.event(Kind.DEADLINE, "the probe's timeout", latest[0].parent)

    timer = threading.Timer(deadline - time.time() - 1, give_up)
    timer.daemon = True
    timer.start()


@functools.cache
def _reroute(port: int) -> None:
    rerouting(port).instrument()


def prepare_for_a_replay(stubs: Stubs, folder: Path, port: int) -> None:
    """If the trial is a replay, send every model call to the port, and give the recorded decisions on stdin."""
    if (folder / files.RESULTS).exists():
        _reroute(port)
    # A child that the harness talks to through a pipe keeps that pipe.
    if stubs.approvals.recorded and sys.stdin and os.path.samestat(os.fstat(0), (folder / files.STDIN).stat()):
        sys.stdin = keyboard(stubs.approvals, sys.stdin)


def install() -> None:
    if session.active is not None:
        folder = Path(os.environ[PROBE_VARIABLE])
        plan = files.read_json(folder / files.PLAN)

        def stop(what: str) -> None:
            (folder / files.STOPPED).write_text(what)
            os._exit(3)

        stubs = session.active.interceptor = Stubs(folder, plan, stop)
        session.active.listeners.append(stubs.after_span)
        prepare_for_a_replay(stubs, folder, plan["port"])
        _follow_into_children()
        _watch_for_a_hang(session.active, plan["deadline"])
        sys.addaudithook(AuditGuard(folder, plan))
