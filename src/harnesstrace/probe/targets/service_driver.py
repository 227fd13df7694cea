"""Gives a service its turns, in its own interpreter: `python -m harnesstrace.probe.targets.service_driver`."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import itertools
import os
import pkgutil
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import Span, new_id
from harnesstrace.probe.replay.approvals import Approval, WaitingApprovals
from harnesstrace.probe.replay.paused_runs import PausedRuns
from harnesstrace.probe.stubs.install import Stubs
from harnesstrace.probe.trial_files import PLAN, TURNS, add_line, read_json
from harnesstrace.semconv import Decision, HookEvent, HookKind, Kind, Status
from harnesstrace.settings.recorder import PROBE_VARIABLE

_MOST_DECISIONS: Final = 30
"""In one turn. A service that waits more often is left waiting."""


class _Request:
    """One request to the service, and what its spans have shown so far."""

    def __init__(self, run: Span, loop: asyncio.Runner, cancel_at: int) -> None:
        self.run, self._loop, self._waits_left = run, loop, cancel_at
        self._task: asyncio.Task[Any] | None = None
        self.is_waiting = False
        """For a person's decision."""
        self.ended_well = True

    def note(self, span: Span) -> None:
        status = span.attributes.get(semconv.STATUS)
        if span.kind is Kind.AGENT:
            self.ended_well = status == Status.OK
        if span.attributes.get(semconv.HOOK_DECISION) == Decision.ASK:
            self.is_waiting = True
        elif span.kind in (Kind.AGENT, Kind.RUN) and status in (Status.OK, Status.PAUSED, Status.ERROR):
            self.is_waiting = status == Status.PAUSED

    def note_a_wait(self) -> None:
        """Cancel only while the harness waits. In the instant after a tool's end, none could have saved its result."""
        self._waits_left -= 1
        if self._waits_left == 0 and self._task is not None:
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call the function as a web server would: read a stream to its end, and let an error end only this request."""
        try:
            result = function(*arguments)
            if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
                result = self._loop.run(self._awaited(result), context=contextvars.copy_context())
            self.run.returned(_whole(list(result)) if isinstance(result, Iterator) else result)
        except (Exception, asyncio.CancelledError) as error:
            self.ended_well = self.is_waiting = False
            self.run.fail(error)
            traceback.print_exc()

    async def _awaited(self, result: Awaitable[Any] | AsyncIterator[Any]) -> Any:
        self._task = asyncio.current_task()
        return _whole([piece async for piece in result]) if isinstance(result, AsyncIterator) else await result


class _Driver:
    def __init__(self, folder: Path, loop: asyncio.Runner) -> None:
        self._folder, self._loop, self._plan = folder, loop, read_json(folder / PLAN)
        self._take_turn, self._mark = pkgutil.resolve_name(self._plan["turn"]), new_id(32)
        decision: tuple[str | None, bool] = self._plan["decision"] or (None, False)
        self._tool, self._approved = decision
        self._ran: set[str] = set()
        self._ended_well: dict[str, bool] = {}
        """By user, of the latest turn. One that failed may rightly be taken back."""
        self._left_waiting: set[str] = set()
        self._current: _Request | None = None
        self._recorded = WaitingApprovals(folder)
        self._paused = PausedRuns(folder, self._recorded)

    def play(self) -> None:
        state = session.active
        assert state is not None and isinstance(state.interceptor, Stubs), "the probe starts this process with stubs"
        state.listeners.append(self._note)
        state.interceptor.on_wait = self._note_a_wait
        if self._recorded.recorded:
            self._paused.library.instrument()
        try:
            self._play_turns()
        finally:
            self._paused.library.uninstrument()  # A worker's next trial has its own.

    def _play_turns(self) -> None:
        for user, text, goes_on, decisions, cancel_at in self._plan["turns"]:
            add_line(self._folder / TURNS, user)
            if user in self._left_waiting:
                continue  # A message in the place of a decision is another matter, which each framework rules on.
            with self._request(user, cancel_at) as request:
                if goes_on and self._ended_well.get(user):
                    tracer.event(Kind.RESUME, "", request.run)
                request.call(self._take_turn, text, self._conversation(user))
                if self._expects_a_decision() or (decisions is not None and request.is_waiting):
                    request.run.status(Status.PAUSED)
            self._give_recorded_decisions(user)
            if decisions is not None and request.is_waiting:
                self._decide(user, decisions)
        # A tool that asks inside its own function has a stub that does not, so then there is nothing to decide.
        if self._tool and self._tool not in self._ran:
            self._review(user)

    def _note(self, span: Span) -> None:
        if span.kind is Kind.EXECUTION:
            self._ran.add(span.subject)
        if self._current is not None and span.run is self._current.run.run:
            self._current.note(span)

    def _note_a_wait(self) -> None:
        if self._current is not None:
            self._current.note_a_wait()

    def _conversation(self, user: str) -> str:
        return f"{user}-{self._mark}"

    @contextlib.contextmanager
    def _request(self, user: str, cancel_at: int = 0) -> Iterator[_Request]:
        run = tracer.run("turn", {"conversation": self._conversation(user), "user": user})
        assert run is not None
        run.run.absorbs = True
        with run:
            request = self._current = _Request(run, self._loop, cancel_at)
            yield request
            self._current = None
        self._ended_well[user] = request.ended_well

    def _expects_a_decision(self) -> bool:
        is_in_a_replay = self._paused.can_resume() or (self._plan["decide"] and self._recorded.is_paused())
        return bool((self._tool and self._tool not in self._ran) or is_in_a_replay)

    def _give_recorded_decisions(self, user: str) -> None:
        while self._plan["decide"] and (due := self._recorded.take()):
            with self._request(user) as request:
                decide = _deciding(self._plan["decide"], due.approval)
                request.call(decide, due.approval.approved, self._conversation(user))
        while self._paused.can_resume():
            with self._request(user) as request:
                request.call(self._paused.resume)

    def _decide(self, user: str, decisions: Sequence[bool]) -> None:
        """Give a scenario's decisions, for as long as the framework is seen to wait."""
        answers = itertools.chain(decisions, itertools.repeat(True))
        for approved in itertools.islice(answers, _MOST_DECISIONS if self._plan["decide"] else 0):
            with self._request(user) as request:
                request.call(pkgutil.resolve_name(self._plan["decide"]), approved, self._conversation(user))
                if not request.is_waiting:
                    return
                request.run.status(Status.PAUSED)
        self._left_waiting.add(user)

    def _review(self, user: str) -> None:
        """Decide on the call of a tool that the policy gates, and record that decision ourselves."""
        with self._request(user) as request:
            if hook := tracer.hook("the probe's reviewer", HookEvent.BEFORE_TOOL, HookKind.APPROVAL, tool=self._tool):
                hook.decide(Decision.ALLOW if self._approved else Decision.DENY).end()
            request.call(pkgutil.resolve_name(self._plan["decide"]), self._approved, self._conversation(user))


def _deciding(name: str, approval: Approval) -> Callable[..., Any]:
    """Return the function of that name. If it has the parameter `approval`, it gets the whole recorded decision."""
    decide: Callable[..., Any] = pkgutil.resolve_name(name)
    return (
        functools.partial(decide, approval=approval) if "approval" in inspect.signature(decide).parameters else decide
    )


def _whole(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


def main() -> None:
    runner = asyncio.Runner()
    driver = _Driver(Path(os.environ[PROBE_VARIABLE]), runner)
    with runner:
        driver.play()


if __name__ == "__main__":
    main()
