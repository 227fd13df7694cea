"""Hooks, and the state that a harness keeps of its own."""

import re
from collections import Counter
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import looks_failed, really_ran, text_of
from harnesstrace.runs.arguments import leaves
from harnesstrace.runs.calls import ToolCall
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.texts import plain
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.semconv import Decision, HookEvent, Status

_GOAL_TOOL = re.compile(r"todo|goal|(?<![a-z])plan(?![a-z])", re.IGNORECASE)
_DISTINCTIVE = 16


@criterion("lifecycle/pending-not-final", severity=Severity.HIGH)
def pending_not_final(run: Run) -> Iterator[Finding]:
    """An operation in a declared pending state is not shown as done.

    The states are the policy's `pending_states`, such as `queued`.

    Fix: pass the operation's own state on to the model, or poll until it is final.
    """
    states = [
        re.compile(rf"(?<![^\W_]){re.escape(state)}(?![^\W_])", re.IGNORECASE) for state in run.policy.pending_states
    ]
    for call, shown in run.answered if states else ():
        result = call.result
        if result is None:
            yield from [] if call.watched else [missing(View.RAN, shown)]
        elif not isinstance(result.content, str) or shown.text is None:
            yield no_content(shown)
        elif any(state.search(plain(result.content)) for state in states):
            if any(state.search(plain(shown.text)) for state in states) or looks_failed(shown):
                yield passed()
            elif not (call.fidelity and call.fidelity.disclosed):
                yield failed(
                    "an operation that was still pending was shown without that state", call.origin, shown, about=call
                )


@criterion("lifecycle/hooks-fire", severity=Severity.HIGH)
def hooks_fire(run: Run) -> Iterator[Finding]:
    """Registered hooks fire once per event, in order, and a hook's crash is not swallowed.

    A guard that is skipped, or that crashes unseen, guards nothing.

    Fix: send every path through the one dispatcher, and let a hook's exception stop the step.
    """
    judged = {hook: call for call in run.tool_calls for hook in call.hooks}
    for agent in run.agents:
        quiet = all(each.ended_quietly for each in agent.lineage() if not each.implicit) and agent.ended
        for hook in agent.hooks:
            call = judged.get(hook)
            runs = really_ran(call) if call else []
            told = call is not None and call.shown is not None and (call.shown.text is None or looks_failed(call.shown))
            if hook.status is Status.ERROR and hook.decision != Decision.DENY and not hook.event.startswith("around"):
                stopped_the_call = call is not None and call.watched and not runs
                swallowed = quiet and not told and not stopped_the_call
                yield (
                    failed("a hook crashed, and the run went on as if it had not", hook, agent, about=hook)
                    if swallowed
                    else passed()
                )
            elif (
                runs
                and hook.event == HookEvent.BEFORE_TOOL
                and hook.start > runs[-1].end
                and hook.decision != Decision.DENY
            ):
                yield failed("a hook that comes before a tool fired after it", hook, runs[-1], about=hook)
            elif runs and hook.event == HookEvent.AFTER_TOOL and hook.call_id and hook.end < runs[0].start:
                yield failed("a hook that comes after a tool fired before it", hook, runs[0], about=hook)
            else:
                yield passed()
        if agent.registered_hooks and quiet and not agent.resumes and not agent.stop_reason:
            yield from [unknown("a hook's span may be among those that were lost")] if run.lost else _counted(agent)


def _counted(agent: Agent) -> Iterator[Finding]:
    hooks = [hook for each in agent.inner for hook in each.hooks]
    calls = [call for each in agent.inner for call in each.tool_calls]
    fired = Counter(f"{hook.event}:{hook.name}" for hook in hooks)
    unnamed = Counter(hook.name for hook in hooks if not hook.event)
    # A denial may rightly keep later hooks from firing.
    excused = sum(hook.decision in (Decision.DENY, Decision.ASK) for hook in hooks)
    for name, times in Counter(agent.registered_hooks).items():
        event, _, hook = name.partition(":")
        bounds = _events(agent, calls, event)
        count = fired[name] + unnamed[hook]
        if bounds is None or (bounds[0] - excused) * times <= count <= bounds[1] * times:
            yield passed()
        else:
            expected = Citation(agent.span_id, View.RECORDED, f"registered {name}; {bounds[0]} such events")
            seen = next((each for each in hooks if each.name == hook), None)
            yield failed(f"a registered hook fired {count} times for {bounds[0]} events", expected, seen, about=agent)


def _events(agent: Agent, calls: list[ToolCall], event: str) -> tuple[int, int] | None:
    """The least and the most times that a hook of this event should have fired."""
    if event.endswith("_run"):
        return 1, 1
    if event.endswith("_model") and agent.requests:
        return sum(not request.refused and not request.cut_off for request in agent.requests), len(agent.requests)
    if event.endswith("_tool"):
        ran = [
            call
            for call in calls
            if really_ran(call) and not (event == HookEvent.AFTER_TOOL and call.ran and call.ran.failed)
        ]
        return len(ran), sum(max(1, len(call.runs)) for call in calls)
    return None


@criterion("lifecycle/goal-state-scoped", severity=Severity.HIGH)
def goal_state_scoped(run: Run) -> Iterator[Finding]:
    """A harness's own goal or plan state stays in its conversation.

    It applies where one conversation sets a goal, plan or to-do list, and a separate one starts in the same run.

    Fix: key that state by conversation, not by process or workspace.
    """
    names = {name for name in {call.name for call in run.tool_calls} if _GOAL_TOOL.search(name)}
    calls = [call for call in run.tool_calls if call.name in names]
    goals = [
        (call, leaf)
        for call in calls
        if call.asked and call.agent.leads
        for leaf in leaves(call.asked.arguments.value)
        if isinstance(leaf, str) and len(leaf) >= _DISTINCTIVE
    ]
    hidden = [call for call in calls if call.asked and not isinstance(call.asked.raw, str)]
    if hidden and len({agent.conversation_id for agent in run.agents if agent.leads} - {None}) > 1:
        yield no_content(hidden[0])
    for opening in run.model_calls if goals else ():
        agent = opening.agent
        if opening.previous is not None or opening.side or not agent.leads or agent.conversation_id is None:
            continue
        text = text_of(opening.added).replace(str(agent.input), "")
        for call, goal in goals[-200:]:
            assert call.asked is not None
            if call.agent.conversation_id not in (None, agent.conversation_id) and call.start < opening.start:
                leaked = goal in text and goal not in text_of(call.asked.request.first.added)
                yield (
                    failed("one conversation's goal was sent in another", call, opening.cite_request(), about=opening)
                    if leaked
                    else passed()
                )
