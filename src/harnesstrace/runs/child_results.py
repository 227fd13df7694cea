"""Finds each request in which a parent was shown a child's result."""

from collections import Counter
from typing import Final

from harnesstrace.runs.arguments import leaves
from harnesstrace.runs.calls import ModelCall, Presentation
from harnesstrace.runs.texts import words
from harnesstrace.runs.whole_run import Agent
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Part, PartType

_PROBE_WORDS: Final = 60
"""A result is known by its opening, so that a cut one is still found."""


def find_presentations(parent: Agent) -> None:
    children = [child for child in parent.agents if child.is_child and child.answer]
    if not children:
        return
    index = _Index(parent.requests)
    for child in children:
        child.presentations = [found for found in index.find(child) if found.request.start >= child.end]


def probe_of(child: Agent) -> tuple[list[str], bool]:
    """The words that a child's result is known by, and whether they keep their order."""
    answer = child.answer
    if answer is None or not isinstance(answer.content, str):
        return [], True
    data = None if answer.type is ValueType.TEXT else loads_or(answer.content)
    text = (
        answer.content if data is None else " ".join(str(leaf) for leaf in leaves(data) if not isinstance(leaf, bool))
    )
    found = words(text[: 20 * _PROBE_WORDS])
    return found[: min(_PROBE_WORDS, len(found) - (len(text) > 20 * _PROBE_WORDS))], data is None


class _Index:
    """By word, so that many children and many requests do not multiply."""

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
        probe, ordered = probe_of(child)
        probe = probe or [getattr(child.answer and child.answer.content, "digest", "")]
        found = []
        for at in min((self._by_key.get(word, []) for word in probe), key=len):
            request, part, text = self._parts[at]
            if ordered:
                times = text.count(f" {'  '.join(probe)} ")
            else:
                times = min(text.count(f" {word} ") // count for word, count in Counter(probe).items())
            # A long result may repeat its own opening.
            found += [Presentation(request, part)] * (min(times, 1) if len(probe) == _PROBE_WORDS else min(times, 3))
        return found
