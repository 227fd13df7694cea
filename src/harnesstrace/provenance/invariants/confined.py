"""Confined: an item reaches only its owner, be it in a history, a result or an answer."""

from collections.abc import Iterator

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase
from harnesstrace.provenance.breaches import Breach, Violation
from harnesstrace.provenance.items import Edge, Item, ItemKind
from harnesstrace.redaction.identities import known_to_differ
from harnesstrace.runs.conversations.owners import are_strangers
from harnesstrace.runs.conversations.reply_keys import Authors, HeldReply, replies_in
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.wire.messages import Content, Part, PartType, text_of


def of_a_request(request: ModelCall) -> Iterator[Violation]:
    """Find the replies of other conversations among a request's new messages: one for each kind of stranger."""
    agent, found = request.agent, {}
    for reply in replies_in(request.added):
        if _gave_it_itself(request, reply):
            continue
        authors = [each for each in _authors(request.run).of(reply) if each.start < request.start]
        if authors:
            author, item = authors[-1], Item(ItemKind.REPLY, "assistant", reply.part)
            is_another_user = known_to_differ(author.agent.user, agent.user)
            breach = Breach.OTHER_USERS_MESSAGES if is_another_user else Breach.OTHER_CONVERSATIONS_MESSAGES
            found[breach, author.first] = Violation(
                breach=breach,
                agent=agent,
                sides=(author, request.cite_request([item.message])),
                about=(request,),
                origin=author,
                edges=[Edge(item, item)],
            )
    yield from found.values()
    if not found and (other := _shares_its_memory(request)):
        sides = other.cite_request(), request.cite_request()
        yield Violation(
            breach=Breach.OTHER_CONVERSATIONS_TASK, agent=agent, sides=sides, about=(request,), origin=other
        )


@once
def _authors(run: Run) -> Authors:
    return Authors(each for each in (*run.earlier_requests, *run.model_calls) if each.agent.leads and not each.side)


def _gave_it_itself(request: ModelCall, reply: HeldReply) -> bool:
    """Tell whether the model also gave this reply earlier in the request's own conversation."""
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


def _is_another_users(author: Agent, agent: Agent) -> bool:
    return known_to_differ(author.user, agent.user) and not _is_ours(author, agent)


def of_a_result(call: ToolCall) -> Iterator[Violation]:
    """Find the other user's call whose result a cache gave to this one."""
    shown = call.shown
    if call.runs or not call.watched or shown is None or not call.agent.user:
        return
    source = _results(call.run).get((call.name, shown.content))
    if source and source.asked and _is_another_users(source.agent, call.agent):
        item = Item(ItemKind.RESULT, "tool", Part(PartType.TOOL_RESULT, shown.content))
        yield Violation(
            breach=Breach.OTHER_USERS_RESULT,
            agent=call.agent,
            sides=(source.origin, shown),
            about=(call,),
            origin=source.asked.request,
            edges=[Edge(item, item)],
        )


@once
def _results(run: Run) -> dict[tuple[str, Content], ToolCall]:
    calls = (*run.earlier_calls, *run.tool_calls)
    return {(call.name, call.shown.content): call for call in calls if call.runs and call.shown}


def of_an_unasked_answer(agent: Agent) -> Iterator[Violation]:
    """Find the other user's reply that a cache returned, where the model was not asked at all."""
    returned = agent.returned
    if returned is None:
        return
    requests = (*agent.run.earlier_requests, *agent.run.model_calls)
    authors = [each for each in requests if each.text and each.text == returned.content and each.start < agent.start]
    if authors and all(_is_another_users(each.agent, agent) for each in authors):
        item = Item(ItemKind.ANSWER, "assistant", Part(PartType.TEXT, returned.content))
        yield Violation(
            breach=Breach.OTHER_USERS_ANSWER,
            agent=agent,
            sides=(authors[-1], agent),
            about=(agent,),
            origin=authors[-1],
            edges=[Edge(item, item)],
        )
