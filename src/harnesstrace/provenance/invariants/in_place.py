"""In place: an item keeps the role, the id and the order of its origin."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from harnesstrace.align.turns import opens_turn
from harnesstrace.provenance.breaches import Breach, Violation, at_hop
from harnesstrace.provenance.items import Hop, Item, ItemKind
from harnesstrace.provenance.matching import items_in
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import Message, PartType


def at_a_hop(hop: Hop) -> Iterator[Violation]:
    is_later = hop.call.resumed or opens_turn(hop.call)
    same = [(edge, edge.target) for edge in hop.edges if edge.target and edge.target.content == edge.source.content]
    texts = [(edge, to) for edge, to in same if to.part.type is PartType.TEXT and edge.source.role != "system"]
    if recast := [edge for edge, target in texts if target.role != edge.source.role]:
        yield at_hop(Breach.ROLE_CHANGED_ON_RESUME if is_later else Breach.ROLE_CHANGED, hop, recast)
    results = [(edge, target) for edge, target in same if edge.source.kind is ItemKind.RESULT]
    ids = {edge.source.part.id for edge in hop.edges}
    if moved := [edge for edge, to in results if to.part.id != edge.source.part.id and to.part.id in ids]:
        yield at_hop(Breach.RESULT_MOVED, hop, moved)
    if not hop.call.appended:
        yield from _order(hop, is_later)


def _order(hop: Hop, is_later: bool) -> Iterator[Violation]:
    request, previous = hop.call, hop.previous
    old, new = _compared_stretches(previous, request)
    if old[-1:] == new[-1:]:  # A reminder that always stands last has moved on purpose.
        old = old[:-1]
    before = _said_once([*old, Message("assistant", previous.reply)], hop)
    places = {item: at for at, item in enumerate(_said_once(new, hop))}
    kept = [item for item in before if item in places]
    steps = [item for item in kept if item.role == "assistant"]

    def is_ordered(items: list[Item]) -> bool:
        return all(places[one] < places[other] for one, other in pairwise(items))

    if is_later:
        breach = None if is_ordered(kept) else Breach.TURNS_REORDERED
    elif not is_ordered([item for item in kept if item.kind is ItemKind.TASK]):
        breach = Breach.TASKS_REORDERED
    elif not is_ordered([item for item in steps if item.part not in previous.reply]):
        breach = Breach.STEPS_REORDERED
    else:
        breach = None if is_ordered(steps) else Breach.REPLY_MISPLACED
    if breach is not None:
        yield at_hop(breach, hop, [], previous.cite_request(old[-12:]), request.cite_request(new[-12:]))


def _compared_stretches(previous: ModelCall, request: ModelCall) -> tuple[list[Message], list[Message]]:
    """Return both histories, or just their ends where the recording shows that the rest kept its order."""
    delta = request.delta
    if delta and delta.base is previous and all(one[0] < other[0] for one, other in pairwise(delta.kept)):
        size = len(previous.added) + len(request.added)
        old, new = (each.between(max(0, len(each) - size), len(each)) for each in (previous.history, request.history))
        if sum(each in new for each in request.added if each.role == "assistant") == sum(
            each.role == "assistant" for each in request.added
        ):
            return old, new
    return list(previous.history), list(request.history)


def _said_once(messages: Iterable[Message], hop: Hop) -> list[Item]:
    """Return the items whose place is certain and matters: the first of each message, unless it has a twin."""
    firsts = (item for each in messages if each.role != "system" for item in items_in([each], hop.tasks)[:1])
    counts = Counter(item for item in firsts if item.kind is not ItemKind.RESULT)
    return [item for item, count in counts.items() if count == 1]
