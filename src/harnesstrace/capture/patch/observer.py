"""Runs an observer around a call of any kind, so that the caller cannot tell.

An observer is a generator function of a `Call`. What it does before its `yield` happens before the call. It
yields the span to be current meanwhile, or None. After the `yield`, the call's `result` or `error` is set.
The span is then ended for it. An observer that returns without yielding leaves the call alone.
"""

import functools
import inspect
import operator
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Any, TypeAlias

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.errors import attempt, contain
from harnesstrace.capture.patch.interceptor import ToolFunction
from harnesstrace.capture.spans import code_locations, live_span, span_context
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.spans.off_loop import Window
from harnesstrace.semconv import Kind

_ORDINARY = ToolFunction()
_OF_A_FUNCTION = (Kind.EXECUTION, Kind.HOOK, Kind.CONTEXT, Kind.RUN, Kind.SUBAGENT)
_OF_A_FRAMEWORK = (Kind.AGENT, Kind.TOOL)
_LAZY = (types.CoroutineType, types.GeneratorType, types.AsyncGeneratorType)


class Call:
    def __init__(self, function: Callable[..., Any], instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]):
        self.function, self.instance, self.args, self.kwargs = function, instance, args, kwargs
        self.result: Any = None
        self.error: BaseException | None = None
        self.on_item: Callable[[Any], object] | None = None
        """Called with each item that a generator yields."""
        self.tool = _ORDINARY
        """Set by the observer of a tool's function, where that is no ordinary one."""
        self.keep_open = False
        """Set by an observer that will end the span itself."""

    def argument(self, name: str, default: Any = None) -> Any:
        """Return an argument by its name, however it was passed."""
        if name in self.kwargs:
            return self.kwargs[name]
        names = self._positional()
        return self.args[names.index(name)] if name in names[: len(self.args)] else default

    def replace(self, name: str, value: Any) -> None:
        names = self._positional()
        if name in names[: len(self.args)]:
            at = names.index(name)
            self.args = (*self.args[:at], value, *self.args[at + 1 :])
        else:
            self.kwargs = {**self.kwargs, name: value}

    def on_copy(self, **attributes: Any) -> None:
        """Call the method on a shallow copy of its object, with these attributes. The agent's own is untouched."""
        twin = object.__new__(type(self.instance))
        vars(twin).update(vars(self.instance), **attributes)
        self.function = types.MethodType(self.function.__func__, twin)  # type: ignore[attr-defined]

    def arguments(self) -> dict[str, Any]:
        """Return all the arguments that were passed, by name."""
        names = self._positional()
        rest = {"args": self.args[len(names) :]} if len(self.args) > len(names) else {}
        return {**dict(zip(names, self.args, strict=False)), **rest, **self.kwargs}

    def _positional(self) -> tuple[str, ...]:
        if not self.args:
            return ()
        unbound = getattr(self.function, "__func__", None)
        function = unbound or self.function
        code = getattr(inspect.unwrap(function) if hasattr(function, "__wrapped__") else function, "__code__", None)
        return code.co_varnames[bool(unbound) : code.co_argcount] if code else ()


Observer: TypeAlias = Callable[[Call], Iterator[Span | None]]


class _Watch:
    """One observer at work."""

    def __init__(self, observer: Observer, call: Call) -> None:
        self.call = call
        self.span: Span | None = None
        self._steps: Iterator[Span | None] | None = None
        self._name = getattr(observer, "__qualname__", "an observer")
        if session.active is not None:
            try:
                steps = observer(call)
                self.span = next(steps)
                self._steps = steps
                if self.span is not None and self.span.kind in _OF_A_FRAMEWORK:
                    self.span.called_from(code_locations.framework_function(call.function))
                elif self.span is not None and self.span.kind in _OF_A_FUNCTION:
                    _note_code(self.span, call)
                    if session.active.interceptor is not None and self.span.kind is Kind.EXECUTION:
                        session.active.interceptor.before_tool(call, self.span)
            except StopIteration:
                pass
            except Exception as error:
                contain(error, self._name)

    @property
    def idle(self) -> bool:
        return self._steps is None

    def invoke(self) -> Any:
        return self.call.function(*self.call.args, **self.call.kwargs)

    def __enter__(self) -> None:
        self._entered = live_span.enter(self.span) if self.span else None

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._entered:
            live_span.leave(self._entered)
        if error is not None:
            self.finish(None, error)

    def item(self, item: Any) -> None:
        if self.call.on_item is not None:
            attempt(self.call.on_item, item)

    def finish(self, result: Any, error: BaseException | None = None) -> Any:
        steps, self._steps = self._steps, None
        if steps is None:
            return result
        call = self.call
        call.result, call.error = result, error
        try:
            next(steps, None)
        except Exception as ours:
            contain(ours, self._name)
        finally:
            if self.span is not None and not call.keep_open:
                self.span.end(call.error)
            call.error = None  # It refers to our frames, and a cycle would delay the agent's finalizers.
        return call.result


def _note_code(span: Span, call: Call) -> None:
    """Put the observed function's location on the span, if it is the program's own, and a tool's callers."""
    place = code_locations.of_function(call.function)
    if span.kind is Kind.EXECUTION:
        span.called_from(code_locations.stack(without=place))
    if place is not None and code_locations.is_the_programs(place.file):
        span.at(place)
        if span.kind is Kind.CONTEXT and (
            given := next((list(each) for each in call.args if type(each) is list), None)
        ):
            span.on_end(lambda ended: ended.set(semconv.HOOK_CHANGED, not _holds_the_same(call.result, given)))


def _holds_the_same(result: Any, given: list[Any]) -> bool:
    return type(result) is list and len(result) == len(given) and all(map(operator.is_, result, given))


def _plain(observer: Observer, call: Call) -> Any:
    watch = _Watch(observer, call)
    if watch.idle:
        return watch.invoke()
    with watch:
        result = watch.invoke()
    kind, alone = type(result), object()  # `isinstance` would ask a lazy value for its class.
    # Work that is still to come is followed only if nobody else holds it, since then nobody can tell.
    if kind not in _LAZY or sys.getrefcount(result) > sys.getrefcount(alone) or _is_awaited_generator(result):
        return watch.finish(result)
    if kind is types.CoroutineType:
        wrapper: Any = _awaited(watch, _Unstarted(result).take, Window())
    elif kind is types.GeneratorType:
        wrapper = _stepped(watch, lambda: result)
    else:
        wrapper = _async_stepper(lambda: (watch, lambda: result))()
    wrapper.__name__, wrapper.__qualname__ = result.__name__, result.__qualname__
    return wrapper


def _is_awaited_generator(value: Any) -> bool:
    """Say whether it is a generator, or a generator function, that `types.coroutine` has made awaitable."""
    code = getattr(value, "gi_code", None) or getattr(value, "__code__", None)
    return bool(code and code.co_flags & inspect.CO_ITERABLE_COROUTINE)


class _Unstarted:
    """Holds a coroutine for its wrapper. If that is never awaited, it alone warns, and under the same name."""

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def take(self) -> Any:
        coroutine, self._coroutine = self._coroutine, None
        return coroutine

    def __del__(self) -> None:
        if self._coroutine is not None:
            self._coroutine.close()


async def _awaited(watch: _Watch, make: Callable[[], Awaitable[Any]], window: Window) -> Any:
    with watch:
        if window.jobs:
            await window.done()
        result = await make()
    with window:
        result = watch.finish(result)
    if window.jobs:
        await window.done(has_finished=True)
    return result


def _stepped(watch: _Watch, make: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    frame = span_context.Frame(watch.span)
    try:
        inner = make()
        advance: Callable[[Any], Any] = inner.send
        given: Any = None
        while True:
            try:
                with frame:
                    item = advance(given)
            except StopIteration as stop:
                return watch.finish(stop.value)
            watch.item(item)
            try:
                advance, given = inner.send, (yield item)
            except GeneratorExit:
                with frame:
                    inner.close()
                raise
            except BaseException as thrown:
                advance, given = inner.throw, thrown
    except BaseException as error:
        watch.finish(None, error)
        raise


def _async_stepper(begin: Callable[..., tuple[_Watch, Callable[[], Any]]]) -> Callable[..., AsyncGenerator[Any, Any]]:
    """Make an async generator function that relays the steps of the one that `begin` starts."""

    async def steps(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        watch, make = begin(*args, **kwargs)
        frame = span_context.Frame(watch.span)
        try:
            inner = make()
            advance: Callable[[Any], Awaitable[Any]] = _first_step
            given = inner
            while True:
                try:
                    with frame:
                        item = await advance(given)
                except StopAsyncIteration:
                    watch.finish(None)
                    return
                watch.item(item)
                try:
                    advance, given = inner.asend, (yield item)
                except GeneratorExit:
                    with frame:
                        await inner.aclose()
                    raise
                except BaseException as thrown:
                    advance, given = inner.athrow, thrown
        except BaseException as error:
            watch.finish(None, error)
            raise

    return steps


def _first_step(inner: Any) -> Awaitable[Any]:
    """Start the inner generator, hidden from the loop. The loop must close only our wrapper, which closes this one."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, hooks.finalizer and (lambda _: None))
    try:
        step: Awaitable[Any] = inner.asend(None)
        return step
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _leave_no_trace(error: BaseException) -> None:
    """Take our frames out of the traceback, which a harness may show its model. A bare `raise` adds none."""
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    BaseException.with_traceback(error, entry)  # A frozen dataclass would refuse an assignment.


def observed(
    function: Callable[..., Any], observer: Observer, make_call: Callable[..., Call] | None = None
) -> Callable[..., Any]:
    """Wrap a function in a real one of the same kind and signature, which frameworks can inspect, copy and pickle."""
    call_of = make_call or functools.partial(Call, function, None)

    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            return _plain(observer, call_of(args, kwargs))
        except BaseException as error:
            _leave_no_trace(error)
            raise

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with Window() as window:
            watch = _Watch(observer, call_of(args, kwargs))
        try:
            return await (watch.invoke() if watch.idle and not window.jobs else _awaited(watch, watch.invoke, window))
        except BaseException as error:
            _leave_no_trace(error)
            raise

    def generator(*args: Any, **kwargs: Any) -> Any:
        watch = _Watch(observer, call_of(args, kwargs))
        try:
            return (yield from watch.invoke() if watch.idle else _stepped(watch, watch.invoke))
        except BaseException as error:
            _leave_no_trace(error)
            raise

    def begin(*args: Any, **kwargs: Any) -> tuple[_Watch, Callable[[], Any]]:
        watch = _Watch(observer, call_of(args, kwargs))
        return watch, watch.invoke

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isasyncgenfunction(function):
        wrapper = _async_stepper(begin)
    elif inspect.isgeneratorfunction(function) and not _is_awaited_generator(function):
        wrapper = generator
    return functools.wraps(function)(wrapper)
