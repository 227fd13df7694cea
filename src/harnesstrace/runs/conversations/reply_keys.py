"""Keys by which a reply is known again in a later request, in this run or in another."""

from collections.abc import Hashable, Iterable, Iterator, Reversible
from itertools import islice
from typing import Final

from msgspec import Struct

from harnesstrace.redaction import PLACEHOLDER
from harnesstrace.runs.model.arguments import leaves, parse_arguments
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.history import History
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import Content, Message, Part, PartType

DISTINCT: Final = 40
"""A shorter reply, such as "Done.", is only known together with its question."""
_TAIL: Final = 120
"""A text is known by its end, since harnesses strip a reply's thinking and put context before a question."""
_RECENT_QUESTIONS: Final = 4
_TEXT, _CALL = PartType.TEXT, PartType.TOOL_CALL


class HeldReply(Struct):
    """A text or a call of the model's."""

    part: Part
    keys: list[Hashable]
    """The most telling first."""


def tail_of(content: Content) -> str:
    if not isinstance(content, str):
        return content.digest
    end = content[-4 * _TAIL :]
    return (PLACEHOLDER.sub(r"\1", end) if "[redacted:" in end else end).strip()[-_TAIL:]


def is_question(message: Message) -> bool:
    """Tell whether a message has text in the user's role, and is not just a result."""
    return message.role == "user" and _TEXT in [part.type for part in message.parts]


def recent(history: History, questions: int = _RECENT_QUESTIONS) -> list[Message]:
    """Return an end of the history that holds at least so many questions."""
    size, length = len(history), 16
    while True:
        messages = history.between(max(0, size - length), size)
        if length >= size or len(list(islice(filter(is_question, reversed(messages)), questions))) == questions:
            return messages
        length *= 4


def call_key(part: Part) -> Hashable:
    """Key a call by its name, id and values, since some providers repeat ids and some give none."""
    value = parse_arguments(part.content).value
    return part.name, part.id, *sorted(tail_of(str(leaf)) for leaf in leaves(value))


def replies_in(messages: Iterable[Message]) -> Iterator[HeldReply]:
    before = question = latest = ""
    for message in messages:
        for part in message.parts:
            if message.role == "user" and part.type is _TEXT:
                before, question = latest, tail_of(part.content)
            elif message.role == "assistant" and part.type is _CALL:
                yield HeldReply(part, [call_key(part)])
            elif message.role == "assistant" and part.type is _TEXT and (text := tail_of(part.content)):
                latest = text
                yield HeldReply(part, _text_keys(before, question, text))


def _text_keys(before: str, question: str, text: str) -> list[Hashable]:
    """Key a reply's text together with its question and the reply before that, and with less and less of those."""
    keys: list[Hashable] = [(before, question, text), (question, text)]
    return [*keys, text] if len(text) >= DISTINCT else keys


@once
def keys_given(request: ModelCall) -> list[Hashable]:
    """Return the keys of the request's own reply."""
    if calls := [call_key(part) for part in request.reply if part.type is _CALL]:
        return calls
    if not (text := tail_of(request.text)):
        return []
    question = None
    for message in reversed(recent(request.history, 2)):
        if question is None:
            question = next(_texts_from_the_end([message], "user"), None)
        elif message.role == "assistant" and _CALL not in [part.type for part in message.parts]:
            for before in filter(None, _texts_from_the_end([message], "assistant")):
                return _text_keys(before, question, text)
    return _text_keys("", question or "", text)


def last_questions(request: ModelCall, count: int) -> list[str]:
    """Return the ends of the request's last questions, newest first."""
    return list(islice(_texts_from_the_end(request.history, "user"), count))


def _texts_from_the_end(messages: Reversible[Message], role: str) -> Iterator[str]:
    for message in reversed(messages):
        for part in reversed(message.parts) if message.role == role else ():
            if part.type is _TEXT:
                yield tail_of(part.content)


class Authors:
    """The requests that gave each reply. It does its work only when it is asked."""

    def __init__(self, requests: Iterable[ModelCall] = ()) -> None:
        self._waiting = list(requests)
        self._by_key: dict[Hashable, list[ModelCall]] = {}

    def add(self, request: ModelCall) -> None:
        self._waiting.append(request)

    def of(self, reply: HeldReply) -> list[ModelCall]:
        """Return the requests that gave a reply, by its most specific key, in the order in which they were added."""
        return next(self.by_each_key(reply), [])

    def by_each_key(self, reply: HeldReply) -> Iterator[list[ModelCall]]:
        for request in self._waiting:
            for key in keys_given(request):
                self._by_key.setdefault(key, []).append(request)
        self._waiting = []
        return (self._by_key[key] for key in reply.keys if key in self._by_key)
