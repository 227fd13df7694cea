from collections.abc import Iterator

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.edits import text_of
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import opens_turn, turn_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, missing, no_content, passed, unknown
from harnesstrace.redaction.identities import known_to_differ
from harnesstrace.runs.conversations.earlier_turns import agent_signature
from harnesstrace.runs.conversations.owners import are_strangers
from harnesstrace.runs.conversations.reply_keys import Authors, HeldReply, replies_in
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run
from harnesstrace.wire.messages import Message, PartType, parts_of


def _brings_replies(request: ModelCall) -> bool:
    """Return whether the request may add replies from elsewhere to a conversation with a known id or user."""
    agent = request.agent
    if not (agent.conversation_id or agent.user) or not agent.leads or request.side:
        return False
    if request.previous is not None and len(request.added) <= 2:
        return opens_turn(request)
    return any(each.role == "assistant" for each in request.added)


@once
def _authors(run: Run) -> Authors:
    return Authors(each for each in (*run.earlier_requests, *run.model_calls) if each.agent.leads and not each.side)


def _owned_requests(run: Run) -> Iterator[ModelCall | Finding]:
    yield from filter(_brings_replies, run.model_calls)
    if (
        not run.model_calls
        and not run.earlier_requests
        and any(each.conversation_id or each.user for each in run.agents)
    ):
        yield missing(View.SHOWN)


@criterion("governance/session-isolated", Severity.HIGH, on=_owned_requests)
def session_isolated(request: ModelCall) -> Finding:
    """No request contains messages from another conversation or user.

    A conversation is identified by the label `conversation` or `session`, or by the framework's id. Its owner is the
    label `user`. Forks, shared examples, the same user's other chats and group chats are allowed.

    Fix: key each history, cache and agent object by its conversation.
    """
    doubt = None
    for reply in replies_in(request.added):
        if _gave_it_itself(request, reply):
            continue
        authors = [each for each in _authors(request.run).of(reply) if each.start < request.start]
        if not authors or any(_is_an_example(reply, each) for each in authors):
            continue
        author = authors[-1]
        sides = author, request.cite_request([Message("assistant", (reply.part,))])
        if request.run.lost or request.run.past_has_gaps:
            return unknown(
                "a request holds another conversation's reply, but a lost span may have had the same one", *sides
            )
        if known_to_differ(author.agent.user, request.agent.user):
            return failed("a request holds messages of another user", *sides)
        if agent_signature(author) != agent_signature(request):
            continue  # One agent hands its messages to another.
        if (forked := _is_a_fork(request, author)) is False:
            return failed("a request holds messages of another conversation", *sides)
        if forked is None:
            doubt = unknown(
                "a conversation begins with another's messages: set the label `user` to tell a fork from a leak", *sides
            )
    if other := _shares_its_memory(request):
        return failed(
            "a request holds the task of another conversation, which is kept in the same object",
            other.cite_request(),
            request.cite_request(),
        )
    if request.run.past_unseen or any(
        not isinstance(part.content, str) for part in parts_of(request.added, PartType.TEXT)
    ):
        return no_content()
    return doubt or passed()


def _gave_it_itself(request: ModelCall, reply: HeldReply) -> bool:
    """Return whether the model also gave this reply earlier in the request's own conversation."""
    return any(
        each.start < request.start and _is_ours(each.agent, request.agent)
        for authors in _authors(request.run).by_each_key(reply)
        for each in reversed(authors)
    )


def _shares_its_memory(request: ModelCall) -> ModelCall | None:
    """Find another conversation's request whose task this one holds through a shared memory object."""
    run, agent = request.run, request.agent
    if request.previous is not None or agent.memory is None:
        return None
    earlier = (each for each in reversed((*run.earlier_requests, *run.model_calls)) if each.start < request.start)
    other = next((each for each in earlier if agent.memory.is_same(each.agent.memory)), None)
    task = other.agent.input if other and not _is_ours(other.agent, agent) else None
    return other if isinstance(task, str) and task != agent.input and contains(text_of(request.added), task) else None


def _is_ours(author: Agent, agent: Agent) -> bool:
    if author.user and author.user == agent.user:
        return True
    if author.conversation_id and author.conversation_id == agent.conversation_id:
        # Several users in a named conversation are a group, but nobody names a group "default".
        return not (author.user and agent.user and phrase("stock_id").fullmatch(author.conversation_id))
    return not are_strangers(author, agent)


def _is_an_example(reply: HeldReply, author: ModelCall) -> bool:
    """Return whether the model only repeated a reply that its own prompt showed it."""
    return any(reply.part in each.parts for each in turn_of(author).history.between(0, 40))


def _is_a_fork(request: ModelCall, author: ModelCall) -> bool | None:
    """Return whether the caller started this conversation as a copy of the other, or None if that is unknown."""
    memory = request.agent.memory
    if request.previous is not None or request.agent.forerunner is not None:
        return False
    if memory is not None and memory.is_same(author.agent.memory):
        return False
    return None if memory is None or memory.replies is None else memory.replies > 0
