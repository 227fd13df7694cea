from collections.abc import Iterator

from harnesstrace.criteria.accounting import in_the_history, unread_requests, verdicts_on
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Finding, passed
from harnesstrace.provenance.invariants.delivered import unused_replies
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, Run

_ID = "lifecycle/reply-used"


def _replied_more_than_once(run: Run) -> list[Agent]:
    """Return the outermost agents that got a finished reply before their last one."""
    several = (agent for agent in run.roots if len(agent.requests) > 1)
    return [agent for agent in several if any(each.text and not each.calls for each in agent.requests[:-1])]


@criterion(
    _ID, Severity.MEDIUM, when=_replied_more_than_once, needs=View.SHOWN, yields_to=("lifecycle/answer-faithful",)
)
def reply_used(run: Run) -> Iterator[Finding]:
    """A reply goes somewhere: into a later request, into a tool, or into the answer.

    A step whose reply nobody reads costs tokens, and the answer lacks its work. Votes, hedged requests, titles, and
    records or labels that the harness reads itself are allowed.

    Fix: pass the reply on, or call `run.discarded()` where it is dropped on purpose.
    """
    yield from in_the_history(run, _ID)
    yield from unread_requests(run)
    for agent in _replied_more_than_once(run):
        if agent.answer is not None:
            readable_text(agent.answer.content, agent)
        yield from verdicts_on(unused_replies(agent))
    yield passed()
