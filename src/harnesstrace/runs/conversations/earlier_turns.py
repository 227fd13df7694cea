"""Finds the earlier turn that a request goes on from, where that is not simply its agent's last request."""

from collections.abc import Hashable
from typing import Final

from msgspec.structs import replace

from harnesstrace.runs.conversations.owners import are_strangers
from harnesstrace.runs.conversations.reply_keys import (
    DISTINCT,
    Authors,
    is_question,
    last_questions,
    recent,
    replies_in,
    tail_of,
)
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Message, PartType, parts_of, text_in

MOST_REPLIES: Final = 8
"""How many of a request's newest replies are looked up."""
_MOST_AUTHORS: Final = 20
_UNIQUE_ID: Final = 16
"""A shorter id of a call may be a counter."""


def agent_signature(request: ModelCall) -> Hashable:
    """Return what tells one agent's requests from another's: its tools, or else the start of its prompt."""
    if request.tools:
        return frozenset(request.tools)
    prompts = [each for each in request.history.between(0, 1) if each.role == "system"]
    text = text_in(prompts)
    return text[:DISTINCT] if isinstance(text, str) else text.digest


def came_to_nothing(request: ModelCall) -> bool:
    """Tell whether a turn that ended with this request failed."""
    agent = request.agent
    return request.refused or request.cut_off or (agent.finished and agent.status in (Status.ERROR, Status.CANCELLED))


class EarlierTurns:
    """Takes a run's requests in order of start."""

    def __init__(self) -> None:
        self._authors = Authors()
        self._latest: dict[Hashable, ModelCall] = {}
        self._failed: list[ModelCall] = []

    def note(self, request: ModelCall) -> None:
        agent = request.agent
        if request.side or not (agent.leads or agent.memory):
            return
        self._authors.add(request)
        if thread := _thread_of(agent):
            self._latest[thread, agent_signature(request)] = request
        if came_to_nothing(request):
            self._failed = [*(each for each in self._failed[-_MOST_AUTHORS:] if each.next is None), request]

    def before(self, request: ModelCall) -> ModelCall | None:
        """Return the request that this one continues. If that has a successor already, return a carried copy."""
        if request.side or not (request.agent.leads or request.agent.memory):
            return None
        named = self._named(request)
        quoted = named if named and _ends_with_its_reply(request, named) else self._quoted(request)
        if named is not None and (quoted.start <= named.start if quoted else _has_lost_it(named, request)):
            return _open_end(named)
        found = quoted or self._retried(request)
        return found and _open_end(found)

    def _named(self, request: ModelCall) -> ModelCall | None:
        thread = _thread_of(request.agent)
        found = self._latest.get((thread, agent_signature(request))) if thread else None
        if found is None or found.agent is request.agent or found.agent.top.end > request.agent.top.start:
            return None
        return None if are_strangers(found.agent, request.agent) else found

    def _quoted(self, request: ModelCall) -> ModelCall | None:
        messages = recent(request.history)
        for reply in list(replies_in(messages))[::-1][:MOST_REPLIES]:
            for author in self._authors.of(reply)[::-1][:_MOST_AUTHORS]:
                distinct = len(reply.part.id or "") >= _UNIQUE_ID or len(reply.keys) > 2
                if _may_follow(author, request) and _is_same_conversation(author, messages, distinct):
                    return _last_held_request(author, request, set(messages))
        return None

    def _retried(self, request: ModelCall) -> ModelCall | None:
        for failed in reversed(self._failed):
            if failed.next or failed.agent is request.agent or not _may_follow(failed, request):
                continue
            asks_again = not set(last_questions(failed, 1)).isdisjoint(last_questions(request, 2))
            if asks_again and agent_signature(failed) == agent_signature(request) and _opens_alike(failed, request):
                return failed
        return None


def _thread_of(agent: Agent) -> Hashable:
    memory = agent.memory
    own = (memory.thread or memory.store) if memory else None
    if memory and not memory.thread and agent.conversation_id:
        own = None  # An object that is made anew for each request does not part the turns of a named conversation.
    return (agent.conversation_id, own) if agent.conversation_id or own else None


def _ends_with_its_reply(request: ModelCall, earlier: ModelCall) -> bool:
    """Tell whether the earlier request's reply is among this request's last messages."""
    size = len(request.history)
    return bool(earlier.reply) and Message("assistant", earlier.reply) in request.history.between(
        max(0, size - 3), size
    )


def _has_lost_it(earlier: ModelCall, request: ModelCall) -> bool:
    """Tell whether a request with none of the earlier one's messages should have had them, by its store."""
    old, new = earlier.agent.memory, request.agent.memory
    if old is None or new is None or not new.thread or old.is_same(new):
        return True
    return old.volatile and new.volatile


def _may_follow(earlier: ModelCall, request: ModelCall) -> bool:
    one, other = earlier.agent, request.agent
    if one is other:
        return not earlier.calls and earlier.end <= request.start
    if are_strangers(one, other) or (one.leads != other.leads):
        return False
    if not one.leads:
        return one.memory is not None and one.memory.is_same(other.memory)
    return one not in other.lineage() and other not in one.lineage() and (earlier.carried or one.end <= other.start)


def _is_same_conversation(author: ModelCall, messages: list[Message], distinct: bool) -> bool:
    """Tell whether the messages come from the author's conversation, and do not just share one reply with it."""
    theirs = recent(author.history)
    shares_a_question = not _questions(theirs).isdisjoint(_questions(messages))
    if not (distinct or shares_a_question):
        return False
    old, new = ({reply.keys[min(1, len(reply.keys) - 1)] for reply in replies_in(each)} for each in (theirs, messages))
    return not old or not old.isdisjoint(new) or len(new) <= len(author.reply) + 1


def _questions(messages: list[Message]) -> set[str]:
    return {tail_of(part.content) for part in parts_of(filter(is_question, messages), PartType.TEXT)}


def _last_held_request(author: ModelCall, request: ModelCall, held: set[Message]) -> ModelCall:
    """Return the last request after the author, such as a failed one, of which the new request holds a part."""
    while (later := author.next) is not None and later.added and later.added[-1] in held:
        if later.agent is not author.agent and not _may_follow(later, request):
            break
        author = later
    return author


def _opens_alike(one: ModelCall, other: ModelCall) -> bool:
    return not _questions(one.history.between(0, 2)).isdisjoint(_questions(other.history.between(0, 2)))


def _open_end(request: ModelCall) -> ModelCall:
    if request.next is None:
        return request
    added = list(request.history)
    return replace(request, previous=None, next=None, opening=None, added=added, dropped=[], calls=[], carried=True)
