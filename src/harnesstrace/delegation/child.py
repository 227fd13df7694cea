"""Runs one child that the controller dispatched, and holds its result."""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from harnesstrace import semconv
from harnesstrace.capture.spans import live_span, tracer
from harnesstrace.delegation.scenarios import Rule
from harnesstrace.semconv import Kind, Status


class Child:
    """A running child. Its span stays open while its result is held, so the parent sees a held child as a slow one."""

    def __init__(self, name: str, task: Any, rule: Rule, actions: int) -> None:
        self.name, self.rule = name, rule
        self.span = tracer.subagent(name, task)
        self.future: Future[Any] = Future()
        self.future.set_running_or_notify_cancel()
        self.deliveries = 0
        self.since = (actions, time.monotonic())
        self._task: asyncio.Future[Any] | None = None
        self._completed: int | None = None

    def start(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self.rule.fault is not None:
            faults = {"timeout": TimeoutError(f"{self.name} timed out"), "crash": RuntimeError(f"{self.name} crashed")}
            self.settle(self.rule.value, faults.get(self.rule.fault))
            return
        entered = live_span.enter(self.span)
        try:
            if inspect.iscoroutinefunction(function):
                self._task = asyncio.ensure_future(function(*args, **kwargs))
                self._task.add_done_callback(self._task_done)
            else:
                # A daemon, so that a child that hangs cannot keep the test from ending.
                work = (self._work, function, args, kwargs)
                threading.Thread(
                    target=contextvars.copy_context().run, args=work, name=f"child {self.name}", daemon=True
                ).start()
        finally:
            live_span.leave(entered)

    def _work(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            self.settle(function(*args, **kwargs))
        except BaseException as error:
            self.settle(None, error)

    def _task_done(self, task: "asyncio.Future[Any]") -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        self.settle(None if error else task.result(), error)

    def settle(self, value: Any, error: BaseException | None = None) -> None:
        if not self.future.done():
            self._completed = time.time_ns()
            self.future.set_result((value, error))

    def deliver(self, why: str) -> tuple[Any, BaseException | None]:
        value, error = self.future.result()
        self.deliveries += 1
        if self.span is not None:
            if not self.span.ended:
                self.span.set(semconv.COMPLETED, self._completed)
                (self.span if error else self.span.returned(value)).end(error)
            tracer.delivery(self.span, why)
        return value, error

    def cancel(self) -> None:
        if self._task is not None and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        if self.span is not None and not self.span.ended:
            # A thread cannot be stopped, so only a child that can be is held to the cancel.
            if self._task is not None or self.future.done():
                tracer.event(Kind.CANCEL, "", self.span)
            self.span.status(Status.CANCELLED).end()
