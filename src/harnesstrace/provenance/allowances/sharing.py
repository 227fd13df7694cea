"""Allowances for an item that reaches another conversation or user."""

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.turns import turn_of
from harnesstrace.provenance.allowances.definition import CACHED, COPIES, B, Evidence, allowance
from harnesstrace.provenance.breaches import Violation
from harnesstrace.runs.conversations.earlier_turns import agent_signature
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.semconv import Intent


@allowance(*COPIES, *CACHED, B.OTHER_CONVERSATIONS_TASK, doubt="if it is a fork, say so with run.forked()")
def fork(violation: Violation) -> Evidence | bool:
    """`run.forked()` was called, or a new conversation's own store began with the other one's messages."""
    agent, author = violation.agent, violation.origin
    if any(step.name == Intent.FORK for each in (*agent.lineage(), *agent.inner) for step in each.intents):
        return True
    if violation.breach is not B.OTHER_CONVERSATIONS_MESSAGES or author is None:
        return False
    (request,) = violation.about
    assert isinstance(request, ModelCall)
    if agent_signature(author) != agent_signature(request):
        return True  # One agent hands its messages to another.
    memory = agent.memory
    if request.previous or agent.forerunner or (memory and memory.is_same(author.agent.memory)):
        return False
    return Evidence.DOUBTS if memory is None or memory.replies is None else memory.replies > 0


@allowance(*COPIES)
def shared_example(violation: Violation) -> bool:
    """The other conversation's model only repeated a reply that its own prompt showed it."""
    author, part = violation.origin, violation.edges[0].source.part
    return author is not None and any(part in each.parts for each in turn_of(author).history.between(0, 40))


@allowance(*CACHED, doubt="if the cache is meant to be shared, say so with run.forked()")
def shared_cache(violation: Violation) -> Evidence | bool:
    """What a cache gave does not name its first user, and was made only from what that user asked."""
    author, text = violation.origin, violation.edges[0].source.text
    if author is None or (author.agent.user and contains(text.casefold(), author.agent.user.casefold())):
        return False
    calls = author.calls or [call for each in author.agent.top.requests for call in each.calls]
    # A call with no arguments can only depend on the time, or on who is asking.
    bare = [call for call in calls if call.asked and not any(True for _ in leaves(call.asked.arguments.value))]
    if violation.breach is B.OTHER_USERS_RESULT:
        return Evidence.DOUBTS if bare else True
    if any(call.shown and call.shown.text and contains(text, call.shown.text) for call in bare):
        return False
    return Evidence.DOUBTS if calls else True
