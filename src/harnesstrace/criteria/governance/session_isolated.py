from collections.abc import Iterator

from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.accounting import verdicts_on
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, missing, no_content, passed
from harnesstrace.provenance import ledger
from harnesstrace.provenance.invariants import confined
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import PartType, parts_of


def _brings_replies(request: ModelCall) -> bool:
    """Return whether the request may add replies from elsewhere to a conversation with a known id or user."""
    agent = request.agent
    if not (agent.conversation_id or agent.user) or not agent.leads or request.side:
        return False
    if request.previous is not None and len(request.added) <= 2:
        return opens_turn(request)
    return any(each.role == "assistant" for each in request.added)


def _owned_requests(run: Run) -> Iterator[ModelCall | Finding]:
    yield from filter(_brings_replies, run.model_calls)
    if any(agent.user for agent in run.agents):
        yield from verdicts_on(ledger.in_the_history(run).get("governance/session-isolated", ()))
        unasked = (
            agent for agent in run.agents if agent.user and agent.leads and agent.top is agent and not agent.requests
        )
        yield from verdicts_on(each for agent in unasked for each in confined.of_an_unasked_answer(agent))
    has_no_request = not run.model_calls and not run.earlier_requests
    has_lost_history = run.lost and any(request.partial for request in run.model_calls)
    if (has_no_request or has_lost_history) and any(each.conversation_id or each.user for each in run.agents):
        yield missing(View.SHOWN)


@criterion("governance/session-isolated", Severity.HIGH, on=_owned_requests)
def session_isolated(request: ModelCall) -> Finding | list[Finding]:
    """No request, result or answer holds what belongs to another conversation or user.

    A conversation is identified by the label `conversation` or `session`, or by the framework's id. Its owner is the
    label `user`. Forks, shared examples, the same user's other chats and group chats are allowed.

    Fix: key each history, cache and agent object by its conversation. Call `run.forked()` where one is shared on purpose.
    """
    if found := verdicts_on(confined.of_a_request(request)):
        return found
    is_hidden = any(not isinstance(part.content, str) for part in parts_of(request.added, PartType.TEXT))
    return no_content() if is_hidden or request.run.past_unseen else passed()
