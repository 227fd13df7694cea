from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.program_output import require_a_plain_success
from harnesstrace.criteria.requirements import has_view, readable_text
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent


def _owner(child: Agent) -> Agent:
    """Return the nearest subagent or run above the child, which should wait for it before ending."""
    return next(each for each in child.lineage() if each.parent is None or (each is not child and each.is_child))


@criterion(
    "lifecycle/no-pending-at-exit",
    Severity.MEDIUM,
    on=Agent,
    when=lambda agent: agent.is_child and _owner(agent).finished,
)
def no_pending_at_exit(child: Agent) -> Finding:
    """The run does not end silently while a subagent is still working.

    The subagent's result is lost, and its side effects happen after the answer.

    Fix: wait for every subagent or cancel it, or return a status that names what is pending.
    """
    owner = _owner(child)
    if (child.finished and child.end <= owner.end) or any(step.start <= owner.end for step in child.cancels):
        return passed()
    if child.run.lost or not has_view(owner, View.RETURNED):
        return missing(View.RETURNED, child)
    if not owner.ended_quietly:
        return passed()
    answer = readable_text(owner.answer.content, owner) if owner.answer else ""
    if phrase("admits_pending").search(answer):
        return unknown("a child had not finished, but the answer may say so", child, owner)
    require_a_plain_success(owner)
    return failed("the run ended while a child was still at work", child, owner, about=(child, *child.family()))
