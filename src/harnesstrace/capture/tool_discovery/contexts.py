"""Says which searches the running code belongs to: those whose reply its task or thread got, or was handed."""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextvars import Context, ContextVar
from typing import Any, Final

from harnesstrace.capture.blocking_io import running_loop, running_task
from harnesstrace.capture.errors import attempt
from harnesstrace.capture.spans import live_span, tracer
from harnesstrace.capture.tool_discovery.search import Search

Searches = tuple[Search, ...]
_MOST_SEARCHES: Final = 8
"""For one context. It has several where a tool runs an agent, or where it leaves calls unanswered."""
_LEFT: Final = "_harnesstrace_searches"
"""On a thread or a future: weak references to the searches that began in it."""
_own: ContextVar[Searches] = ContextVar("harnesstrace.searches", default=())
_handing_over: ContextVar[bool] = ContextVar("harnesstrace.handing_over", default=False)
"""True in a callback that passes a finished task's result on, as those of `gather` and `wait_for` do."""


class Job:
    """Work that is handed to another thread. It takes the searches of the code that hands it over."""

    def __init__(self, may_be_awaited: bool) -> None:
        self.searches, self._loop = searches_here(), running_loop()
        task = running_task() if may_be_awaited else None
        self.task = weakref.ref(task) if task else None
        self.replies: Searches = ()
        """The searches that began in it, for the task that waits for it."""
        if task:
            _last_job.set(self)

    def begin(self) -> None:
        """Give them to this thread, in place of those of its earlier jobs."""
        _own.set(self.searches)
        _thread.latest, _thread.has_ended_a_job = (), False

    def end(self, on_step: Callable[[], object] | None) -> None:
        _own.set(())
        _thread.has_ended_a_job = True
        self.searches, loop, self._loop = (), self._loop, None
        if self.task is not None and (replies := _open(_thread.latest)):
            self.replies = replies
            follow_tasks(loop, replies, on_step)


_last_job: ContextVar[Job | None] = ContextVar("harnesstrace.last_job", default=None)


def _take_replies_of_job() -> None:
    """Adopt the searches that began in a job of this task, as in `asyncio.to_thread(ask_the_model)`."""
    job = _last_job.get()
    if job is None or not job.replies or job.task is None:
        return
    if job.replies[0].is_open and job.replies[0] not in _own.get() and running_task() in (None, job.task()):
        _receive(job.replies, job.task())


class _Thread(threading.local):
    latest: Searches = ()
    """The last search that began in this thread, in any of its contexts."""
    outlasts_its_loop = False
    has_ended_a_job = False


_thread: Final = _Thread()


def _open(searches: Iterable[Search]) -> Searches:
    return tuple([each for each in searches if each.is_open])


def searches_here() -> Searches:
    """Return them, the newest first."""
    _take_replies_of_job()
    if (own := _own.get()) and (own := _open(own)):
        return own
    if _thread.outlasts_its_loop and running_loop() is None and (latest := _open(_thread.latest)):
        return latest  # `asyncio.run` has returned the reply.
    span = tracer.current()
    if span is None or span.run.implicit or not span.run.searches:
        return ()
    return _open(reversed(list(span.run.searches)))


def begin(search: Search) -> None:
    """Give the search to this context, and to the tasks that it starts from now on."""
    _adopt((search,))
    _thread.latest, _thread.outlasts_its_loop = (search,), running_loop() is not None
    search.run.searches[search] = None
    vars(threading.current_thread())[_LEFT] = (weakref.ref(search),)


def leave_with(future: object) -> None:
    """Give the searches that the finished job or task began to whoever takes this future's result."""
    if running_loop():
        begun = _own.get() if _handing_over.get() else ()
    else:
        begun = _thread.latest if _thread.has_ended_a_job else ()
    if begun := _open(begun):
        vars(future)[_LEFT] = tuple(map(weakref.ref, begun))


def take_from(finished: object) -> bool:
    """Adopt the searches of a thread or a future that this thread has waited for. Return whether there were any."""
    if _LEFT not in vars(finished) or running_loop():
        return False
    searches = _open(search for each in vars(finished).pop(_LEFT, ()) if (search := each()))
    _adopt(searches)
    for search in searches:
        search.was_handed_over = True
    return bool(searches)


def end(search: Search) -> None:
    search.is_open = False
    search.run.searches.pop(search, None)
    while search.hooks:
        search.hooks.pop().release(search)


def _adopt(searches: Searches) -> None:
    _own.set(tuple(dict.fromkeys(_open((*searches, *_own.get()))))[:_MOST_SEARCHES])
    if task := running_task():
        for search in searches:
            search.task = weakref.ref(task)


def follow_tasks(loop: Any, searches: Searches, on_step: Callable[[], object] | None) -> None:
    """Until the searches end, hand them to the task that awaits theirs, and call `on_step` before each of its steps."""
    attributes = getattr(loop, "__dict__", None)
    if attributes is None:
        return
    if "call_soon" not in attributes:
        _SchedulerHook(loop, on_step)
    hook = getattr(attributes.get("call_soon"), "hook", None)
    if type(hook) is _SchedulerHook:
        for search in searches:
            if search not in hook.searches:
                hook.searches.add(search)
                search.hooks.append(hook)


class _SchedulerHook:
    """Stands before one loop's `call_soon`, through which each step of a task is scheduled. It changes no order."""

    def __init__(self, loop: Any, on_step: Callable[[], object] | None) -> None:
        self.searches: set[Search] = set()
        self._loop, self._on_step = weakref.ref(loop), on_step
        self._schedule = schedule = loop.call_soon
        own, last_job, innermost, unset = _own, _last_job, live_span.innermost, live_span.UNSET

        def call_soon(callback: Callable[..., Any], *args: Any, context: Context | None = None) -> Any:
            # Every task of the service passes here, so those that are none of ours are told apart first.
            if own.get() or last_job.get():
                attempt(self._before, callback, context)
            elif on_step is not None:
                span = innermost.get() if context is None else context.get(innermost, unset)
                if (context and (own in context or last_job in context)) or (
                    span is not unset and span is not None and span.run.searches
                ):
                    attempt(self._before, callback, context)
            if args:
                return schedule(callback, *args, context=context)
            return schedule(callback, context=context)

        call_soon.hook = self  # type: ignore[attr-defined]
        loop.call_soon = call_soon

    def _before(self, callback: Callable[..., Any], context: Context | None) -> None:
        is_a_step = isinstance(getattr(callback, "__self__", None), sys.modules["asyncio"].Task)
        if context is not None and (handed := self._handed_over()):
            task = getattr(callback, "__self__", None) if is_a_step else None
            self._schedule(functools.partial(_receive, handed, task), context=context)
        if self._on_step is not None and is_a_step:
            self._schedule(self._on_step, context=context)

    def _handed_over(self) -> Searches:
        """Return the searches whose task has just finished, or whose result this callback passes on."""
        _take_replies_of_job()
        task = running_task()
        if task is None:
            return _open(_own.get()) if _handing_over.get() else ()
        return _open(each for each in _own.get() if each.task and each.task() is task) if task.done() else ()

    def release(self, search: Search) -> None:
        self.searches.discard(search)
        loop = self._loop()
        if not self.searches and loop is not None and getattr(vars(loop).get("call_soon"), "hook", None) is self:
            vars(loop).pop("call_soon", None)


def _receive(searches: Searches, task: Any) -> None:
    """Run in the context of the task, or of the callback, that a finished task wakes."""
    _adopt(searches)
    _handing_over.set(task is None)
    for search in searches:
        search.was_handed_over = True
        if task is not None:
            search.task = weakref.ref(task)
