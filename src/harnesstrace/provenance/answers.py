"""Traces what an agent returned back to the reply that it came from: the last edge of the graph."""

from typing import Final

from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.diff.compare import align
from harnesstrace.provenance.breaches import Breach, Violation
from harnesstrace.provenance.items import Edge, Item, ItemKind
from harnesstrace.runs.model.evidence import Citable
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.runs.model.steps import Node
from harnesstrace.wire.messages import Part, PartType

_MOST_ALIGNED: Final = 5
"""An answer that equals no reply is aligned with so many of the last ones, since each alignment costs time."""


class Answer(Node, kw_only=True):
    agent: Agent
    last: ModelCall
    text: str
    origin: ModelCall | None
    """The reply that it holds whole."""
    nearest: ModelCall
    """`origin`, or else the reply that it holds the most of."""
    alignment: Alignment
    """Of `nearest` with the answer."""


def trace_answer(agent: Agent, last: ModelCall, text: str) -> Answer:
    replies = [each for each in reversed(agent.requests) if each.text and not each.calls]
    same = [each for each in replies if each.text == text][:1]
    found = [(each, align(each.text, text)) for each in same or replies[:_MOST_ALIGNED] or [last]]
    nearest, alignment = max(found, key=lambda pair: (pair[1].whole, not pair[1].whole and pair[1].kept))
    origin = nearest if alignment.whole and nearest.text else None
    return Answer(agent=agent, last=last, text=text, origin=origin, nearest=nearest, alignment=alignment)


def violation_of(breach: Breach, answer: Answer, reply: ModelCall, source: Citable | None = None) -> Violation:
    """Describe a violation between a reply and the answer. `source` is cited in the place of the reply."""
    said = Item(ItemKind.REPLY, "assistant", Part(PartType.TEXT, reply.text))
    returned = Item(ItemKind.ANSWER, "assistant", Part(PartType.TEXT, answer.text))
    alignment = answer.alignment if reply is answer.nearest else align(reply.text, answer.text)
    return Violation(
        breach=breach,
        agent=answer.agent,
        sides=(source or reply, answer.agent),
        about=(*answer.agent.inner, answer.last),
        origin=reply,
        edges=[Edge(said, returned, alignment, is_reply=True)],
    )
