from typing import Final

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.wire.messages import text_of

_SHORTEST_GOAL: Final = 16
_MOST_GOALS: Final = 200


@once
def _goal_calls(run: Run) -> list[ToolCall]:
    names = {name for name in {call.name for call in run.tool_calls} if phrase("goal_tool").search(name)}
    return [call for call in run.tool_calls if call.name in names and call.asked and call.agent.leads][-_MOST_GOALS:]


def _goals_of_others(opening: ModelCall) -> list[ToolCall]:
    """Return the earlier calls that set a goal in another conversation, if this request opens a new one."""
    agent = opening.agent
    if opening.previous is not None or opening.side or agent.memory is None or not agent.leads:
        return []
    earlier = (call for call in _goal_calls(agent.run) if call.start < opening.start)
    return [call for call in earlier if call.agent.memory and not agent.memory.is_same(call.agent.memory)]


@criterion("lifecycle/goal-state-scoped", Severity.HIGH, on=ModelCall, when=_goals_of_others, needs=View.SHOWN)
def goal_state_scoped(opening: ModelCall) -> Finding:
    """A goal or plan that is set in one conversation does not appear in another.

    It applies where one conversation sets a goal, plan or to-do list, and a separate one starts in the same run.

    Fix: key that state by conversation, not by process or workspace.
    """
    text = text_of(opening.added).replace(str(opening.agent.input), "")
    for call in _goals_of_others(opening):
        asked = asked_of(call)
        readable_text(asked.raw, asked)
        goals = (
            leaf for leaf in leaves(asked.arguments.value) if isinstance(leaf, str) and len(leaf) >= _SHORTEST_GOAL
        )
        if any(contains(text, goal) and not contains(text_of(asked.request.first.added), goal) for goal in goals):
            return failed("one conversation's goal was sent in another", call, opening.cite_request())
    return passed()
