"""Carries the position in a run into threads and child Python processes. Tasks and forks copy it themselves."""

import itertools
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Final

from harnesstrace.capture import session
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call, observed
from harnesstrace.capture.spans import code_locations, live_span, span_context, tracer
from harnesstrace.capture.spans.live_span import LiveRun, Span
from harnesstrace.capture.tool_discovery import contexts, open_calls
from harnesstrace.semconv import Kind

instrumentation = Instrumentation("threads and processes")
PARENT_VARIABLE: Final = "HARNESSTRACE_PARENT"
_TOKEN: Final = re.compile(r"([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{16})-([a-z]+)-htk_([0-9a-f]{32})")
_PYTHON: Final = re.compile(r"""\s*["']?(?:\S*[/\\])?python[\d.]*(?:\.exe)?["']?(?:\s|$)""")


@instrumentation.around("threading", "Thread.start")
def _thread(call: Call) -> Iterator[None]:
    if span := tracer.current():
        setattr(call.instance, span_context.INHERITED, span)
    # A framework may run its agent in a thread, and the caller then gives the outcome.
    cell, own = span_context.last_root.cell(call.instance), span_context.last_root.cell()
    cell.value, cell.starter = span_context.last_root.get(), weakref.ref(own)
    if contexts.searches_here() and "run" not in vars(call.instance):
        call.instance.run = _run_once(call.instance)
    yield None


def _run_once(thread: threading.Thread) -> Callable[[], None]:
    """Return a `run` for the thread that takes the searches for tools with it, and then takes itself off."""

    def take_off(_call: Call) -> Iterator[None]:
        del thread.run
        yield None

    return observed(open_calls.as_job(thread.run, may_be_awaited=False), take_off)


@instrumentation.around("anyio.to_thread", "run_sync", optional=True)
def _anyio_worker(call: Call) -> Iterator[None]:
    if call.args:
        call.args = (open_calls.as_job(call.args[0]), *call.args[1:])
        yield None


@instrumentation.around("concurrent.futures.thread", "ThreadPoolExecutor.submit")
def _submit(call: Call) -> Iterator[None]:
    if call.args:
        call.args = (_carried(open_calls.as_job(call.args[0])), *call.args[1:])
        yield None


def _carried(function: Callable[..., Any]) -> Callable[..., Any]:
    span, root, starter = tracer.current(), span_context.last_root.get(), span_context.last_root.cell()
    handed_from = code_locations.nearest(past_the_loop=True)

    def work(*args: Any, **kwargs: Any) -> Any:
        # A worker serves many runs, so it must not keep the position of the one that started it.
        thread = threading.current_thread()
        setattr(thread, span_context.INHERITED, span)
        setattr(thread, code_locations.HANDED_FROM, handed_from)
        span_context.last_root.set(root)
        span_context.last_root.cell().starter = weakref.ref(starter)
        try:
            return function(*args, **kwargs)
        finally:
            setattr(thread, span_context.INHERITED, None)

    return work


def variables(span: Span) -> dict[str, str]:
    """Return the variables that a child process needs in order to record under this span."""
    run, span.is_handed_on = span.run, True
    if span.job is not None:
        span.job.open()
    token = f"{run.trace_id}-{span.id}-{run.id}-{span.kind.value}-htk_{run.key.hex()}"
    return {PARENT_VARIABLE: token, "HARNESSTRACE_DIR": run.session.settings.dir}


@instrumentation.around("subprocess", "Popen.__init__")
def _python_child(call: Call) -> Iterator[None]:
    span, words = tracer.current(), call.argument("args")
    # An environment that the caller wrote out may be a sandbox's, and is left as it is.
    if span is None or call.argument("env") is not None:
        return
    program = words[0] if isinstance(words, list | tuple) and words else words
    if isinstance(program, str | os.PathLike) and _PYTHON.match(os.fsdecode(program)):
        call.replace("env", {**_process_environment(), **variables(span)})
        yield None


def _process_environment() -> dict[str, str]:
    """Return the variables that a child would inherit. `os.environ` lacks those set by `os.putenv` or C code."""
    if os.name != "posix":
        return dict(os.environ)
    import ctypes

    entries: Any = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.PyDLL(None), "environ")
    pairs = (os.fsdecode(entry).partition("=") for entry in itertools.takewhile(bool, entries))
    return {name: value for name, _, value in pairs if name}


class _Variables:
    """Unpickling it sets variables, and needs no import that the child might not yet be able to make."""

    def __init__(self, values: dict[str, str]) -> None:
        self._values = values

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, ("import os; os.environ.update(values)", {"values": self._values})


@instrumentation.around("multiprocessing.spawn", "get_preparation_data")
def _spawned_child(call: Call) -> Iterator[None]:
    if span := tracer.current():
        yield None
        if call.error is None:
            call.result["harnesstrace"] = _Variables(variables(span))


@instrumentation.around("multiprocessing.process", "BaseProcess.start")
def _pool_worker(call: Call) -> Iterator[None]:
    """Start a pool's worker outside any run, since it outlives the run that starts it."""
    if str(getattr(call.instance._target, "__module__", "")).startswith(
        ("concurrent.futures.", "multiprocessing.pool")
    ):
        entered = live_span.enter(None)
        yield None
        live_span.leave(entered)


@instrumentation.around("concurrent.futures.process", "ProcessPoolExecutor.submit")
def _submit_to_process(call: Call) -> Iterator[None]:
    if call.args and (span := tracer.current()):
        call.args = (_under, variables(span)[PARENT_VARIABLE], *call.args)
        yield None


def _under(token: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with live_span.within(_span_of(token)):
        return function(*args, **kwargs)


def _span_of(token: str) -> Span | None:
    if session.active is None or not (fields := _TOKEN.fullmatch(token)):
        return None
    trace_id, span_id, run_id, kind, key = fields.groups()
    span = Span(Kind(kind), "", LiveRun(session.active, trace_id, run_id, bytes.fromhex(key)), None)
    span.id = span_id
    return span


def adopt_parent() -> None:
    span_context.adopt(_span_of(os.environ.pop(PARENT_VARIABLE, "")))
