"""Which recorded request a new one stands in the place of. A mended harness sends other bytes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from rapidfuzz import fuzz

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.replay.tool_results import with_made_up_secrets
from harnesstrace.redaction import PLACEHOLDER, Redactor
from harnesstrace.runs.conversations.reply_keys import is_question
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import Message, PartType, parts_of

_RECENT: Final = 60
"""Messages at a request's end, besides a reply's calls, in which its place shows."""
_CLIP: Final = 1000
_SAME_QUESTION: Final = 80
_SMALLER: Final = 0.9
_redact: Final = Redactor()


class Outline(NamedTuple):
    """As much of a request as tells its place."""

    messages: list[Message]
    tools: frozenset[str] | None

    def text_of(self, role: str) -> str:
        return _clipped(each for each in self.messages if each.role == role)

    def question(self) -> str:
        return _clipped([each for each in self.messages if is_question(each)][-1:])

    def has_results(self) -> bool:
        newest = itertools.takewhile(lambda each: each.role != "assistant", reversed(self.messages))
        return any(parts_of(newest, PartType.TOOL_RESULT))

    def holds(self, earlier: ModelCall) -> bool:
        """Say whether it has that request's reply."""
        ids = {call.asked.id for call in earlier.calls if call.asked and call.asked.id}
        if any(part.id in ids for part in parts_of(self.messages, PartType.TOOL_CALL, PartType.TOOL_RESULT)):
            return True
        replies = [each for each in self.messages if each.role == "assistant"]
        marks = {*ids, with_made_up_secrets(str(earlier.text)).strip()[:200]} - {""}
        if any(mark in str(part.content) for part in parts_of(replies, PartType.TEXT) for mark in marks):
            return True
        # Some harnesses give calls ids of their own, and some APIs have none.
        names = {call.name for call in earlier.calls}
        return any(part.name in names for part in parts_of(replies[-len(earlier.calls) :], PartType.TOOL_CALL))


def _clipped(messages: Iterable[Message]) -> str:
    text = " ".join(str(part.content) for each in messages for part in each.parts)
    return text if len(text) <= 2 * _CLIP else text[:_CLIP] + text[-_CLIP:]


def _ends(size: int, calls: int) -> list[tuple[int, int]]:
    return [(0, min(3, size)), (max(3, size - _RECENT - 2 * calls), size)]


def outline_of(request: Request, calls: int) -> Outline:
    parsed = request.parsed
    messages = [parsed.message(at) for start, stop in _ends(len(parsed.items), calls) for at in range(start, stop)]
    return Outline(messages, frozenset(request.tools))


def _recorded_outline(request: ModelCall) -> Outline:
    ends = _ends(len(request.history), len(request.previous.calls) if request.previous else 0)
    messages = [each for start, stop in ends if start < stop for each in request.history.between(start, stop)]
    return Outline(messages, None if request.tools is None else frozenset(request.tools))


def _without_secrets(text: str) -> str:
    """Take out what the recording has redacted, from both sides."""
    return PLACEHOLDER.sub("", _redact(text, b"replay"))


class Fit(NamedTuple):
    is_its_place: bool
    likeness: float


def fit_of(new: Outline, recorded: ModelCall, *, on_the_server: bool) -> Fit:
    """Compare a new request with a recorded one. With `on_the_server`, the new one names an earlier response by id."""
    old, previous = _recorded_outline(recorded), recorded.previous
    questions = _without_secrets(old.question()), _without_secrets(new.question())
    offers_alike = old.tools is None or bool(old.tools) == bool(new.tools)
    asks_alike = (
        not questions[0] or max(fuzz.token_set_ratio(*questions), fuzz.partial_ratio(*questions)) >= _SAME_QUESTION
    )
    follows = previous is not None and (on_the_server or new.holds(previous))
    if previous is not None and not previous.refused and old.holds(previous):
        # After calls, other words in the user's role are the harness's: a note, or results as text.
        brings_results = bool(previous.calls) and (new.has_results() or not old.has_results())
        is_its_place = follows and (asks_alike or (offers_alike and brings_results))
    else:
        is_its_place = offers_alike and asks_alike
    texts = (
        questions,
        (old.text_of("system"), new.text_of("system")),
        (_clipped(old.messages[-1:]), _clipped(new.messages[-1:])),
    )
    return Fit(is_its_place, follows + (old.tools == new.tools) + sum(fuzz.ratio(*pair) for pair in texts) / 100)


def earns_the_refusal(request: Request, recorded: ModelCall, is_overflow: bool) -> bool:
    """Say whether the request still has the size or the form for which the recorded one was refused."""
    if is_overflow:
        return len(request.raw) >= _SMALLER * (recorded.request_bytes or 0)
    if recorded.http_status not in (400, 413, 422) or recorded.partial or request.parsed.previous_response_id:
        return True
    return _form(request.parsed.messages()) == _form(list(recorded.history))


def _form(messages: Sequence[Message]) -> list[tuple[str, list[tuple[PartType, bool]]]]:
    return [(each.role, [(part.type, bool(str(part.content).strip())) for part in each.parts]) for each in messages]
