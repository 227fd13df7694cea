"""A span while it is recorded. It is our own, since an SDK span costs more than all else that we do."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from contextvars import ContextVar
from typing import Any, Final, Protocol, Self

from harnesstrace import semconv
from harnesstrace.capture.environment.workspace import Workspace
from harnesstrace.capture.errors import attempt, guarded
from harnesstrace.capture.spans import backlog, code_locations, off_loop
from harnesstrace.capture.spans.content import Payload, mapped
from harnesstrace.capture.spans.describe import describe, is_bulky, message_of
from harnesstrace.redaction import Redactor
from harnesstrace.semconv import Component, Kind, Status, ValueType
from harnesstrace.settings.recorder import RecordingSettings
from harnesstrace.wire import tool_lists
from harnesstrace.wire.jsontext import encodable
from harnesstrace.wire.messages import Part, ToolDefinition

SCOPES: Final = (Kind.RUN, Kind.AGENT, Kind.SUBAGENT)
TOOL_KINDS: Final = (Kind.TOOL, Kind.EXECUTION)
_COMPONENTS: Final = {
    Kind.MODEL: Component.CONTEXT,
    Kind.CONTEXT: Component.CONTEXT,
    Kind.TOOL: Component.TOOLS,
    Kind.EXECUTION: Component.EXECUTION,
    Kind.PROCESS: Component.EXECUTION,
    Kind.FILE: Component.EXECUTION,
    Kind.HOOK: Component.GOVERNANCE,
    Kind.CHECK: Component.VERIFICATION,
    Kind.STATE: Component.VERIFICATION,
    Kind.OUTCOME: Component.VERIFICATION,
    Kind.LOSS: Component.OBSERVABILITY,
}
REPLACEABLE: Final = "replaceable"
_LONGEST_NAME: Final = 1000
_MOST_HARMLESS: Final = 256

# Not the shared generator: an agent may seed that one, and must get the same numbers with and without us.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id(bits: int) -> str:
    return f"{_random.getrandbits(bits) or 1:0{bits // 4}x}"


class Recorder(Protocol):
    """What a span needs of the session that it is recorded in."""

    settings: RecordingSettings
    process: int
    since: int
    shared_runs: MutableMapping[str, LiveRun]
    redactor: Redactor
    harmless: set[str]
    tool_names: set[str]
    workspace: Workspace | None
    at_exit: dict[Hashable, Callable[[], object]]
    listeners: list[Callable[[Span], object]]

    def started(self, span: Span, announce: bool) -> None: ...
    def ended(self, span: Span) -> None: ...
    def remember(self, key: Hashable, root: Span) -> None: ...


class Mirror(Protocol):
    """A span's twin in the application's own provider."""

    twin: Any
    exported: bool

    def attach(self) -> Callable[[], object]: ...
    def end(self, span: Span) -> None: ...


class LiveRun:
    """What the spans of one run share."""

    def __init__(self, session: Recorder, trace_id: str = "", id: str = "", key: bytes = b"") -> None:
        self.session = session
        self.trace_id = trace_id or new_id(128)
        self.id = id or new_id(64)
        self.key = key or os.urandom(16)
        """Keys placeholders and digests. It is never stored, so neither can be tested against a guess."""
        self.key_id = ""
        """Names `key`, if the run came over a hop and has another key where it began."""
        self.process = 0 if id else os.getpid()
        """Only the process that began the run numbers its spans."""
        self.sequence: Iterator[int] = itertools.count()
        self.count = 0
        self.labels: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        """Those that the redactor has learnt in this run."""
        self.conversations: Any = None
        """Its latest requests, which `exchange.py` keeps here so that they go with the run."""
        self.searches: dict[Any, None] = {}
        """The open searches for its tools, which `tool_discovery/contexts.py` keeps here."""
        self.states: set[str] = set()
        """The named state that exists."""
        self.stacks: dict[Kind, code_locations.Stack] = {}
        """The stack that was last recorded on a span of each kind."""
        self.http_client = ""
        """The one that sent its last request."""
        self.implicit = False
        self.absorbs = False
        """A `run()` inside it is a part of it, and not a run of its own."""


class Span:
    """Setters ignore None and return the span. As a context manager it is current, and ends on the way out."""

    events: tuple[Any, ...] = ()
    event_bytes = 0
    dialogue = ("", "")
    """These three are kept by `sinks/for_backends.py`."""
    is_abandoned = False
    """It was ended from outside, so a context may still have it as its current span."""
    is_handed_on = False
    """Another process may name it as a parent."""
    cannot_watch_tools = False
    """Of an agent: its framework's release lacks a hook point that sees a tool's function run."""
    job: Any = None
    """The `hops.jobs.Job` that it lies in, which decides how it is written."""

    def __init__(self, kind: Kind, name: str, run: LiveRun, parent: Span | None) -> None:
        self.kind, self.run, self.parent = kind, run, parent
        self.subject = name
        """The tool, agent or hook that it is about."""
        self.name = ""
        self.id = new_id(64)
        self.parent_id = parent.id if parent else None
        self.start_time, self.end_time = time.time_ns(), 0
        self.attributes: dict[str, Any] = {
            semconv.KIND: kind.value,
            semconv.COMPONENT: _COMPONENTS.get(kind, Component.LIFECYCLE).value,
            semconv.RUN_ID: run.id,
        }
        self.content: dict[str, Payload] = {}
        self.links: tuple[tuple[str, str], ...] = ()
        """Each a trace id and a span id."""
        self.mirror: Mirror | None = None
        self.notes: dict[str, Any] = {}
        """For an instrumentation's own use. Never recorded."""
        self._closers: list[Callable[[Span], object]] = []
        self._ending = False
        if parent is not None and parent.job is not None:
            self.job = parent.job

    @property
    def alive(self) -> bool:
        """Whether it, or anything that it lies in, is still open."""
        return not self.end_time or self.run.implicit or any(not span.end_time for span in self.lineage())

    @property
    def ended(self) -> bool:
        return self._ending

    @property
    def is_minor(self) -> bool:
        """A hook, a context step, or an execution inside the span that already stands for its call."""
        if self.kind is Kind.EXECUTION:
            return self.parent is not None and self.parent.kind in TOOL_KINDS
        return self.parent is not None and self.kind in (Kind.HOOK, Kind.CONTEXT)

    def lineage(self) -> Iterator[Span]:
        span: Span | None = self
        while span is not None:
            yield span
            span = span.parent

    def nearest(self, *kinds: Kind) -> Span | None:
        span: Span | None = self
        while span is not None and span.kind not in kinds:
            span = span.parent
        return span

    def set(self, name: str, value: Any) -> Self:
        """Set an attribute that is not content. Text is redacted all the same."""
        if value is None:
            return self
        if isinstance(value, str):
            self.attributes[name] = self.clean(value)
        elif isinstance(value, (list, tuple)):
            self.attributes[name] = [self.clean(item) if isinstance(item, str) else item for item in value]
        else:
            self.attributes[name] = value
        return self

    def clean(self, text: str) -> str:
        session = self.run.session
        if type(text) is str and text in session.harmless:
            return text
        cleaned = session.redactor(encodable(str.__str__(text)), self.run.key)[:_LONGEST_NAME]
        if cleaned == text:
            session.harmless = {cleaned} if len(session.harmless) > _MOST_HARMLESS else session.harmless
            session.harmless.add(cleaned)
        return cleaned

    def hold(self, name: str, payload: Payload | None) -> Self:
        """Redact a payload, and set it as a content attribute."""
        if payload is not None:
            off_loop.run(lambda: backlog.write(self.run, lambda: self._hold(name, payload), lambda: is_bulky(payload)))
        return self

    def _hold(self, name: str, payload: Payload) -> None:
        found: set[str] = set()
        redactor = self.run.session.redactor
        redactor.read_environment()
        redact, key, learnt = redactor.redact, self.run.key, self.run.secrets
        self.content[name] = mapped(payload, lambda text: redact(encodable(text), key, found, learnt), self._label)
        if found:
            marks = {f"{name}={placeholder}" for placeholder in found}
            self.attributes[semconv.SECRETS] = sorted(marks.union(self.attributes.get(semconv.SECRETS, ())))

    def _label(self, part: Part) -> tuple[str | None, str | None]:
        return part.id and self.clean(part.id), part.name and self.clean(part.name)

    def code(self, function: Any) -> Self:
        """Record the location of the function that the step runs."""
        return self.at(code_locations.of_function(function))

    def at(self, place: code_locations.CodePlace | None) -> Self:
        if place is not None:
            self.attributes |= place.attributes()
        return self

    def called_from(self, stack: code_locations.Stack) -> Self:
        """Record the step's stack, unless the run's last step of this kind had the same."""
        if self.run.stacks.get(self.kind, ()) != stack:
            self.run.stacks[self.kind] = stack
            self.attributes |= code_locations.stack_attributes(stack, of_a_request=self.kind is Kind.MODEL)
        return self

    def offered(self, tools: list[ToolDefinition]) -> Self:
        """Record the tools of a request to a model."""
        tools = [ToolDefinition(self.clean(t.name), t.parameters, t.description, t.type, t.strict) for t in tools]
        self.run.session.tool_names.update(tool.name for tool in tools)
        return self.hold(semconv.TOOL_DEFINITIONS, tools)

    def text(self, name: str, value: Any) -> Self:
        """Set a content attribute from any value."""
        if value is not None:
            off_loop.run(lambda: self.hold(name, describe(value)[0]), lambda: _is_slow_to_describe(value))
        return self

    def result(self, value: Any) -> Self:
        """Record what a tool returned, or what the harness holds as its result. A list of `Part` is content blocks."""
        return self._value(semconv.TOOL_RESULT, semconv.RESULT_TYPE, value)

    def returned(self, value: Any) -> Self:
        """Record what the caller or the parent got."""
        return self._value(semconv.RETURNED, semconv.RETURNED_TYPE, value)

    def _value(self, name: str, type_name: str, value: Any) -> Self:
        def hold() -> None:
            is_parts = type(value) is list and bool(value) and type(value[0]) is Part
            payload, kind = (value, ValueType.PARTS) if is_parts else describe(value)
            self.attributes[type_name] = kind.value
            self.hold(name, payload)

        off_loop.run(hold, lambda: _is_slow_to_describe(value))
        return self

    def status(self, status: Status | str) -> Self:
        """Record how the step ended, as its caller can tell. By default that is read from the exception, if any."""
        self.attributes[semconv.STATUS] = Status(status).value
        return self

    def stopped(self, reason: Status | str) -> Self:
        """Record why an agent really stopped, whatever its caller is told."""
        return self.set(semconv.STOP_REASON, Status(reason).value)

    def limits(self, **limits: float | None) -> Self:
        """Record the harness's limits: `model_calls`, `tool_calls`, `tokens`, `seconds`, `cost`, `window`."""
        for name, limit in limits.items():
            self.set(semconv.LIMIT_PREFIX + name, limit if isinstance(limit, int | float) else None)
        return self

    def given(self, system: str | None = None, tool_choice: Any = None, strict: Iterable[str] = ()) -> Self:
        """Record what the caller gave, and so must be in the request. `strict` names the tools that it marked so."""
        self.set(semconv.GIVEN_TOOL_CHOICE, tool_lists.tool_choice(tool_choice))
        return self.set(semconv.GIVEN_STRICT, list(strict) or None).text(semconv.GIVEN_SYSTEM, system or None)

    def usage(self, input_tokens: int | None, output_tokens: int | None) -> Self:
        """Record the usage that the harness reports for an agent."""
        return self.set(semconv.REPORTED_INPUT_TOKENS, input_tokens).set(semconv.REPORTED_OUTPUT_TOKENS, output_tokens)

    def tools(
        self,
        *,
        registered: Iterable[str] | None = None,
        watched: Iterable[str] = (),
        replaceable: Iterable[str] | None = None,
    ) -> Self:
        """Record the tools that an agent must offer, and further ones whose every invocation is recorded.

        The probe only calls those that are `replaceable`, by default the watched: they surely get a stub.
        """
        watched, registered = list(watched), None if registered is None else list(registered)
        self.run.session.tool_names.update(watched, registered or ())
        if self.cannot_watch_tools:
            watched, replaceable = [], ()
        self.notes.setdefault(REPLACEABLE, set()).update(watched if replaceable is None else replaceable)
        self.set(semconv.REGISTERED_TOOLS, registered)
        return self.set(
            semconv.WATCHED_TOOLS, sorted({*watched, *self.attributes.get(semconv.WATCHED_TOOLS, ())}) or None
        )

    def decide(self, decision: semconv.Decision | str, reason: Any = None) -> Self:
        """Record a hook's verdict."""
        return self.set(semconv.HOOK_DECISION, semconv.Decision(decision).value).text(semconv.HOOK_REASON, reason)

    def fail(self, error: BaseException) -> Self:
        """Note an exception. A status that is already set stays."""
        cancelled = isinstance(error, KeyboardInterrupt | GeneratorExit) or "Cancel" in type(error).__name__
        if isinstance(error, SystemExit) and not error.code:
            return self
        self.attributes.setdefault(semconv.STATUS, (Status.CANCELLED if cancelled else Status.ERROR).value)
        file = self.attributes.get(semconv.CODE_FILE) if self.kind is Kind.EXECUTION else None
        if file and not str(file).startswith(semconv.LIBRARY_PREFIX) and not code_locations.is_from_the_program(error):
            self.set(semconv.ERROR_OUTSIDE_TOOL, True)
        return self.set(semconv.ERROR_TYPE, type(error).__name__).hold(semconv.ERROR_MESSAGE, message_of(error))

    def on_end(self, closer: Callable[[Span], object]) -> None:
        """Call this just before the span ends."""
        self._closers.append(closer)

    def start(self, *, announce: bool = True) -> Self:
        """Start the span. With `announce`, a start record is written, so that the span outlives a kill."""
        run = self.run
        if self.job is not None:
            self.job.start_step(self, announce)
            return self
        # The outcome has no number, so that taking it out of a dump leaves no gap for a criterion to see.
        if run.process == run.session.process and self.kind is not Kind.OUTCOME:
            self.attributes[semconv.SEQUENCE] = number = next(run.sequence)
            run.count = max(run.count, number + 1)
        run.session.started(self, announce)
        return self

    @guarded
    def end(self, error: BaseException | None = None, at: int | None = None) -> None:
        if self._ending:
            return
        self._ending = True
        if error is not None:
            self.fail(error)
        self.attributes.setdefault(semconv.STATUS, Status.OK.value)
        while self._closers:
            attempt(self._closers.pop(), self)
        off_loop.run(lambda: self._hand_in(at))

    def _hand_in(self, at: int | None) -> None:
        if self.parent is None:
            self.attributes[semconv.RUN_SPANS] = self.run.count
        self.end_time = max(at or time.time_ns(), self.start_time)
        if self.job is None or self.job.end_step(self):
            backlog.write(self.run, self._write)

    def _write(self) -> None:
        self.run.session.ended(self)
        self.content, self.notes, self.events = {}, {}, ()

    def __enter__(self) -> Self:
        self._entered = enter(self)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        leave(self._entered)
        self.end(error)


def _is_slow_to_describe(value: Any) -> bool:
    return type(value) is not str and is_bulky(value)


UNSET: Final[Any] = object()
innermost: ContextVar[Span | None] = ContextVar("harnesstrace.span", default=UNSET)
"""It is restored by setting the earlier value: a token cannot be reset from another task, which is where generators
and callbacks often end."""


def enter(span: Span | None) -> tuple[Any, Any]:
    """Make the span current, for OpenTelemetry too if the application uses it. `leave` takes the result."""
    previous = innermost.get()
    innermost.set(span)
    return previous, span.mirror.attach() if span is not None and span.mirror is not None else None


def leave(entered: tuple[Any, Any]) -> None:
    previous, restore = entered
    innermost.set(previous)
    if restore is not None:
        restore()


@contextlib.contextmanager
def within(span: Span | None) -> Iterator[None]:
    """Make the span current meanwhile, without ending it afterwards."""
    entered = enter(span)
    try:
        yield
    finally:
        leave(entered)
