from harnesstrace.criteria.agent.loops import TIMES, loops_in
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.runs.model.run import ModelCall, Run


def _with_several_calls(run: Run) -> list[list[ModelCall]]:
    return [requests for requests in run.conversations if sum(bool(each.calls) for each in requests) >= TIMES]


def _require_results(requests: list[ModelCall]) -> None:
    """Raise `MissingEvidence` unless each result's text was recorded, as the harness or the model had it."""
    for call in (call for request in requests for call in request.calls if call.shown):
        if not (call.result and isinstance(call.result.content, str)):
            text_shown(call)


@criterion("agent/no-loop", Severity.MEDIUM, on=_with_several_calls, yields_to=("agent/recovers",))
def no_loop(requests: list[ModelCall]) -> Finding:
    """The model does not make the same call, with the same result, again and again.

    It fails on the fourth time with nothing new in between. Polling that waits, or whose result changes, is allowed.

    Fix: tell the model that it is repeating itself, or stop the loop in the harness.
    """
    _require_results(requests)
    for calls in loops_in(requests[0].run)[requests[0]]:
        if not asked_of(call := calls[TIMES - 1]).request.carried:
            return failed("the same call got the same result four times", call, call.shown, about=tuple(calls))
    return passed()
