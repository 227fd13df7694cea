import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from harnesstrace.criteria.call_facts import has_failed, really_ran, recording_ends_at, shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import require, seen, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, Run, ToolCall
from harnesstrace.runs.model.steps import Hook
from harnesstrace.semconv import Decision, HookEvent, Status


class _Firing(NamedTuple):
    hook: Hook
    agent: Agent
    judged: ToolCall | None


def _firings_and_registries(run: Run) -> Iterator[_Firing | Agent]:
    judged = {hook: call for call in run.tool_calls for hook in call.hooks} if run.hooks else {}
    for agent in run.agents:
        yield from (_Firing(hook, agent, judged.get(hook)) for hook in agent.hooks)
        if (
            agent.registered_hooks
            and (agent.implicit or _went_on(agent))
            and not agent.resumes
            and not agent.stop_reason
        ):
            yield agent


def _went_on(agent: Agent) -> bool:
    return agent.ended and all(each.ended_quietly for each in agent.lineage() if not each.implicit)


def _has_crashed(hook: Hook) -> bool:
    return hook.status is Status.ERROR and hook.decision != Decision.DENY and not hook.event.startswith("around")


def _is_challenge(subject: _Firing | Agent) -> bool:
    if isinstance(subject, Agent):
        return any(each.tool_calls for each in subject.inner)
    return _has_crashed(subject.hook)


@criterion("lifecycle/hooks-fire", Severity.MEDIUM, on=_firings_and_registries, when=_is_challenge, invariant=True)
def hooks_fire(subject: _Firing | Agent) -> Finding:
    """Registered hooks fire once per event, in order, and a hook's crash is not swallowed.

    A hook that is skipped, or that crashes unnoticed, protects nothing.

    Fix: call the hooks from one place that every code path uses, and let a hook's exception stop the step.
    """
    if isinstance(subject, Agent):
        require(subject, View.RETURNED)
        return unknown("a hook's span may be among those that were lost") if subject.run.lost else _counted(subject)
    hook, agent, call = subject
    runs = really_ran(call) if call else []
    if _has_crashed(hook):
        if call and call.shown:
            text_shown(call)
        had_an_effect = call is not None and (shown_as_failure(call) or (call.watched and not runs))
        if had_an_effect:
            return passed()
        require(agent, View.RETURNED)
        if not _went_on(agent):
            return passed()
        return failed("a hook crashed, and the run went on as if it had not", hook, agent, about=hook)
    if not runs or not hook.finished:
        return passed()
    if (
        hook.event == HookEvent.BEFORE_TOOL
        and hook.decision != Decision.DENY
        and runs[-1].finished
        and hook.start > runs[-1].end
        and not recording_ends_at(seen(call, View.RAN))
    ):
        return failed("a hook that comes before a tool fired after it", hook, runs[-1], about=hook)
    if hook.event == HookEvent.AFTER_TOOL and hook.call_id and hook.end < runs[0].start:
        return failed("a hook that comes after a tool fired before it", hook, runs[0], about=hook)
    return passed()


def _counted(agent: Agent) -> Finding:
    hooks = [hook for each in agent.inner for hook in each.hooks]
    fired = Counter(f"{hook.event}:{hook.name}" for hook in hooks)
    unnamed = Counter(hook.name for hook in hooks if not hook.event)
    # A denial may rightly keep later hooks from firing.
    excused = sum(hook.decision in (Decision.DENY, Decision.ASK) for hook in hooks)
    for name, times in Counter(agent.registered_hooks).items():
        event, _, hook = name.partition(":")
        least, most = _events(agent, event)
        count = fired[name] + unnamed[hook]
        if not (least - excused) * times <= count <= most * times:
            expected = Citation(agent.span_id, View.RECORDED, f"registered {name}; {least} such events")
            example = next((each for each in hooks if each.name == hook), None)
            return failed(f"a registered hook fired {count} times for {least} events", expected, example)
    return passed()


def _events(agent: Agent, event: str) -> tuple[int, float]:
    """Return the least and the most times that a hook for this event should have fired."""
    if event.endswith("_run"):
        return 1, 1
    if event.endswith("_model") and agent.requests:
        return sum(not request.refused and not request.cut_off for request in agent.requests), len(agent.requests)
    if not event.endswith("_tool"):
        return 0, math.inf
    calls = [call for each in agent.inner for call in each.tool_calls]
    ran = [call for call in calls if really_ran(call) and not (event == HookEvent.AFTER_TOOL and has_failed(call))]
    return len(ran), sum(max(1, len(call.runs)) for call in calls)
