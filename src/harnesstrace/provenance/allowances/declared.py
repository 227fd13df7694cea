"""Allowances for what the application or its framework recorded: an intent, a step or a setting."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Final, TypeVar

from harnesstrace.provenance.allowances.definition import (
    CHANGES,
    EDITS,
    MOST_SEARCHED,
    OTHER_ANSWERS,
    PARTS,
    RECASTS,
    TURN_LOSSES,
    UNUSED,
    B,
    allowance,
)
from harnesstrace.provenance.breaches import Violation
from harnesstrace.runs.model.run import Agent
from harnesstrace.runs.model.steps import Hook, Step
from harnesstrace.semconv import ContextKind, Decision, HookEvent, Intent

S = TypeVar("S", bound=Step)
_DECISIONS: Final = (Decision.MODIFY, Decision.DENY)
_TRIMS: Final = frozenset(ContextKind) - {ContextKind.ASSEMBLY}


def _steps_since(violation: Violation, steps_of: Callable[[Agent], list[S]]) -> Iterator[S]:
    """Yield the steps that the agents around a violation recorded between the item's origin and its arrival."""
    origin, agent = violation.origin, violation.agent
    since, until = origin.end if origin else 0, violation.hop.call.start if violation.hop else math.inf
    agents = (*agent.lineage(), *agent.inner[-MOST_SEARCHED:], *(origin.agent.lineage() if origin else ()))
    for steps in map(steps_of, dict.fromkeys(agents)):
        end = bisect_right(steps, until, key=lambda step: step.start)
        yield from (step for step in steps[max(0, end - MOST_SEARCHED) : end] if step.end >= since or not step.finished)


def _hooks_on_requests(agent: Agent) -> list[Hook]:
    return [hook for hook in agent.hooks if hook.event in (HookEvent.BEFORE_MODEL, HookEvent.AROUND_MODEL)]


def _declares(violation: Violation, intent: Intent) -> bool:
    return any(step.name == intent for step in _steps_since(violation, lambda agent: agent.intents))


@allowance(*{*EDITS} - {B.OLD_TURNS_LOST, B.OLD_CALLS_LOST}, B.TASK_LOST)
def declared_edit(violation: Violation) -> bool:
    """`run.edited()` was called, or the framework's store was edited or cleared."""
    return _declares(violation, Intent.EDIT)


@allowance(*UNUSED, *PARTS, *OTHER_ANSWERS, B.REPLY_PASSED_OVER, B.LAST_REPLY_LOST, B.COMMENT_LOST)
def declared_discard(violation: Violation) -> bool:
    """`run.discarded()` was called after the reply."""
    return _declares(violation, Intent.DISCARD)


@allowance(*CHANGES, *RECASTS, *TURN_LOSSES, *PARTS, *OTHER_ANSWERS, B.NOTE_LOST, B.REPLY_LOST, B.REPLY_PASSED_OVER)
def recorded_step(violation: Violation) -> bool:
    """A hook on the run or the request changed or refused it, or a context step trimmed or summarised the history."""
    hooks = (hook for hook in _steps_since(violation, lambda agent: agent.hooks) if not hook.event.endswith("_tool"))
    if any(hook.changed or hook.decision in _DECISIONS for hook in hooks):
        return True
    if violation.breach is B.STORED_LOST and any(_steps_since(violation, _hooks_on_requests)):
        return True  # It may have changed the request in place. `context/turns-retained` reports the loss.
    steps = _steps_since(violation, lambda agent: agent.context_steps)
    return violation.hop is not None and any(step.kind in _TRIMS for step in steps)


@allowance(B.HISTORY_LOST, B.LAST_TURN_LOST, B.LAST_QUESTION_LOST, B.STORED_LOST)
def window(violation: Violation) -> bool:
    """A setting of the framework limits how much of the history is sent."""
    return any("window" in agent.limits for agent in violation.agent.lineage())
