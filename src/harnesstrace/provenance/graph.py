"""Builds the provenance graph of a run's conversations, one hop for each request that does more than go on."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.notices.wording import Disclosure, phrase
from harnesstrace.align.turns import may_not_open_turn, opens_turn, turn_of
from harnesstrace.provenance.items import Edge, Hop, Item, ItemKind
from harnesstrace.provenance.marks import read_marks
from harnesstrace.provenance.matching import items_in, match
from harnesstrace.runs.conversations.reply_keys import is_question, recent
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import Content, Part, PartType, parts_of

_TEXT: Final = PartType.TEXT
_CALL: Final = PartType.TOOL_CALL


@once
def graph_of(run: Run) -> dict[ModelCall, Hop]:
    """Return the hops by their requests, those of earlier runs included."""
    graph: dict[ModelCall, Hop] = {}
    for requests in run.conversations:
        if not all(map(_only_goes_on, requests[1:])):
            graph.update((hop.call, hop) for hop in _walk(requests))
    return graph


def hops_of(run: Run) -> list[Hop]:
    """Return the hops that this run is judged on."""
    return [hop for hop in graph_of(run).values() if not hop.call.carried]


def first_hop(request: ModelCall) -> Hop:
    """Return the hop of a conversation's first request. Only its prompt and its last messages are taken as new."""
    history, size = request.history, len(request.history)
    prompts = [each for each in history.between(0, max(0, min(3, size - 2))) if each.role == "system"]
    items = items_in([*prompts, *history.last(2)])
    return Hop(call=request, unsourced=items, copies=Counter(items))


def trim_at(request: ModelCall) -> Hop | None:
    """Return the request's hop if it lost a part of the previous request."""
    hop = graph_of(request.run).get(request) if request.dropped else None
    return hop if hop is not None and hop.lost else None


def _only_goes_on(request: ModelCall) -> bool:
    """Tell whether a request adds just the last reply, and then its results or one question. Nearly all do."""
    previous = request.previous
    if not request.appended or previous is None or request.partial or request.repeated_tools:
        return False
    said: list[Content] = []
    calls = questions = 0
    for message in request.added:
        for part in message.parts:
            if part.type is _CALL:
                calls += 1
            elif part.type is _TEXT and message.role == "assistant":
                said += [part.content] if part.content else []
            elif part.type is _TEXT:
                questions += 1
    if said != ([previous.text] if previous.text else []) or calls != len(previous.calls):
        return False
    if calls:
        return not questions
    return questions == 1 and request.added[-1].role == "user"


def _walk(requests: list[ModelCall]) -> Iterator[Hop]:
    tasks = dict.fromkeys(_tasks_in(requests[0], None))
    standing: dict[Content, Disclosure] = {}  # The marks of earlier hops that are still there.
    held: Counter[Item] | None = None
    for request in requests[1:]:
        hop = None if _only_goes_on(request) else _hop_at(request, tuple(tasks))
        if held is not None:
            held.subtract(items_in(request.dropped))
            held.update(items_in(request.added))
        if hop is not None:
            read_marks(hop, standing)
            if hop.unsourced:
                held = held or Counter(items_in(request.history))
                hop.copies = {item: held[item] for item in hop.unsourced}
            for edge in hop.lost:
                tasks.pop(edge.source.content, None)
            yield hop
        if opens_turn(request) and not may_not_open_turn(request):
            tasks = {}
        tasks |= dict.fromkeys(_tasks_in(request, hop))


def _hop_at(request: ModelCall, tasks: tuple[Content, ...]) -> Hop:
    hop = Hop(call=request, tasks=tasks)
    previous = hop.previous
    if request.partial or previous.partial:
        return hop
    hop.edges, hop.unsourced = match(previous, request, frozenset(tasks))
    opening = turn_of(request)
    for edge in hop.edges:
        edge.is_reminder = _is_a_reminder(edge, previous)
        edge.is_current = opening is not request and edge.source.part not in _parts_before(opening)
        if not (edge.whole or edge.is_reply or edge.is_reminder or edge.source.kind is ItemKind.PROMPT):
            hop.lost.append(edge)
    return hop


def _is_a_reminder(edge: Edge, previous: ModelCall) -> bool:
    source = edge.source
    if source.role != "user" or source.part.type is not _TEXT or source.content == previous.agent.input:
        return False
    last = previous.history.last(2)
    is_last = len(last) == 2 and source.part in last[1].parts and all(part.type is _TEXT for part in last[1].parts)
    return is_last and last[0].role in ("tool", "user")


@once
def _parts_before(opening: ModelCall) -> set[Part]:
    """Return the parts of the earlier turns: the history without the user's messages at its end."""
    messages = list(opening.history)
    while messages and is_question(messages[-1]):
        messages.pop()
    return {part for message in messages for part in message.parts}


def _tasks_in(request: ModelCall, hop: Hop | None) -> list[Content]:
    """Return the request's new texts that a user wrote, as far as their place and form tell."""
    previous = request.previous
    added = request.added if previous is not None else recent(request.history, 2)
    texts = [part.content for part in parts_of([each for each in added if each.role == "user"], _TEXT)]
    if previous is None or opens_turn(request):
        plain = [text for text in texts if not is_set_off(str(text))] or texts
        return plain[-1:] if any(message.role == "assistant" for message in added) else plain
    # Without native tools, or with results that are not bound to calls, user text may be a tool's output.
    unbound = any(each.shown and not each.shown.has_call_id for each in previous.calls)
    if unbound or (hop and hop.lost) or (request.agent.tool_calls and not request.tools) or not previous.reply:
        return []
    return [text for text in texts if not phrase("not_the_users").match(str(text))]
