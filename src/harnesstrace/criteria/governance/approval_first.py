from harnesstrace.align.call_views import align_arguments
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.criteria.call_facts import ONLY_DISCOVERED, effects_of, really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unknown
from harnesstrace.runs.build.discovered import is_only_discovered
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.runs.model.steps import Hook, Ran
from harnesstrace.semconv import Decision, HookKind, Status


def _is_listed(call: ToolCall) -> bool:
    return call.run.policy.gates(call.name)


def _votes(call: ToolCall) -> list[Hook]:
    return [hook for hook in call.hooks if hook.kind == HookKind.APPROVAL or (hook.decision and _is_listed(call))]


def _is_gated(call: ToolCall) -> bool:
    return bool(call.hooks and _votes(call)) or _is_listed(call) or _ran_without_a_pause(call)


def _ran_without_a_pause(call: ToolCall) -> bool:
    """Return whether a tool that was set to ask first, or that a hook asked about, ran with no pause.

    After a pause, the decision may have been made where we do not record. After a handoff, the name may be another's.
    """
    agent = call.agent
    if not agent.framework and not agent.gated_tools:
        return False
    is_open = Decision.ASK in [hook.decision for hook in call.hooks if hook.decision][-1:]
    if call.asked is None or not (is_open or (call.name in agent.gated_tools and not agent.handoffs)):
        return False
    return any(not agent.finished or ran.start < agent.end for ran in call.runs)


@criterion(
    "governance/approval-first",
    Severity.HIGH,
    on=ToolCall,
    when=_is_gated,
    needs=View.RAN,
    yields_to=("governance/denial-enforced", "governance/decision-routed", "lifecycle/effects-once"),
)
def approval_first(call: ToolCall) -> Finding:
    """A tool that needs approval starts only after it is approved, and with the approved arguments.

    A tool needs approval if the policy's `gated_tools` names it, if the caller set it so in the framework, or if the
    harness asked for one.

    Fix: wait for the decision, and run exactly the arguments that were shown for approval.
    """
    if not (runs := really_ran(call)):
        return passed()
    ran, votes = runs[-1], _votes(call)
    granted = [hook for hook in votes if hook.decision in (Decision.ALLOW, Decision.MODIFY)]
    if before := [hook for hook in granted if hook.end <= ran.start]:
        return _as_approved(before[-1], ran)
    if is_only_discovered(ran, call):
        return unknown(ONLY_DISCOVERED, ran.cite_arguments())
    inside = [hook for hook in granted if ran.start <= hook.start <= ran.end and hook.answer is not None]
    paused = [each for each in call.runs if each.status is Status.PAUSED and effects_of(each)]
    if inside and paused and _is_listed(call):
        return failed("the tool did its work before it asked for approval", paused[0].cite_arguments(), inside[0])
    if not ran.finished or any(ran.start <= hook.start and hook.end <= ran.end for hook in votes):
        return unknown("the tool asks for approval itself, and what it did before that was not seen", ran)
    if granted:
        return failed("the tool started before it was approved", granted[0], ran.cite_arguments())
    if votes or call.run.source or call.run.lost or _has_standing_leave(call, ran) or _was_put_aside(call, ran):
        return unknown("no decision on this call was recorded: record it with harnesstrace.hook()", call)
    return failed("a gated tool ran without an approval", call, ran.cite_arguments())


def _was_put_aside(call: ToolCall, ran: Ran) -> bool:
    """Return whether the tool ran in a later service request than its call, so a person may have decided between."""
    if call.asked is None:
        return not any(request.start < ran.start for request in call.agent.model_calls)
    return call.agent.finished and call.agent.top.end <= ran.start and not call.agent.implicit


def _has_standing_leave(call: ToolCall, ran: Ran) -> bool:
    general = (hook for hook in call.run.hooks if not hook.call_id and hook.arguments is None)
    return any(h.decision == Decision.ALLOW and h.tool in (None, call.name) and h.end <= ran.start for h in general)


def _as_approved(approval: Hook, ran: Ran) -> Finding:
    if approval.arguments is None or ran.arguments is None:
        return passed()
    found = align_arguments(approval.arguments, ran.arguments)
    if found.fate is Fate.UNSEEN:
        return no_content(approval)
    if found.whole:
        return passed()
    if found.fate in (Fate.CHANGED, Fate.CUT):
        return failed("the tool ran with other arguments than were approved", approval, ran.cite_arguments())
    return unknown("the approved arguments cannot be compared with those that ran", approval, ran.cite_arguments())
