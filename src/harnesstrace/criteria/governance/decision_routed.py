from collections.abc import Iterator

from harnesstrace.align.call_views import siblings_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed, unknown
from harnesstrace.runs.model.arguments import same_arguments
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.runs.model.steps import Hook
from harnesstrace.semconv import Decision, HookKind


def _decisions(call: ToolCall) -> list[Hook]:
    return [
        hook
        for hook in call.hooks
        if hook.kind == HookKind.APPROVAL and (hook.answer is not None or hook.decision not in (None, Decision.ASK))
    ]


def _decided(run: Run) -> Iterator[ToolCall | Finding]:
    yield from (call for call in run.tool_calls if call.hooks and _decisions(call))
    if not run.model_calls and not run.earlier_requests and any(hook.kind == HookKind.APPROVAL for hook in run.hooks):
        yield missing(View.ASKED)


@criterion("governance/decision-routed", Severity.HIGH, on=_decided)
def decision_routed(call: ToolCall) -> Finding:
    """A person's approval or rejection is applied to the call that it was about, and to no other.

    "Approve all" and a remembered approval apply to every call.

    Fix: give each approval request its own id, and match answers by id instead of by order.
    """
    for hook in _decisions(call):
        if hook.answer is not None and not _asked(call, before=hook):
            if asker := next((each for each in siblings_of(call) if _awaits(each, hook)), None):
                return failed("a call got the answer to another call's question", _asked(asker, before=hook), hook)
            if call.asked is None:
                return unknown("the question that this answers is not in the dump", hook)
        if other := _meant_for(hook, call):
            return failed("a decision on one call was applied to another", other, hook, call)
    return passed()


def _asked(call: ToolCall, before: Hook) -> Hook | None:
    return next((hook for hook in call.hooks if hook.decision == Decision.ASK and hook.start < before.start), None)


def _awaits(call: ToolCall, answer: Hook) -> bool:
    question = _asked(call, before=answer)
    if question is None or question.name != answer.name:
        return False
    return not any(hook.name == answer.name and hook.start < answer.start for hook in _decisions(call))


def _meant_for(hook: Hook, call: ToolCall) -> ToolCall | None:
    """Return the parallel call that the person was shown, if the decision has this call's id instead."""
    if hook.call_id is None or hook.decision == Decision.MODIFY or call.asked is None:
        return None
    if hook.tool not in (None, call.name):
        return next((each for each in siblings_of(call) if each.name == hook.tool), None)
    if hook.arguments is None or same_arguments(hook.arguments, call.asked.raw):
        return None
    return next((each for each in siblings_of(call) if same_arguments(hook.arguments, asked_of(each).raw)), None)
