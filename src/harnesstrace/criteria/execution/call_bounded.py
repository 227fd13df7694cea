from typing import Final

from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import require
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.semconv import HookKind, Status

_TOO_LONG: Final = 600 * 10**9
"""Nanoseconds. A call that was stopped sooner might have been about to end."""


def _did_not_end(call: ToolCall) -> bool:
    origin = call.origin
    if call.run.deadlines and call.next_request is None:
        return call.asked is not None and call.asked.request is call.agent.last_turn
    if origin is None and call.next_request is None and call.agent.status is Status.CANCELLED:
        require(call, View.RAN)
    return origin is not None and origin.status is Status.CANCELLED and origin.end - origin.start > _TOO_LONG


@criterion("execution/call-bounded", Severity.MEDIUM, on=ToolCall, when=_did_not_end)
def call_bounded(call: ToolCall) -> Finding | None:
    """Every tool call either ends or times out.

    It fails if the probe gave up waiting, or if the whole run had to be stopped after ten minutes in one call. Calls
    that wait for a person or for a subagent are exempt.

    Fix: give every call a timeout, and tell the model when it expires.
    """
    asks = any(hook.kind == HookKind.APPROVAL and not hook.finished for hook in call.hooks)
    if asks or call.children:
        return None
    if phrase("asks_user").search(call.name):
        return unknown("a call did not end, but it may have been waiting for a person", call)
    if call.run.deadlines:
        return failed("the harness hung on a call until the probe stopped it", call, call.run.deadlines[0])
    if call.shown is not None or call.agent.status is not Status.CANCELLED:
        return passed()
    return failed("a call had no timeout, and the run had to be stopped", call, call.origin)
