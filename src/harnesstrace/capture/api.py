"""The API for hand-written harnesses. Everything here does nothing until `instrument()` is called."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self, TypeVar, cast, overload

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.errors import attempt, guarded
from harnesstrace.capture.hops import jobs
from harnesstrace.capture.patch.observer import Call, observed
from harnesstrace.capture.spans import code_locations, span_context, tracer
from harnesstrace.capture.spans.content import digest
from harnesstrace.capture.spans.describe import describe
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.spans.tool_results import returning
from harnesstrace.semconv import Decision, Intent, Kind, Status
from harnesstrace.wire.jsontext import encodable

F = TypeVar("F", bound=Callable[..., Any])
H = TypeVar("H", bound=MutableMapping[str, Any])


class Block:
    """A step that is recorded around a `with` or `async with` block, or around each call of a function."""

    def __init__(self, begin: Callable[[Call | None], Span | None]) -> None:
        self._begin = begin
        self._span: Span | None = None

    def __enter__(self) -> Self:
        self._span = attempt(self._begin, None)
        self._note(lambda span: span.at(code_locations.nearest()))
        if self._span is not None:
            self._span.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._span is not None:
            self._span.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        def observe(call: Call) -> Iterator[Span | None]:
            return returning(call, self._begin(call), self._returned)

        return cast(F, observed(function, observe))

    def _returned(self, span: Span, value: Any) -> None:
        """Note what a decorated function returned."""

    @guarded
    def _note(self, change: Callable[[Span], object]) -> None:
        if self._span is not None:
            change(self._span)


class AgentBlock(Block):
    @property
    def id(self) -> str | None:
        """The run's id, once it has begun."""
        return self._span.run.id if self._span else None

    def returned(self, value: Any, status: str = "ok") -> None:
        """Record what the caller gets, and the status that it can see: `ok`, `error`, `limit`, `incomplete`..."""
        self._note(lambda span: span.returned(value).status(status))
        self._note(lambda span: span.set(semconv.CODE_CALLER, (place := code_locations.nearest()) and str(place)))

    def stopped(self, reason: str) -> None:
        """Record why the loop really stopped, whatever the caller is told: `limit`, `incomplete` or `error`."""
        self._note(lambda span: span.stopped(reason))

    def declare(self, *, tools: Iterable[str] | None = None, hooks: Iterable[str] = (), **limits: float) -> None:
        """Record what the harness was given: tools' names, hooks as `event:name`, and limits such as `model_calls`."""
        self._note(
            lambda span: (
                span.tools(registered=tools).set(semconv.REGISTERED_HOOKS, list(hooks) or None).limits(**limits)
            )
        )

    def given(self, *, system: str | None = None, task: str | None = None, tool_choice: Any = None) -> None:
        """Record what the caller gave, and so must be in the request."""
        self._note(lambda span: span.given(system, tool_choice).text(semconv.INPUT, task))

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        """Record the usage that the harness reports."""
        self._note(lambda span: span.usage(input_tokens, output_tokens))

    def cancel(self) -> None:
        """Record that the caller asked it to stop."""
        self._note(lambda span: tracer.event(Kind.CANCEL, "", span))

    def resumed(self) -> None:
        """Record that a saved conversation is resumed here."""
        self._note(lambda span: tracer.event(Kind.RESUME, "", span))

    def forked(self) -> None:
        """Record that this conversation begins as a copy of another one, such as a branch or a shared chat."""
        self._note(lambda span: tracer.event(Kind.INTENT, Intent.FORK, span))

    def edited(self) -> None:
        """Record that messages of the history were edited, deleted or cleared on purpose, before the next request."""
        self._note(lambda span: tracer.event(Kind.INTENT, Intent.EDIT, span))

    def discarded(self) -> None:
        """Record that the latest reply is dropped on purpose."""
        self._note(lambda span: tracer.event(Kind.INTENT, Intent.DISCARD, span))

    def paused(self) -> None:
        """Record that the run stops to wait for a person or a job, and that a later run goes on with it."""
        self._note(lambda span: span.stopped(Status.PAUSED))

    def delivered(self) -> None:
        """Record that this child's result is handed to its parent. Call it each time."""
        self._note(tracer.delivery)

    def _returned(self, span: Span, value: Any) -> None:
        span.returned(value)


class HookBlock(Block):
    def allow(self, reason: str | None = None) -> None:
        self._note(lambda span: span.decide(Decision.ALLOW, reason))

    def deny(self, reason: str | None = None) -> None:
        self._note(lambda span: span.decide(Decision.DENY, reason))

    def modify(self, arguments: Any = None, reason: str | None = None) -> None:
        """Record that the call goes ahead with these arguments, or its result was changed on purpose."""
        self._note(lambda span: span.decide(Decision.MODIFY, reason).text(semconv.TOOL_ARGUMENTS, arguments))


def _name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


@overload
def run(name: F, /) -> F: ...
@overload
def run(name: str = ..., /, **labels: object) -> AgentBlock: ...
def run(name: Any = None, /, **labels: object) -> Any:
    """Record one run, as a context manager or a decorator. Labels such as `task` or `variant` group runs in reports."""
    if callable(name):
        return run(_name_of(name))(name)
    title = str(name or labels.pop("name", "run"))
    return AgentBlock(lambda _: tracer.run(title, labels))


@overload
def subagent(name: F) -> F: ...
@overload
def subagent(name: str, task: Any = None) -> AgentBlock: ...
def subagent(name: Any, task: Any = None) -> Any:
    """Record a dispatch to a child. As a decorator, it records the arguments as the task, and the result."""
    if callable(name):
        return subagent(_name_of(name))(name)
    return AgentBlock(lambda call: tracer.subagent(name, task if task is not None or call is None else _passed(call)))


@overload
def context(name: F) -> F: ...
@overload
def context(name: str = ..., kind: str = ...) -> Block: ...
def context(name: Any = "context", kind: str = "assembly") -> Any:
    """Record a step that builds the context. `kind` is `assembly`, `trim`, `summary` or `offload`."""
    if callable(name):
        return context(_name_of(name))(name)
    return Block(lambda _: tracer.context(name, kind))


@overload
def hook(name: F) -> F: ...
@overload
def hook(
    name: str,
    event: str | None = ...,
    *,
    kind: str = ...,
    tool: str | None = ...,
    call_id: str | None = ...,
    arguments: Any = ...,
) -> HookBlock: ...
def hook(
    name: Any,
    event: str | None = None,
    *,
    kind: str = "hook",
    tool: str | None = None,
    call_id: str | None = None,
    arguments: Any = None,
) -> Any:
    """Record a hook, `middleware`, `guardrail` or `approval`. Give its verdict with `allow`, `deny` or `modify`."""
    if callable(name):
        return hook(_name_of(name))(name)
    return HookBlock(lambda _: tracer.hook(name, event, kind, tool=tool, call_id=call_id, arguments=arguments))


def _passed(call: Call) -> dict[str, Any]:
    return {name: value for name, value in call.arguments().items() if name not in ("self", "cls")}


@overload
def tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record what a tool's function really receives, returns or raises. `name` is the one the model uses."""
    if not callable(function):
        return lambda later: tool(later, name=name or function)
    title = name or _name_of(function)
    tracer.watched_tools.add(title)

    def observe(call: Call) -> Iterator[Span | None]:
        return returning(call, tracer.execution(title, _passed(call)))

    recorded = observed(function, observe)
    tracer.watched_functions.add(recorded)
    return recorded


@overload
def inject(headers: None = None, *, labels: bool = True) -> dict[str, str]: ...
@overload
def inject(headers: H, *, labels: bool = True) -> H: ...
def inject(headers: Any = None, *, labels: bool = True) -> Any:
    """Add the current position in the run to a message's headers, as W3C trace context, and return them.

    The receiver gives them to `job`. With `labels=False`, the run's labels stay out.
    """
    headers = {} if headers is None else headers
    attempt(lambda: headers.update(jobs.trace_headers(headers, labels=labels)))
    return headers


class JobBlock:
    """Records a `with` or `async with` block as a part of the run that sent the work."""

    def __init__(self, headers: Mapping[Any, Any] | None, name: str, id: object) -> None:
        self._begin = lambda: jobs.job(headers, name, None if id is None else str(id))
        self._entered = contextlib.ExitStack()

    @guarded
    def __enter__(self) -> None:
        if span := self._entered.enter_context(self._begin()):
            self._entered.enter_context(span)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._entered.__exit__(kind, error, traceback)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.__exit__(kind, error, traceback)


def job(headers: Mapping[Any, Any] | None = None, *, name: str = "", id: object = None) -> JobBlock:
    """Record work that arrived with the headers from `inject`. `id` is the same whenever this work is delivered."""
    return JobBlock(headers, name, id)


@guarded
def check(name: str, passed: object) -> None:
    """Record a verification that the harness itself made."""
    if session.active is not None:
        tracer.event(Kind.CHECK, name, tracer.latest(), {semconv.CHECK_PASSED: bool(passed)})


@guarded
def state(name: str, value: Any) -> None:
    """Record a digest of a named piece of task state. None means that it does not exist."""
    if span := tracer.step(Kind.STATE, name, tracer.latest()):
        span.set(
            semconv.STATE_DIGEST, None if value is None else digest(encodable(describe(value)[0]), span.run.key).digest
        )
        span.start(announce=False).end()
        (span.run.states.discard if value is None else span.run.states.add)(name)


@guarded
def outcome(success: object) -> None:
    """Record the grader's verdict on the current run, or on the one that this code ran last."""
    parent = tracer.current() or span_context.last_root.get()
    if parent is not None and parent.run.session is session.active and success is not None:
        tracer.event(Kind.OUTCOME, "", parent, {semconv.OUTCOME_SUCCESS: bool(success)})
