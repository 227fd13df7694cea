from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.call_facts import has_failed, is_bad
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import stopped_short
from harnesstrace.criteria.requirements import readable_text, require, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent
from harnesstrace.semconv import Decision, Status
from harnesstrace.wire.jsontext import loads_or


def _raised_first(agent: Agent) -> bool:
    """Return whether an exception ended the agent, and did not come out of an agent inside it."""
    if agent.status is not Status.ERROR or agent.fault is None or agent.implicit:
        return False
    return not any(each.fault == agent.fault for each in agent.agents)


@criterion(
    "lifecycle/crash-explained", Severity.LOW, on=Agent, when=_raised_first, yields_to=("tools/failure-contained",)
)
def crash_explained(agent: Agent) -> Finding:
    """A run that raises has a cause outside the harness.

    That is the provider, an unusable reply, a tool, a limit, a guardrail or the caller. An exception that was raised
    on purpose, and says why, is allowed.

    Fix: mend the line that the exception comes from.
    """
    fault, last = seen(agent.fault, View.RETURNED), agent.last_turn
    calls = [call for call in last.calls if call.next_request is None] if last else []
    if _was_stopped(agent) or any(has_failed(call) or is_bad(call) or call.denial for call in calls):
        return passed()
    if last and phrase("unusable_arguments").search(str(fault)) and isinstance(loads_or(str(last.text)), dict):
        return failed("the model's answer was valid JSON, but the harness failed to parse it", last, agent)
    if not phrase("program_error").search(str(fault)):
        return passed() if readable_text(fault.message, agent) else unknown("the exception does not say why", agent)
    for call in calls:
        require(call, View.RAN)
    if last is None or agent.run.source or agent.run.lost:
        return unknown("the exception may have come from a step that was not recorded", agent)
    return failed("the harness crashed, and nothing outside it had gone wrong", last, agent, about=(agent, *calls))


def _was_stopped(agent: Agent) -> bool:
    """Return whether a limit, an unusable reply, a cancel, a hook or another agent's failure came before the end."""
    last = agent.last_turn
    if stopped_short(agent) or (last and not last.text and not last.calls):
        return True
    hooks = [hook for each in agent.inner for hook in each.hooks if last is None or hook.end >= last.start]
    if agent.cancels or any(hook.fault or hook.decision == Decision.DENY for hook in hooks):
        return True
    return bool(agent.agents) and agent.agents[-1].status is not Status.OK
