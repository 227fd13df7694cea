"""Finds where an agent's result went: into its parent's requests, or to its caller."""

from collections import Counter
from typing import Final

from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import words
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.runs.model.steps import Node
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Part, PartType

_OPENING_WORDS: Final = 60
"""A result is looked for by its opening, so that a cut one is still found."""
_MOST_COUNTED: Final = 3


class Presentation(Node):
    """A child's result, in a request of its parent."""

    request: ModelCall
    part: Part

    def cite(self) -> Citation:
        return Citation(self.request.span_id, View.SHOWN, self.part.content)


@once
def presentations(child: Agent) -> list[Presentation]:
    if child.parent is None or not child.is_child or child.answer is None:
        return []
    return [found for found in _index(child.parent).find(child) if found.request.start >= child.end]


def text_around_reply(agent: Agent, text: str) -> str:
    """Return what a harness added to an agent's last reply, or put in its place."""
    last = agent.last_turn
    if last is None:
        return text
    values = [leaf for call in last.calls if call.asked for leaf in leaves(call.asked.arguments.value)]
    return text_around(text, last.text, *(value for value in values[:20] if isinstance(value, str)))


def opening_words(child: Agent) -> tuple[list[str], bool]:
    """Return the words by which a child's result is searched for, and whether they must keep their order."""
    answer = child.answer
    if answer is None or not isinstance(answer.content, str):
        return [], True
    data = None if answer.type is ValueType.TEXT else loads_or(answer.content)
    text = answer.content
    if data is not None:
        text = " ".join(str(leaf) for leaf in leaves(data) if not isinstance(leaf, bool))
    found = words(text[: 20 * _OPENING_WORDS])
    return found[: min(_OPENING_WORDS, len(found) - (len(text) > 20 * _OPENING_WORDS))], data is None


@once
def _index(parent: Agent) -> "_Index":
    return _Index(parent.requests)


class _Index:
    """A parent's new message parts, indexed by word so that each child's result is found without a scan."""

    def __init__(self, requests: list[ModelCall]) -> None:
        self._parts: list[tuple[ModelCall, Part, str]] = []
        self._by_key: dict[str, list[int]] = {}
        for request in requests:
            # A harness that rewrites a message sends again what the old one held.
            old = [p.content for m in request.dropped[-4:] for p in m.parts if isinstance(p.content, str)]
            for message in request.added:
                for part in message.parts:
                    if message.role != "assistant" and part.type in (PartType.TEXT, PartType.TOOL_RESULT):
                        self._add(request, part, old)

    def _add(self, request: ModelCall, part: Part, old: list[str]) -> None:
        if isinstance(text := part.content, str):
            for earlier in old:
                text = text.removeprefix(earlier)
            keys = words(text)
        else:
            keys = [text.digest]
        for key in set(keys):
            self._by_key.setdefault(key, []).append(len(self._parts))
        self._parts.append((request, part, f"  {'  '.join(keys)}  "))

    def find(self, child: Agent) -> list[Presentation]:
        opening, ordered = opening_words(child)
        opening = opening or [getattr(child.answer and child.answer.content, "digest", "")]
        found = []
        for at in min((self._by_key.get(word, []) for word in opening), key=len):
            request, part, text = self._parts[at]
            if ordered:
                times = text.count(f" {'  '.join(opening)} ")
            else:
                times = min(text.count(f" {word} ") // count for word, count in Counter(opening).items())
            # A long result may repeat its own opening.
            most = 1 if len(opening) == _OPENING_WORDS else _MOST_COUNTED
            found += [Presentation(request, part)] * min(times, most)
        return found
