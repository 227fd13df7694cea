from harnesstrace.align.turns import turn_of
from harnesstrace.criteria.call_facts import really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import left_work_open, stopped_short
from harnesstrace.criteria.requirements import require, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unexplained
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent
from harnesstrace.semconv import Decision, ValueType


def _ended_on_calls(agent: Agent) -> bool:
    last = agent.turns[-1] if agent.turns else None
    if last is None or not left_work_open(last) or last.next is not None or last is not agent.last_turn:
        return False
    if agent.cancels or stopped_short(agent):
        return False
    if any(call.denial or any(hook.decision == Decision.ASK for hook in call.hooks) for call in last.calls):
        return False
    # A loop of the user's own that has gone round before has more likely met its limit.
    is_a_first_round = turn_of(last) is last and "model_calls" not in agent.limits
    return all(each.ended_quietly for each in agent.lineage() if not each.implicit) and bool(
        agent.framework or is_a_first_round
    )


@criterion("lifecycle/loop-advances", Severity.HIGH, on=Agent, when=_ended_on_calls, needs=View.RETURNED)
def loop_advances(agent: Agent) -> Finding | None:
    """After a tool runs, the model is asked again with its result.

    Otherwise the caller gets "Let me look that up" as the answer. A tool may end the run if the caller set it to.
    Where that setting is not recorded, it may if its result is then returned.

    Fix: loop until a reply has no tool calls, and return only that reply as the answer.
    """
    last, returned = agent.turns[-1], seen(agent.returned, View.RETURNED)
    if agent.exit_tools is not None and (done := next(filter(really_ran, last.calls), None)):
        message = "a tool that was not set to end the run ran, and the model was not asked again"
        return failed(message, done.ran, agent, about=(agent, last, done))
    is_empty = bool(agent.framework) and returned.content == ""
    if (agent.exit_tools is not None or is_empty) and not any(call.origin for call in last.calls):
        require(last.calls[0], View.RAN)
        return failed("the run returned, and the model's call was dropped", last, agent, about=(agent, last))
    if returned.type is not ValueType.TEXT or returned.content not in ("", last.text):
        return passed() if any(call.runs for call in last.calls) else None
    if returned.content and not any(call.origin for call in last.calls):
        require(last.calls[0], View.RAN)
    ran = next((call for call in last.calls if really_ran(call) and not call.children), None)
    if ran is not None and (ran.result is None or ran.result.content != returned.content):
        if agent.framework and not returned.content:
            return unexplained("the run ended on a tool, which may be meant to end it", last, agent)
        return failed("a tool ran, and the model was not asked again", ran.ran, agent, about=(agent, last, ran))
    if agent.framework and returned.content and all(call.watched and not call.origin for call in last.calls):
        return failed("the text before a call was returned, and the call was dropped", last, agent, about=(agent, last))
    return None
