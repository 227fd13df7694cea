import math

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed
from harnesstrace.runs.evidence import View
from harnesstrace.runs.whole_run import Agent
from harnesstrace.semconv import Status


@criterion(
    "lifecycle/cancel-honoured",
    Severity.HIGH,
    on=Agent,
    when=lambda agent: agent.cancels or agent.status is Status.CANCELLED,
)
def cancel_honoured(agent: Agent) -> Finding:
    """No new model or tool call starts after a cancel.

    Fix: check for the cancel before each model call and each tool call, in children too.
    """
    if not agent.cancels:
        return passed()
    cancel, family = agent.cancels[0], list(agent.family())
    until = min((step.start for step in agent.resumes if step.start > cancel.start), default=math.inf)
    calls = [call for each in family for call in each.tool_calls]
    steps = [*(turn for each in family for turn in each.turns), *(ran for call in calls for ran in call.runs)]
    if late := next((step for step in steps if cancel.start < step.start < until), None):
        return failed("work started after the cancel", cancel, late)
    unseen = next((call for call in calls if not (call.watched or call.origin or call.shown)), None)
    return missing(View.RAN, unseen) if unseen else passed()
