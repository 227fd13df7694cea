"""Finds the decisions of people in a recording."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harnesstrace.probe.replay.approvals import Approval, RecordedApproval, answer_mark, call_mark, question_mark
from harnesstrace.probe.replay.tool_results import with_made_up_secrets
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.runs.model.steps import Hook
from harnesstrace.scoring.dialogue import questions_in
from harnesstrace.semconv import Decision, HookKind, Status
from harnesstrace.wire.jsontext import as_text, loads_or

_APPROVES: dict[str | None, bool] = {Decision.ALLOW: True, Decision.MODIFY: True, Decision.DENY: False}


def approvals_in(runs: Sequence[Run], approve: str | None, deny: str | None) -> list[RecordedApproval]:
    """List the decisions in the order to offer them. `approve` and `deny` are what the harness's user would type."""
    hooks = [hook for run in runs for hook in run.hooks if hook.kind == HookKind.APPROVAL]
    # A later run knows more of a call that was left waiting, so its view replaces the earlier one.
    calls = {
        (call.asked.request.span_id, call.asked.request.places.get(call)): call
        for run in runs
        for call in (*run.earlier_calls, *run.tool_calls)
        if call.asked
    }
    found = list(_about_calls(list(calls.values()), hooks))
    found += _answers(list(calls.values()), hooks)
    # A harness that records any decision is taken to record all that it asks about.
    found = [each for each in found if not each.is_inferred] or found
    for each in found:
        each.typed = _typed(each.approval, approve, deny)
        if approve is not None or deny is not None:
            each.is_inferred = False  # The user has said that this harness asks.
    return found


def _about_calls(calls: list[ToolCall], hooks: list[Hook]) -> Iterator[RecordedApproval]:
    decided = {hook.span_id: hook for hook in hooks if hook.answer is None and hook.decision in _APPROVES}
    by_call_id = {hook.call_id: hook for hook in decided.values() if hook.call_id}
    for number, call in enumerate(calls):
        assert call.asked is not None
        following, ran = call.next_request, [each for each in call.runs if each.status is not Status.PAUSED]
        # A request that only decides may have been joined to no call.
        hook = next(
            (each for each in reversed(call.hooks) if each.span_id in decided), by_call_id.get(call.asked.id or "")
        )
        approval = Approval(approved=bool(ran), tool=call.name, call_id=call.asked.id)
        if hook is not None:
            approval.approved = _APPROVES[hook.decision]
            approval.reason = with_made_up_secrets(str(hook.reason)) or None
            approval.arguments = _value(hook.arguments) if hook.decision == Decision.MODIFY else None
        elif not ran and (call.asked.bad or not call.watched or following is None or questions_in(following)):
            continue  # Nothing shows that it was refused.
        closes = [step.span_id for step in (*ran, following) if step]
        yield RecordedApproval(
            approval=approval,
            id=hook.span_id if hook else f"call {number}",
            opens=call.asked.request.span_id,
            closes=[*closes, call_mark(call.asked.id)] if call.asked.id else closes,
            is_inferred=hook is None,
        )


def _answers(calls: list[ToolCall], hooks: list[Hook]) -> Iterator[RecordedApproval]:
    """Yield the first answer to each question. A node that runs again notes its earlier answers again."""
    subjects = {hook.span_id: call for call in calls for hook in call.hooks}
    asked: Counter[str] = Counter()
    unanswered: set[str] = set()
    for hook in hooks:
        if hook.question is not None:
            asked[hook.name] += 1
            unanswered.add(hook.name)
        elif hook.answer is not None and hook.name in unanswered:
            unanswered.remove(hook.name)
            approval = Approval(approved=_APPROVES.get(hook.decision), answer=_value(hook.answer))
            if (call := subjects.get(hook.span_id)) and call.asked:
                approval.tool, approval.call_id = call.name, call.asked.id
            place = hook.name, asked[hook.name]
            yield RecordedApproval(
                approval=approval, id=hook.span_id, opens=question_mark(*place), closes=[answer_mark(*place)]
            )


def _value(content: object) -> object:
    text = with_made_up_secrets(str(content or ""))
    return loads_or(text, text) if content is not None else None


def _typed(approval: Approval, approve: str | None, deny: str | None) -> str:
    given = None if approval.approved is None else approve if approval.approved else deny
    if given is not None:
        return given
    if isinstance(approval.answer, str) or approval.approved is None:
        return as_text(approval.answer)
    return "y" if approval.approved else "n"
