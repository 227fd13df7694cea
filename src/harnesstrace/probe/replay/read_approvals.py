"""Finds the decisions of people in a recording."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence

from harnesstrace.probe.replay.approvals import Approval, RecordedApproval, answer_mark, names, question_mark
from harnesstrace.probe.replay.tool_results import with_made_up_secrets
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Hook
from harnesstrace.scoring.dialogue import questions_in
from harnesstrace.semconv import Decision, HookKind, Status
from harnesstrace.wire.jsontext import as_text, loads_or

_APPROVES: dict[str | None, bool] = {Decision.ALLOW: True, Decision.MODIFY: True, Decision.DENY: False}


def approvals_in(runs: Sequence[Run], approve: str | None, deny: str | None, decides: bool) -> list[RecordedApproval]:
    """List the decisions in the order to offer them.

    `approve` and `deny` are what the harness's user would type, and `decides` says that a function takes decisions.
    By `approve` or that function, our user says that the harness asks. If it recorded no decision at all, then a call
    that ran was approved. In every other case only a recorded approval gives a yes.
    """
    hooks = [hook for run in runs for hook in run.hooks if hook.kind == HookKind.APPROVAL]
    # A later run knows more of a call that was left waiting, so its view replaces the earlier one.
    by_place = {
        (call.asked.request.span_id, call.asked.request.places.get(call)): call
        for run in runs
        for call in (*run.earlier_calls, *run.tool_calls)
        if call.asked
    }
    calls = list(by_place.values())
    turns = [each for run in runs for each in run.model_calls if each.finished and each.agent.leads and not each.side]
    decisions, answers = list(_about_calls(calls, hooks)), list(_answers(calls, hooks, turns))
    _tie_to_their_questions(decisions, answers)
    found = [*decisions, *answers]
    if (approve is not None or decides) and all(each.is_inferred for each in found):
        for each in found:
            each.approval.approved, each.is_inferred, each.is_withheld = each.is_withheld, False, False
    for each in found:
        each.typed = _typed(each.approval, approve, deny)
    return sorted(found, key=lambda each: each.is_inferred)


def _tie_to_their_questions(decisions: list[RecordedApproval], answers: list[RecordedApproval]) -> None:
    """Make a decision that was read from an answer due only when that answer is."""
    by_call = {(each.opens[0], each.approval.call_id): each for each in answers}
    for each in decisions:
        if each.approval.call_id and (answer := by_call.get((each.opens[0], each.approval.call_id))):
            each.opens, each.other_tools = answer.opens, answer.other_tools


def _about_calls(calls: list[ToolCall], hooks: list[Hook]) -> Iterator[RecordedApproval]:
    decided = {hook.span_id: hook for hook in hooks if hook.answer is None and hook.decision in _APPROVES}
    by_call_id: dict[str | None, list[Hook]] = {}
    for each in decided.values():
        by_call_id.setdefault(each.call_id, []).append(each)
    for number, call in enumerate(calls):
        assert call.asked is not None
        following, ran = call.next_request, [each for each in call.runs if each.status is not Status.PAUSED]
        own = [each for each in call.hooks if each.span_id in decided]
        if not own and call.asked.id and following:
            # A request that only decides may have been joined to no call.
            same_id = by_call_id.get(call.asked.id, ())
            own = [each for each in same_id if call.asked.request.start < each.start < following.start]
        approval = Approval(approved=False, tool=call.name, call_id=call.asked.id)
        if own:
            hook = own[-1]
            approval.approved = _APPROVES[hook.decision]
            approval.reason = with_made_up_secrets(str(hook.reason)) or None
            approval.arguments = _value(hook.arguments) if hook.decision == Decision.MODIFY else None
        elif not ran and (following is None or questions_in(following)):
            continue  # The turn ended with the call, so the next line of input is the next turn.
        yield RecordedApproval(
            approval=approval,
            id=own[-1].span_id if own else f"call {number}",
            opens=[call.asked.request.span_id],
            closes=[step.span_id for step in (*ran, following) if step],
            is_inferred=not own,
            is_withheld=bool(ran) and not own,
        )


def _answers(calls: list[ToolCall], hooks: list[Hook], turns: list[ModelCall]) -> Iterator[RecordedApproval]:
    """Yield the first answer to each question. A node that runs again notes its earlier answers again."""
    subjects = {hook.span_id: call for call in calls for hook in call.hooks}
    asked: Counter[str] = Counter()
    unanswered: dict[str, str] = {}
    for hook in hooks:
        if hook.question is not None:
            asked[hook.name] += 1
            unanswered[hook.name] = str(hook.question)
        elif hook.answer is not None and (question := unanswered.pop(hook.name, None)) is not None:
            approval = Approval(approved=_APPROVES.get(hook.decision), answer=_value(hook.answer))
            if (call := subjects.get(hook.span_id)) and call.asked:
                approval.tool, approval.call_id = call.name, call.asked.id
            place, at = (hook.name, asked[hook.name]), bisect(turns, hook.start, key=lambda each: each.start)
            before, after = turns[:at][-1:], turns[at : at + 1]
            yield RecordedApproval(
                approval=approval,
                id=hook.span_id,
                opens=[*(each.span_id for each in before), question_mark(*place)],
                closes=[answer_mark(*place), *(each.span_id for each in after)],
                other_tools=[each.name for turn in before for each in turn.calls if not names(question, each.name)],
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
