import math
from typing import Final

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent
from harnesstrace.semconv import Cancel, Status

_UNDER_WAY: Final = 20_000_000
"""Nanoseconds. A request that starts so soon after the caller has left was already being made."""


@criterion(
    "lifecycle/cancel-honoured",
    Severity.HIGH,
    on=Agent,
    when=lambda agent: agent.cancels or agent.status is Status.CANCELLED,
)
def cancel_honoured(agent: Agent) -> Finding:
    """No new model call or tool call starts after the run is cancelled, or after the caller has gone.

    After a cancel that waits for the end of the turn, the turn's tools may still run.

    Fix: check for cancellation before each model call and each tool call, also in subagents.
    """
    family = list(agent.family())
    if not agent.cancels:
        later = (turn for each in agent.inner for turn in each.turns if turn.start > agent.end + _UNDER_WAY)
        late_turn = next(later, None)
        return failed("the harness went on after its caller had left", agent, late_turn) if late_turn else passed()
    cancel = agent.cancels[0]
    until = min((step.start for step in agent.resumes if step.start > cancel.start), default=math.inf)
    if cancel.name == Cancel.AFTER_TURN:
        further = next((turn for turn in agent.turns if cancel.start < turn.start < until), None)
        return failed("another turn started after the cancel", cancel, further) if further else passed()
    calls = [call for each in family for call in each.tool_calls]
    steps = [*(turn for each in family for turn in each.turns), *(ran for call in calls for ran in call.runs)]
    if late := next((step for step in steps if cancel.start < step.start < until), None):
        return failed("work started after the cancel", cancel, late)
    unseen = next((call for call in calls if not (call.watched or call.origin or call.shown)), None)
    return missing(View.RAN, unseen) if unseen else passed()
