"""Tells searches of functions' entries and exits through a profile function, on Python 3.11.

A profile function slows all that its thread runs. So it is on only while a context with a search runs, and it steps
over, as a debugger does, whatever cannot lead to a tool: it is off until that frame is freed. It never replaces a
profiler of the program's.
"""

import inspect
import itertools
import opcode
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any, Final

from harnesstrace.capture.blocking_io import running_loop, running_task
from harnesstrace.capture.errors import attempt, contain
from harnesstrace.capture.tool_discovery import async_exceptions, contexts, frames
from harnesstrace.capture.tool_discovery.execution import YIELDS, Execution
from harnesstrace.capture.tool_discovery.names import Claim
from harnesstrace.capture.tool_discovery.search import Search

_RESUME, _RETURN, _YIELD = (opcode.opmap[name] for name in ("RESUME", "RETURN_VALUE", "YIELD_VALUE"))
_RESUMABLE: Final = YIELDS | inspect.CO_COROUTINE
_ALLOWANCE: Final = 10_000
"""Events, of about half a microsecond. Work that takes more is stepped over, so its exceptions are not seen."""
_MOST_IN_A_TOOL: Final = 50_000
"""Past these, the tool's result is not waited for."""
_MOST_IN_A_SEARCH: Final = 200_000
_MOST_ON_A_PATH: Final = 2000
"""And as many more for each ten calls. Past either, the search ends."""


class _Thread(threading.local):
    inside: Execution | None = None
    """The tool whose frame is on the stack now."""
    search: Search | None = None
    """The one that pays for the events outside a tool."""


_thread: Final = _Thread()
_running: Final[dict[FrameType, Execution]] = {}


class Profiler:
    def start(self, search: Search) -> None:
        """Begin in the context that got the reply, once the client's own frames have returned."""
        async_exceptions.guard()
        _thread.inside = None  # A tool may run an agent of its own.
        stack = frames.stack_of(sys._getframe(1))
        if not _step_over(
            _outermost_of_client(stack) if search.is_broad else _outermost_off_path(stack, search), (search,)
        ):
            resume()

    def stop(self, _search: Search) -> None:
        """Switch off here, unless an outer search is open. Another thread does so at its next event."""
        if contexts.searches_here():
            resume()
        else:
            _pause()

    def forget(self, frame: FrameType) -> None:
        """Stop waiting for a frame's end."""
        _running.pop(frame, None)

    @staticmethod
    def on_step() -> None:
        """Switch on for the task, or the thread's job, that runs next."""
        _thread.inside = None
        resume()


def resume() -> None:
    if sys.getprofile() is None and (searches := contexts.searches_here()):
        _thread.search = searches[0]
        sys.setprofile(_on_event)


_SWITCHES: Final = (resume.__code__, Profiler.on_step.__code__, frames.ON_RELEASE)
"""To step over these would undo what they do."""


def _pause() -> None:
    if sys.getprofile() is _on_event:
        sys.setprofile(None)


def _step_over(frame: FrameType | None, searches: contexts.Searches) -> bool:
    """Switch off until the frame is freed. A generator is freed too late for that."""
    if frame is None or frame.f_code.co_flags & YIELDS or not frames.call_when_released(frame, resume):
        return False
    for search in searches:
        search.stepped_over.add(id(frame))
    if loop := running_loop():
        contexts.follow_tasks(loop, searches, Profiler.on_step)
    _pause()
    return True


def _outermost_of_client(stack: Iterator[FrameType]) -> FrameType | None:
    found = None
    for each in itertools.takewhile(lambda frame: frames.is_ignored(frame.f_code.co_filename), stack):
        if frames.is_a_clients(each.f_code.co_filename) and not each.f_code.co_flags & YIELDS:
            found = each
    return found


def _outermost_off_path(stack: Iterator[FrameType], search: Search) -> FrameType | None:
    found = None
    for each in stack:
        code = each.f_code
        if code.co_qualname in search.path:
            if not frames.is_ignored(code.co_filename):
                break
        elif not code.co_flags & YIELDS:
            found = each
    return found


def _on_event(frame: FrameType, event: str, value: Any) -> None:
    try:
        inside = _thread.inside
        if event == "return" and frame in _running:
            _on_exit(frame, value)
        elif inside is not None:
            inside.events += 1
            if inside.events > _ALLOWANCE and event != "return":
                _limit_tool(inside, frame)
        elif event == "call":
            _on_call(frame)
        elif event == "c_call" and (search := _thread.search) is not None:
            _count(search, frame)
    except RecursionError:  # The program is at the end of its stack, and may well get by without us.
        sys.setprofile(None)
    except Exception as error:
        _pause()
        contain(error, "tool discovery")


def _on_call(frame: FrameType) -> None:
    code = frame.f_code
    if code in _SWITCHES:
        return
    is_ignored = frames.is_ignored(code.co_filename)
    if not (searches := contexts.searches_here()):
        if not (is_ignored and running_loop()):  # The loop's own code runs between `on_step` and the step.
            _pause()
        return
    _thread.search = searches[0]
    if code.co_flags & _RESUMABLE and code.co_code[frame.f_lasti : frame.f_lasti + 2] != bytes((_RESUME, 0)):
        _on_resume(frame, searches)
    elif (around := _tool_on_the_stack(frame, searches[0])) is not None:
        _thread.inside = around
    elif frames.is_a_clients(code.co_filename) or not any(each.may_lead_through(code) for each in searches):
        if _count(searches[0], frame):
            _step_over(frame, searches)
    elif _count(searches[0], frame) and not is_ignored:
        _offer(frame, searches)


def _tool_on_the_stack(frame: FrameType, search: Search) -> Execution | None:
    """Return the search's tool if this is its own code again, after an agent that ran inside it."""
    around = search.execution_around()
    if around is None or around.frame is None or not _is_sure(around):
        return None
    return around if frames.child_of(around.frame, frame) else None


def _on_resume(frame: FrameType, searches: contexts.Searches) -> None:
    if frames.is_awaited_for_release(frame) and any(id(frame) in each.stepped_over for each in searches):
        _pause()
    elif execution := _running.get(frame):
        execution.resumed()
        _go_inside(execution)


def _offer(frame: FrameType, searches: contexts.Searches) -> None:
    for search in searches:
        if execution := search.enter(frame):
            _running[frame] = execution
            _go_inside(execution)
            return
    if all((around := each.execution_around()) and around.claim >= Claim.NAMED for each in searches):
        _pause()  # This is a task or a thread that the tool has started.


def _go_inside(execution: Execution) -> None:
    """Only count events from here on, unless a function with a better claim may still come."""
    if _is_sure(execution):
        _thread.inside = execution


def _is_sure(execution: Execution) -> bool:
    return execution.span is not None and (execution.claim >= Claim.NAMED or not execution.call.is_searched)


def _count(search: Search, frame: FrameType) -> bool:
    """Count an event outside any tool. Return False if the profile function is now off."""
    search.events += 1
    most = _MOST_IN_A_SEARCH if search.is_broad else _MOST_ON_A_PATH * (1 + len(search.calls) // 10)
    if search.events > most:
        _pause()
        return False
    if search.events % _ALLOWANCE:
        return True
    return not _step_over(_outermost_aside(frame, search), (search,))


def _outermost_aside(frame: FrameType, search: Search) -> FrameType | None:
    """Return the outermost frame of the work that a dispatcher has turned to."""
    dispatcher = next((each for each in frames.stack_of(frame) if _leads_to_a_tool(each, search)), None)
    if dispatcher is None:
        return None
    aside = frames.child_of(dispatcher, frame)
    # Right under the event loop is a whole task, whose coroutines may yet call the tool.
    while aside and aside.f_code.co_flags & _RESUMABLE and frames.is_ignored(dispatcher.f_code.co_filename):
        aside = frames.child_of(aside, frame)
    return aside


def _leads_to_a_tool(frame: FrameType, search: Search) -> bool:
    return frame in _running or frame.f_code in search.dispatchers or frame.f_code.co_qualname in search.path


def _limit_tool(execution: Execution, frame: FrameType) -> None:
    if execution.frame is None or frames.has_ended(execution.frame):  # An exception left it while we were off.
        _thread.inside = None
    elif execution.events > _MOST_IN_A_TOOL:
        _thread.inside = None
        _pause()
    elif frame is not execution.frame:
        inner = list(itertools.takewhile(lambda each: each is not execution.frame, frames.stack_of(frame)))
        if inner[-1].f_back is None:
            _thread.inside = None
        else:
            helpers = (each for each in reversed(inner) if not each.f_code.co_flags & YIELDS)
            _step_over(next(helpers, None), contexts.searches_here())


def _on_exit(frame: FrameType, value: Any) -> None:
    execution, last = _running[frame], frame.f_code.co_code[frame.f_lasti]
    _thread.inside = None
    if last == _YIELD:
        execution.suspended(value)
        return
    del _running[frame]
    if last == _RETURN:
        execution.returned(value)
    else:
        execution.leave()
        _find_exception(frame, execution)


def _find_exception(frame: FrameType, execution: Execution) -> None:
    """Get the exception that is leaving the frame, which a profile function is not given."""
    execution.frame = None
    caller, task = frame.f_back, running_task()
    if task and getattr(task.get_coro(), "cr_frame", None) is frame:
        # `exception()` would mark it as retrieved.
        task.add_done_callback(lambda done: attempt(execution.raised, done._exception or _cancellation()))
        return
    if caller is None or caller.f_trace is not None or sys.gettrace() is not None:
        execution.abandon()
        return

    def on_next_event(traced: FrameType, event: str, argument: Any) -> Any:
        nonlocal caller
        if event == "call" and traced is caller:  # It is a coroutine, into which the exception is thrown next.
            return on_next_event
        sys.settrace(None)
        if caller is not None:
            caller.f_trace, caller = None, None
        if event == "exception":
            attempt(execution.raised, argument[1])
        else:
            attempt(execution.abandon)
        return None

    caller.f_trace = on_next_event
    sys.settrace(on_next_event)


def _cancellation() -> BaseException:
    error: BaseException = sys.modules["asyncio"].CancelledError()
    return error
