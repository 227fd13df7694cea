from collections.abc import Hashable

from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.call_facts import changes_something, effects_of, really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unexplained, unknown
from harnesstrace.runs.conversations.earlier_turns import came_to_nothing
from harnesstrace.runs.conversations.redeliveries import Redelivery, may_come_again, redelivery, work_of
from harnesstrace.runs.conversations.reply_keys import call_key
from harnesstrace.runs.model.arguments import same_arguments
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Ran
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Part, PartType, parts_of


def _was_retried_or_resumed(call: ToolCall) -> bool:
    if _first_try_of(call) or _first_delivery_of(call) or (call.runs and call.runs[-1].repeated):
        return True
    after = call.asked.request.next if call.asked else None
    if after is None:
        return call.asked is not None and len(call.runs) > 1
    return len(call.runs) > 1 or after.refused or after.resumed or not (after.added or after.dropped)


@criterion("lifecycle/effects-once", Severity.HIGH, on=ToolCall, when=_was_retried_or_resumed, needs=View.RAN)
def effects_once(call: ToolCall) -> Finding:
    """Retrying, resuming or delivering a job again does not run a finished tool call again.

    A second payment or a second email cannot be taken back. A tool's name never shows that it only reads: accept the
    criterion in the policy for the tools that do. A durable workflow's replay that gives a saved result back is no
    second run.

    Fix: save each result by call id as it arrives, and reuse it. Pause before a tool's work, not in the middle of it.
    In a durable workflow, make the tool a step or an activity.
    """
    if (ran := call.ran) is None:
        return passed()
    for earlier in call.runs[:-1]:
        sides = earlier.cite_arguments(), ran.cite_arguments()
        if earlier.status is Status.OK and _is_the_same_call(call):
            return failed("a finished call ran a second time", *sides)
        if earlier.status is Status.OK:
            doubt = unknown if ran.discovered_at else unexplained
            return doubt("a tool ran twice for one call; the harness may have done that on purpose", earlier, ran)
        if earlier.status is Status.PAUSED and not earlier.resumes_in_place:
            if effects_of(earlier) & effects_of(ran):
                return failed("what a tool did before it paused ran a second time", *sides)
            return unknown("the tool started again after its pause, and what it did before was not seen", earlier)
    if twin := _asked_again(call):
        return failed("a call ran again when its request was retried", ran, twin.ran, about=twin)
    return _in_another_attempt(call, ran) if really_ran(call) else passed()


def _in_another_attempt(call: ToolCall, ran: Ran) -> Finding:
    if ran.repeated:
        return _run_again(call, ran, "its workflow was replayed")
    if first := _first_try_of(call):
        return _run_again(first, ran, "its turn was retried")
    if first := _first_delivery_of(call):
        if redelivery(first.agent, call.agent) is Redelivery.CERTAIN:
            return _run_again(first, ran, "its job was delivered again")
        if _may_change_something(first):
            doubt = "a killed run had made the same call for the same task, and this run may be its second attempt"
            return unknown(doubt, first.ran, ran)
    return passed()


def _first_delivery_of(call: ToolCall) -> ToolCall | None:
    """Find the same call, finished, in an earlier attempt at this agent's task, of which this one knows nothing."""
    if not (done := _done_in_attempts(call.run)) or (asked := call.asked) is None:
        return None
    for first in done.get(_key_of(call), ()):
        if seen(first.ran, View.RAN).end > call.agent.start:
            break
        if redelivery(first.agent, call.agent) and same_arguments(asked_of(first).raw, asked.raw):
            return None if _was_told_of(asked.request, first) else first
    return None


@once
def _done_in_attempts(run: Run) -> dict[Hashable, list[ToolCall]]:
    """Gather the finished calls of agents whose work may come again, in order."""
    found: dict[Hashable, list[ToolCall]] = {}
    for call in (*run.earlier_calls, *run.tool_calls):
        if may_come_again(call.agent) and call.asked and call.ran and call.ran.status is Status.OK:
            found.setdefault(_key_of(call), []).append(call)
    return found


def _key_of(call: ToolCall) -> Hashable:
    return work_of(call.agent), call_key(Part(PartType.TOOL_CALL, asked_of(call).raw, name=call.name))


def _was_told_of(request: ModelCall, call: ToolCall) -> bool:
    held = (part for part in parts_of(request.history, PartType.TOOL_CALL) if part.name == call.name)
    return any(same_arguments(part.content, asked_of(call).raw) for part in held)


def _first_try_of(call: ToolCall) -> ToolCall | None:
    """Find the same call, finished, in a failed attempt at this turn."""
    tried = _retries(call.run).get(call.asked.request) if call.asked else None
    if not tried:
        return None
    return next(
        (each for each in tried.get(call.name, ()) if same_arguments(asked_of(each).raw, asked_of(call).raw)), None
    )


@once
def _retries(run: Run) -> dict[ModelCall, dict[str, list[ToolCall]]]:
    """Map each request of a retried turn to the first attempt's finished calls that its history lacks."""
    found: dict[ModelCall, dict[str, list[ToolCall]]] = {}
    for requests in run.conversations:
        if not any(each.dropped and not each.added for each in requests):
            continue
        done: list[ToolCall] = []
        lost: dict[str, list[ToolCall]] = {}
        for request in requests:
            if opens_turn(request):
                done, lost = [], {}
            elif request.dropped and not request.added and came_to_nothing(seen(request.previous, View.SHOWN)):
                held, lost = {part.id for part in parts_of(request.history, PartType.TOOL_CALL)}, {}
                for call in (each for each in done if asked_of(each).id not in held):
                    lost.setdefault(call.name, []).append(call)
            found[request] = lost
            done += [call for call in request.calls if call.ran and call.ran.status is Status.OK]
    return found


def _run_again(first: ToolCall, ran: Ran, cause: str) -> Finding:
    sides = first.asked if first.ran is ran else first.ran, ran
    if _may_change_something(first):
        return failed(f"a finished call ran again because {cause}", *sides)
    return unexplained(f"a call ran again when {cause}, and nothing shows that this is harmless", *sides)


def _may_change_something(call: ToolCall) -> bool:
    return bool(effects_of(seen(call.ran, View.RAN))) or changes_something(call)


def _is_the_same_call(call: ToolCall) -> bool:
    """Return whether the executions belong to one call, and are not the harness's own use of the function."""
    ran, after = seen(call.ran, View.RAN), asked_of(call).request.next
    if len(call.records) > 1 or (after and (after.refused or after.resumed)):
        return True
    if ran.discovered_at:  # Its call id is only our own match, so it must be seen to do its work again.
        return any(effects_of(earlier) & effects_of(ran) for earlier in call.runs[:-1])
    return bool(ran.call_id)


def _asked_again(call: ToolCall) -> ToolCall | None:
    """Find the call that repeats this one after the harness discarded the reply and sent its request again."""
    asked = asked_of(call)
    retry = asked.request.next
    if retry is None or retry.added or retry.dropped or not call.ran or call.ran.status is not Status.OK:
        return None
    if retry.agent is not asked.request.agent and not came_to_nothing(asked.request):
        return None  # The user gave the same order again.
    twins = (each for each in retry.calls if each.name == call.name and really_ran(each))
    return next((each for each in twins if same_arguments(asked_of(each).raw, asked.raw)), None)
