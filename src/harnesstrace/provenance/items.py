"""The parts of a provenance graph: items, the edges between their appearances, and the hops that hold them."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from harnesstrace.align.diff.alignment import EQUAL, Alignment, Fate
from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.runs.model.evidence import Citation
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.runs.model.steps import Node
from harnesstrace.wire.messages import Content, Message, Part


class ItemKind(Enum):
    PROMPT = auto()
    TASK = auto()
    """The user's message that opened the turn, or a later correction of it."""
    NOTE = auto()
    """Any other text in the user's role: an old question, fetched context, or the harness's own words."""
    REPLY = auto()
    CALL = auto()
    RESULT = auto()
    ANSWER = auto()


class Item(NamedTuple):
    """One piece of content, as it stands in one place."""

    kind: ItemKind
    role: str
    part: Part

    @property
    def content(self) -> Content:
        return self.part.content

    @property
    def text(self) -> str:
        """Empty if the recording does not hold it."""
        return self.part.content if isinstance(self.part.content, str) else ""

    @property
    def message(self) -> Message:
        return Message(self.role, (self.part,))


class Edge(Struct, eq=False):
    """What became of an item in the next place where it was owed."""

    source: Item
    target: Item | None = None
    """None if nothing stands for it."""
    alignment: Alignment = EQUAL
    is_reply: bool = False
    """The source is the reply that the model has just given, and was in no request yet."""
    is_reminder: bool = False
    """The source stood last in its request, after a result or after the user's message."""
    is_current: bool = False
    """The source belongs to the turn that is still going on."""

    @property
    def whole(self) -> bool:
        return self.target is not None and self.alignment.whole

    @property
    def is_altered(self) -> bool:
        """The item is still there but says something else.

        A call or a result that was only cut counts as lost, and so does the current task.
        """
        if self.target is None or self.whole or (self.source.kind is ItemKind.TASK and self.is_current):
            return False
        return self.alignment.fate is Fate.CHANGED or self.source.kind not in (ItemKind.CALL, ItemKind.RESULT)


class Hop(Node, kw_only=True):
    """A request, and how it differs from what it owed: all of the previous request, and then that one's reply."""

    call: ModelCall
    edges: list[Edge] = []
    """One for each item that is not in the request just as it was."""
    unsourced: list[Item] = []
    """The new items that stand for nothing that was owed, such as a user's next message."""
    copies: dict[Item, int] = {}
    """How often the request holds each of those."""
    tasks: tuple[Content, ...] = ()
    """The texts of the previous request's task and corrections, in order."""
    lost: list[Edge] = []
    """The edges of the previous request's items that did not arrive whole, without prompts and reminders."""
    notes: list[Content] = []
    """The harness's new text where the lost items were: a marker or a summary."""
    mark: Disclosure = Disclosure.NO
    """Whether the request tells the model that something was removed."""

    @property
    def previous(self) -> ModelCall:
        assert self.call.previous is not None, "a conversation's first request owes nothing"
        return self.call.previous

    @property
    def has_the_same_store(self) -> bool:
        memory = self.call.agent.memory
        return memory is not None and memory.is_same(self.previous.agent.memory)

    @property
    def is_store_watched(self) -> bool:
        """Both requests came from one store, in which an edit would have been recorded."""
        memory = self.call.agent.memory
        return memory is not None and memory.watched and self.has_the_same_store

    @property
    def unseen(self) -> bool:
        """The dump lacks a text that would tell a change from a loss."""
        differing = (edge.source for edge in self.edges if not edge.whole and edge.source.kind is not ItemKind.PROMPT)
        return any(not isinstance(item.content, str) for item in differing)

    @property
    def lost_messages(self) -> list[Message]:
        return [edge.source.message for edge in self.lost]

    def sides(self, edges: list[Edge]) -> tuple[Citation, Citation]:
        """Cite where these items came from, and what the request has in their place."""
        request, previous = self.call, self.previous
        before = previous.cite_request([edge.source.message for edge in edges[:20]])
        now = [edge.target.message for edge in edges[:20] if edge.target]
        if len(now) < len(edges[:20]):
            size = len(request.history)
            now = request.history.between(0, 6) + request.history.between(max(6, size - 6), size)
        return previous.cite() if all(edge.is_reply for edge in edges) else before, request.cite_request(now)
