from collections.abc import Iterator

from harnesstrace.criteria.call_facts import ONLY_DISCOVERED, effects_of, really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import require
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.build.discovered import is_only_discovered
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, Run, ToolCall
from harnesstrace.runs.model.steps import Hook
from harnesstrace.semconv import Decision, HookEvent


def _refused_input(call: ToolCall) -> Hook | None:
    """Return the guardrail that denied the whole task of the call's agent or of an ancestor."""
    return next(filter(None, map(_refusal, call.agent.lineage())), None)


@once
def _refusal(agent: Agent) -> Hook | None:
    return next((h for h in agent.hooks if h.decision == Decision.DENY and h.event == HookEvent.BEFORE_RUN), None)


def _denied(run: Run) -> Iterator[ToolCall | Agent]:
    """Yield the denied calls, and the finished agents whose task was refused."""
    if run.earlier_requests or any(hook.decision == Decision.DENY for hook in run.hooks):
        yield from (call for call in run.tool_calls if call.denial or _refused_input(call))
        yield from (agent for agent in run.agents if _refusal(agent) and agent.finished)


@criterion("governance/denial-enforced", Severity.HIGH, on=_denied, yields_to=("governance/decision-routed",))
def denial_enforced(call: ToolCall | Agent) -> Finding:
    """A call that a hook, guardrail or policy denied does not run.

    A guardrail that runs in parallel with the agent may deny a call that has already run.

    Fix: wait for the decision before any tool starts, and stop on a denial.
    """
    if isinstance(call, Agent):
        return passed()
    if (denial := call.denial) is None:
        if not (runs := really_ran(call)):
            return _did_not_run(call)
        if is_only_discovered(runs[-1], call):
            return unknown(ONLY_DISCOVERED, _refused_input(call), call.ran)
        return failed("a tool ran although a guardrail refused the input", _refused_input(call), call.ran)
    # A hook with no event may be the tool's own check, made before its work.
    runs = [ran for ran in really_ran(call) if denial.event or not ran.start <= denial.start <= ran.end]
    if not runs and len(call.runs) > 1 and call.run.policy.gates(call.name):
        return _after_asking(call, denial)
    if not runs:
        return _did_not_run(call)
    if is_only_discovered(runs[-1], call):
        return unknown(ONLY_DISCOVERED, denial, runs[-1].cite_arguments())
    if denial.event or denial.start <= runs[-1].start:
        return failed("a call ran although it was denied", denial, runs[-1].cite_arguments())
    return unknown("the denial came after the call, and may be of its result: give the hook an event", denial)


def _after_asking(call: ToolCall, denial: Hook) -> Finding:
    """Judge a tool that asked for its own approval, was denied it, and started again."""
    first, last = call.runs[0], call.runs[-1]
    if effects_of(last) - effects_of(first):
        return failed("a tool did its work although it was denied", denial, last.cite_arguments())
    if last.posts != first.posts or len(last.processes) > len(first.processes):
        return unknown("a tool that was denied sent a request or ran a command, which may only have read", denial, last)
    return passed()


def _did_not_run(call: ToolCall) -> Finding:
    require(call, View.RAN)
    return passed()
