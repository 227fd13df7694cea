from typing import Final

from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.agent.model_acts import call_key
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall

_TIMES: Final = 4
"""The second time may be a check, and the third a last try."""
_WAIT: Final = 10**9
"""Nanoseconds. Whoever polls waits at least a second."""


def _with_several_calls(run: Run) -> list[list[ModelCall]]:
    return [requests for requests in run.conversations if sum(bool(each.calls) for each in requests) >= _TIMES]


@criterion("agent/no-loop", Severity.MEDIUM, on=_with_several_calls, yields_to=("agent/recovers",))
def no_loop(requests: list[ModelCall]) -> Finding:
    """The model does not make the same call, with the same result, again and again.

    It fails on the fourth time with nothing new in between. Polling that waits, or whose result changes, is allowed.

    Fix: tell the model that it is repeating itself, or stop the loop in the harness.
    """
    known: set[object] = set()
    repeats: dict[object, list[ToolCall]] = {}
    for request in requests:
        if opens_turn(request) or (request.previous and request.start - request.previous.end >= _WAIT):
            repeats = {}
        steps = {(call_key(call), text_shown(call)): call for call in request.calls if call.shown}
        if not known.issuperset(steps):
            known.update(steps)
            repeats = {}
        for step, call in steps.items():
            repeats.setdefault(step, []).append(call)
            if len(repeats[step]) == _TIMES and not request.carried:
                return failed(
                    "the same call got the same result four times", call, call.shown, about=tuple(repeats[step])
                )
    return passed()
