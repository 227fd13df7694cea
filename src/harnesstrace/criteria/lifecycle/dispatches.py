"""What the criteria about subagents share."""

from bisect import bisect_left

from harnesstrace.align.returns import Presentation
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Agent, ModelCall, Shown


def has_a_talking_parent(child: Agent) -> bool:
    """Return whether the agent is a child of one that calls a model, and so can be shown a result."""
    return child.is_child and child.parent is not None and bool(child.parent.requests)


def is_a_stage(agent: Agent) -> bool:
    """Return whether the application's own code called the agent, and then went on to another request."""
    if agent.is_child or agent.aside or agent.parent is None or agent.parent.implicit or not agent.finished:
        return False
    return bool(requests_after(agent))


@once
def children_of(parent: Agent) -> list[Agent]:
    return [agent for agent in parent.agents if agent.is_child]


def family_of(child: Agent) -> list[Agent]:
    """Return the child and its siblings."""
    return children_of(child.parent) if child.parent else [child]


def requests_after(child: Agent) -> list[ModelCall]:
    """Return the parent's requests from the child's end on."""
    requests = child.parent.requests if child.parent else []
    return requests[bisect_left(requests, child.end, key=lambda request: request.start) :]


def awaited_result(child: Agent) -> Shown | None:
    """Return the shown result of the call that started the child, if that call waited for it."""
    call = child.call
    if call is None or call.shown is None:
        return None
    returned = call.origin.end if call.origin else call.shown.request.start
    return call.shown if returned >= child.end else None


def is_in_own_call(child: Agent, found: Presentation) -> bool:
    shown = child.call.shown if child.call else None
    return shown is not None and found.request.start <= shown.request.start and found.part.content == shown.content
