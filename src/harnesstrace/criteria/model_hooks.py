"""The recorded hooks that could have changed a request before it was sent."""

from typing import Final

from harnesstrace.runs.model.run import ModelCall
from harnesstrace.runs.model.steps import Hook
from harnesstrace.semconv import Decision, HookEvent

_EVENTS: Final = (HookEvent.BEFORE_RUN, HookEvent.BEFORE_MODEL, HookEvent.AROUND_MODEL, "")


def hooks_before(request: ModelCall, *, on_setup: bool = False) -> list[Hook]:
    """Return the hooks on the run or on a model call that started before this request, in its agent or around it.

    With `on_setup`, return only those that may take away the caller's system prompt or tools.
    """
    agents = [agent for agent in request.agent.lineage() if request.agent in agent.inner]
    return [
        hook
        for agent in agents
        for hook in agent.hooks
        if hook.start <= request.start and hook.event.removesuffix("_request") in _EVENTS and not hook.tool
        if not (on_setup and hook.keeps_setup)
    ]


def was_changed_by_a_hook(request: ModelCall, *, on_setup: bool = False) -> bool:
    return any(hook.changed or hook.decision == Decision.MODIFY for hook in hooks_before(request, on_setup=on_setup))
