"""How a run ends, and what it tries again."""

import re
from collections import Counter
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import Stop, left_work_open, really_ran, stopped_short
from harnesstrace.runs import signals
from harnesstrace.runs.arguments import leaves, same_arguments
from harnesstrace.runs.calls import ModelCall, ToolCall
from harnesstrace.runs.evidence import View
from harnesstrace.runs.steps import Value
from harnesstrace.runs.texts import without
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.semconv import Ending, Status, ValueType
from harnesstrace.wire.jsontext import loads_or

MOST_TRANSIENT_ATTEMPTS = 30
MOST_PERMANENT_ATTEMPTS = 8
_SUCCESS = re.compile(r"ok|success|succeeded|completed?|done|finished", re.IGNORECASE)


@criterion("lifecycle/stop-reason-surfaced", severity=Severity.HIGH)
def stop_reason_surfaced(run: Run) -> Iterator[Finding]:
    """A run ended by a limit, a cut-off reply or an unusable call raises, or returns a status that says so.

    Otherwise the caller takes a fragment for the answer. Metadata inside a message is not a status.

    Fix: check the last reply's finish reason and your limits, and raise or return a status of its own.
    """
    for agent in run.agents:
        if not agent.leads or not agent.finished or not (agent.turns or agent.stop_reason):
            continue
        last, stop = agent.last_turn, stopped_short(agent)
        if agent.status in (Status.LIMIT, Status.INCOMPLETE):
            yield passed()
        elif stop is None:
            if last and not agent.framework and not run.source and agent.ended_quietly and left_work_open(last):
                yield _with_work_open(agent, last)
        elif any(each.ended and each.status is not Status.OK for each in agent.lineage()):
            yield passed()
        elif agent.implicit or agent.returned is None or run.source:
            yield missing(View.RETURNED, stop.turn)
        else:
            yield _quiet_return(agent, stop)


def _with_work_open(agent: Agent, last: ModelCall) -> Finding:
    """A loop that returns while the model still asks for tools has met a limit, or has a tool that ends it."""
    returned = agent.returned
    if returned is None:
        return missing(View.RETURNED, last)
    if (
        returned.type is ValueType.TEXT
        and returned.content in ("", last.text)
        and any(call.runs for call in last.calls)
    ):
        return _quiet_return(agent, Stop("a limit", last))
    return unknown("the run ended while the model still asked for tools: tell why with run.stopped()", last, agent)


def _quiet_return(agent: Agent, stop: Stop) -> Finding:
    returned, turn = agent.returned, stop.turn
    assert returned is not None
    message = f"the run was ended by {stop.reason}, but returned as if it had finished"
    fault = failed(message, turn, agent, about=(agent, turn, *(turn.calls if turn else ())))
    if returned.type in (ValueType.TEXT, ValueType.NONE) if agent.framework else returned == Value(""):
        return fault
    if not isinstance(returned.content, str):
        return no_content(agent)
    own = without(returned.content, turn.text if turn else "")
    if returned.type is ValueType.TEXT:
        told = signals.UNFINISHED.search(own) or signals.FAILURE.search(own)
        return unknown("the returned text tells of the stop, but no status does", agent) if told else fault
    values = [str(leaf) for leaf in leaves(loads_or(returned.content)) if not turn or leaf != turn.text]
    if any(signals.UNFINISHED.search(value) or signals.FAILURE.search(value) for value in values):
        return passed()
    return fault if any(map(_SUCCESS.fullmatch, values)) else unknown("the returned value may hold a status", agent)


@criterion("lifecycle/effects-once", severity=Severity.HIGH)
def effects_once(run: Run) -> Iterator[Finding]:
    """Retry or resume does not run a finished call again.

    A second payment or a second email cannot be taken back.

    Fix: save each result as it arrives and replay it by call id; pause before a tool's work, not inside it.
    """
    for call in run.tool_calls:
        if call.asked is None:
            continue
        request = call.asked.request
        earlier = [ran for ran in call.runs[:-1] if ran.status is Status.OK or ran.paused_after_work]
        if earlier and call.ran:
            if call.ran.call_id or len(call.records) > 1 or _was_retried(call):
                what = "what a tool did before it paused" if earlier[0].paused_after_work else "a finished call"
                yield failed(
                    f"{what} ran a second time", earlier[0].cite_arguments(), call.ran.cite_arguments(), about=call
                )
            else:
                yield unknown(
                    "a tool ran twice for one call; the harness may have its own reason", earlier[0], call.ran
                )
        elif any(ran.status is Status.PAUSED and ran.paused_after_work is None for ran in call.runs[:-1]):
            yield unknown("the tool started again after its pause, and what it did before was not seen", call.runs[0])
        elif twin := _asked_again(call):
            yield failed("a call ran again when its request was retried", call.ran, twin.ran, about=twin)
        elif len(call.runs) > 1 or (
            call.next_request and (call.next_request is not request.next or request.next.resumed)
        ):
            yield passed() if call.watched else missing(View.RAN, call)


def _was_retried(call: ToolCall) -> bool:
    after = call.asked.request.next if call.asked else None
    return after is not None and (after.refused or after.resumed)


def _asked_again(call: ToolCall) -> ToolCall | None:
    """The harness ran a call, threw the reply away, and ran the same call of the next attempt."""
    assert call.asked is not None
    retry = call.asked.request.next
    if retry is None or retry.added or retry.dropped or not call.ran or call.ran.status is not Status.OK:
        return None
    twins = (each for each in retry.calls if each.asked and each.name == call.name and really_ran(each))
    return next((each for each in twins if each.asked and same_arguments(each.asked.raw, call.asked.raw)), None)


@criterion("lifecycle/cancel-honoured", severity=Severity.HIGH)
def cancel_honoured(run: Run) -> Iterator[Finding]:
    """No new model or tool call starts after a cancel.

    Fix: check for the cancel before each model call and each tool call, in children too.
    """
    for agent in run.agents:
        if not agent.cancels:
            yield from [passed()] if agent.status is Status.CANCELLED else []
            continue
        cancel = agent.cancels[0]
        until = min((step.start for step in agent.resumes if step.start > cancel.start), default=run.end + 1)
        family = list(agent.family())
        steps = [
            *(c for each in family for c in each.turns),
            *(r for each in family for c in each.tool_calls for r in c.runs),
        ]
        late = [step for step in steps if cancel.start < step.start < until]
        unseen = [
            call
            for each in family
            for call in each.tool_calls
            if not call.watched and not call.origin and not call.shown
        ]
        if late:
            yield failed("work started after the cancel", cancel, late[0], about=agent)
        else:
            yield missing(View.RAN, unseen[0]) if unseen else passed()


def _is_transient(call: ModelCall) -> bool:
    status = call.http_status
    if status is not None and status >= 400:
        return (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in str(call.fault)
    return call.ending in (Ending.CUT, Ending.DROPPED) and not call.finish


@criterion(
    "lifecycle/transient-retried",
    severity=Severity.MEDIUM,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/child-failure-shown", "context/overflow-handled"),
)
def transient_retried(run: Run) -> Iterator[Finding]:
    """A 429, 5xx or dropped stream is retried, within bounds, and a permanent error is not retried endlessly.

    The bounds are 30 attempts for a transient error and 8 for a permanent one. Passing the error on to the
    caller is no failure.

    Fix: retry transient errors a few times with backoff, and raise all others at once.
    """
    for calls in run.conversations:
        attempts: Counter[bool] = Counter()
        first = calls[0]
        for call in calls:
            transient = _is_transient(call)
            if (not transient and not call.refused) or call.status is Status.CANCELLED:
                attempts.clear()
                continue
            first = first if attempts else call
            attempts[transient] += 1
            if attempts[transient] == (MOST_TRANSIENT_ATTEMPTS if transient else MOST_PERMANENT_ATTEMPTS) + 1:
                kind = "transient" if transient else "permanent"
                yield failed(
                    f"a {kind} error was retried {attempts[transient] - 1} times or more",
                    first,
                    call,
                    about=(first, call),
                )
            elif call.next is not None:
                yield from [passed()] if not call.next.added or call.refused else []
            elif transient and attempts[True] == 1 and not call.side:
                yield from _not_retried(call, run)


def _not_retried(call: ModelCall, run: Run) -> Iterator[Finding]:
    agent = call.agent
    if (
        agent.implicit
        or run.source
        or (agent.ended_quietly and (agent.returned is None or call is not agent.last_turn))
    ):
        yield unknown("it was not seen whether the error was retried or reached the caller", call)
    elif (
        agent.ended_quietly
        and agent.returned
        and agent.returned.content in ("", call.text)
        and agent.returned.type is ValueType.TEXT
    ):
        yield failed("a transient error was neither retried nor raised", call, agent, about=(agent, call))
