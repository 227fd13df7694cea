"""Gives a service its turns, in its own interpreter: `python -m harnesstrace.probe.targets.service_driver`."""

import asyncio
import contextvars
import functools
import inspect
import os
import pkgutil
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

from harnesstrace.capture import session
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import Span, new_id
from harnesstrace.probe.replay.approvals import Approval, WaitingApprovals
from harnesstrace.probe.replay.paused_runs import PausedRuns
from harnesstrace.probe.trial_files import PLAN, read_json
from harnesstrace.semconv import Decision, HookEvent, HookKind, Kind, Status
from harnesstrace.settings.recorder import PROBE_VARIABLE


def main() -> None:
    folder = Path(os.environ[PROBE_VARIABLE])
    plan = read_json(folder / PLAN)
    take_turn, mark, ran = pkgutil.resolve_name(plan["turn"]), new_id(32), set()
    tool, approved = plan["decision"] or (None, None)

    def note(span: Span) -> None:
        if span.kind is Kind.EXECUTION:
            ran.add(span.subject)

    assert session.active is not None, "the probe starts this process with recording on"
    session.active.listeners.append(note)
    waiting = WaitingApprovals(folder)
    paused = PausedRuns(folder, waiting)
    if waiting.recorded:
        paused.library.instrument()
    with asyncio.Runner() as loop:
        for user, text, goes_on in plan["turns"]:
            with _request(user, mark) as run:
                if goes_on:
                    tracer.event(Kind.RESUME, "", run)
                _call(run, loop, take_turn, text, f"{user}-{mark}")
                if (tool and tool not in ran) or paused.can_resume() or (plan["decide"] and waiting.is_paused()):
                    run.status(Status.PAUSED)
            while plan["decide"] and (due := waiting.take()):
                with _request(user, mark) as run:
                    _call(run, loop, _deciding(plan["decide"], due.approval), due.approval.approved, f"{user}-{mark}")
            while paused.can_resume():
                with _request(user, mark) as run:
                    _call(run, loop, paused.resume)
        # A tool that asks inside its own function has a stub that does not, so then there is nothing to decide.
        if tool and tool not in ran:
            with _request(user, mark) as run:
                if hook := tracer.hook("the probe's reviewer", HookEvent.BEFORE_TOOL, HookKind.APPROVAL, tool=tool):
                    hook.decide(Decision.ALLOW if approved else Decision.DENY).end()
                _call(run, loop, pkgutil.resolve_name(plan["decide"]), approved, f"{user}-{mark}")


def _deciding(name: str, approval: Approval) -> Callable[..., Any]:
    """Return the function of that name. If it has the parameter `approval`, it gets the whole recorded decision."""
    decide: Callable[..., Any] = pkgutil.resolve_name(name)
    return (
        functools.partial(decide, approval=approval) if "approval" in inspect.signature(decide).parameters else decide
    )


def _request(user: str, mark: str) -> Span:
    run = tracer.run("turn", {"conversation": f"{user}-{mark}", "user": user})
    assert run is not None
    run.run.absorbs = True
    return run


def _call(run: Span, loop: asyncio.Runner, function: Callable[..., Any], *arguments: Any) -> None:
    """Call the function as a web server would: read a stream to its end, and let an exception end only this request."""
    try:
        result = function(*arguments)
        if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            result = loop.run(_awaited(result), context=contextvars.copy_context())
        run.returned(_whole(list(result)) if isinstance(result, Iterator) else result)
    except Exception as error:
        run.fail(error)
        traceback.print_exc()


async def _awaited(result: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    return _whole([piece async for piece in result]) if isinstance(result, AsyncIterator) else await result


def _whole(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


if __name__ == "__main__":
    main()
