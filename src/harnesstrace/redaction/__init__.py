"""Replaces secrets by placeholders that name their kind and are stable under one key."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import Any, Final, TypeAlias

from harnesstrace.redaction import personal
from harnesstrace.redaction.assigned import by_name
from harnesstrace.redaction.key_formats import by_format, by_place, vendor_formats
from harnesstrace.redaction.layout.search import by_layout
from harnesstrace.redaction.names import SHORTEST, is_secret
from harnesstrace.redaction.pseudonyms import PSEUDONYM
from harnesstrace.redaction.searching import SearchedText
from harnesstrace.redaction.values import ASSIGNED, Place, is_wordy
from harnesstrace.wire.jsontext import dumps, loads_or

__all__ = ["ASSIGNED", "OWN_KEY", "PLACEHOLDER", "PLAIN_WORD", "SECRET_PLACEHOLDER", "Redactor", "is_secret"]

PLACEHOLDER: Final = re.compile(r"\[redacted:([\w-]+):[0-9a-f]{8}\]")
SECRET_PLACEHOLDER: Final = re.compile(r"\[redacted:(?!(?:email|phone|card):)([\w-]+):[0-9a-f]{8}\]")
"""Leaves out personal data, which a harness may rightly show to its model."""
PLAIN_WORD: Final = "env-word"
"""The kind of a variable's value that could as well be an ordinary word."""
OWN_KEY: Final = "recorder-key"
"""The kind of a run's own key, which a child process is given and might print."""

_Learnt: TypeAlias = dict[str, str]
_KNOWN_BY_CONTEXT: Final = (ASSIGNED, "url-password", "url-token", "bearer-token")
_MOST_LEARNT: Final = 100
_PLAIN_ROOM: Final = 1 << 20
_LAYOUT: Final = re.compile(r"\\+[nr]?|[\s,\"']")


class Redactor:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        """`patterns` are regular expressions, and the names of ready-made sets such as `+email`."""
        self._own = [personal.SETS.get(pattern) or _finder(pattern) for pattern in patterns]
        self._environment: dict[object, object] = {}
        self._values: dict[str, str] = {}
        self._plain: set[str] = set()
        """Texts in which no pattern lately matched. Each view repeats the last, and each run its prompt and tools."""
        self._room = _PLAIN_ROOM
        vendor_formats()  # Read now, and not later in an event loop.

    def __call__(self, text: str, key: bytes, found: set[str] | None = None, learnt: _Learnt | None = None) -> str:
        """Return the text with each secret replaced. JSON stays JSON.

        `found` gains the placeholders. `learnt` gains the secrets that only their context gave away, and their
        kinds, so that they are known where they next stand alone.
        """
        self.read_environment()
        return self.redact(text, key, found, {} if learnt is None else learnt)

    def redact(self, text: str, key: bytes, found: set[str] | None, learnt: _Learnt) -> str:
        """Do as a call does, with the environment as it was last read."""
        if len(text) < SHORTEST and not self._own:
            return text
        places = list(_occurrences(self._values, text)) if self._values else []
        if text not in self._plain:
            places += self._by_patterns(text)
        if not (places or learnt) or not (places := _with_learnt(text, places, learnt)):
            return text
        pieces, done = [], 0
        for start, end, kind, quote, identity in places:
            placeholder = _placeholder(identity or text[start:end], kind, key)
            pieces += [text[done:start], quote, placeholder, quote]
            done = end
            if found is not None:
                found.add(placeholder)
        result = "".join([*pieces, text[done:]])
        if text.lstrip()[:1] in ("{", "[") and loads_or(result) is None and (data := loads_or(text)) is not None:
            known = {text[place.start : place.end]: place.kind for place in places}
            return dumps(self._in_data(data, key, found, learnt | known))
        return result

    def _in_data(self, data: Any, key: bytes, found: set[str] | None, known: dict[str, str]) -> Any:
        """Redact data value by value. This keeps JSON valid where a secret was a bare number, or took in a quote."""
        if isinstance(data, list):
            return [self._in_data(item, key, found, known) for item in data]
        if isinstance(data, dict):
            return {self(name, key, found, known): self._in_data(data[name], key, found, known) for name in data}
        text = data if isinstance(data, str) else dumps(data)
        if text in known and len(text) < SHORTEST:
            return _placeholder(text, known[text], key)
        redacted = self(text, key, found, known)
        return data if redacted == text else redacted

    def _by_patterns(self, text: str) -> list[Place]:
        searched = SearchedText(text)
        places = list(by_format(searched))
        for find in self._own:
            places += find(text)
        places += [*by_place(searched), *by_name(searched)]
        places += _apart_from(places, by_layout(searched))
        if not places and len(text) <= _PLAIN_ROOM // 4:
            self._room -= len(text) + 100
            if self._room < 0:
                self._plain, self._room = set(), _PLAIN_ROOM
            self._plain.add(text)
        return places

    def read_environment(self) -> None:
        """Add the environment's secrets to those known. It may change, as by a late `load_dotenv()`."""
        current = os.environ._data  # type: ignore[attr-defined]  # Comparing this is 50 times cheaper.
        if current == self._environment:
            return
        environment, values = dict(current), dict(self._values)
        for name, value in os.environ.copy().items():
            if is_secret(name, value := value.strip()):
                kind = PLAIN_WORD if re.fullmatch(r"[a-z_ -]+|[A-Z_]+", value) else "env"
                escaped = value.encode("unicode_escape").decode().replace('"', '\\"')
                values |= {value: kind, escaped: kind}
        self._values, self._environment = values, environment


def _with_learnt(text: str, places: list[Place], learnt: _Learnt) -> list[Place]:
    """Learn the secrets at these places, add the places of all that are learnt, and leave placeholders alone."""
    for start, end, kind, *_ in _merged(places):
        value = text[start:end]
        is_distinct = len(value) >= SHORTEST and not (value.isalpha() and value.islower()) and not is_wordy(value)
        if kind in _KNOWN_BY_CONTEXT and is_distinct and len(learnt) < _MOST_LEARNT:
            learnt.setdefault(value, kind)
    places = [place._replace(kind=learnt.get(text[place.start : place.end], place.kind)) for place in places]
    places += _occurrences(learnt.copy(), text)
    if places and ("[redacted:" in text or "pseudonym-" in text):
        replaced = (*PLACEHOLDER.finditer(text), *PSEUDONYM.finditer(text))
        inside = {at for match in replaced for at in range(*match.span())}
        places = [place for place in places if place.start not in inside]
    return _merged(places)


def _finder(pattern: str) -> Callable[[str], Iterator[Place]]:
    search = re.compile(pattern).finditer
    return lambda text: (Place(*match.span(), "custom") for match in search(text) if match.group())


def _apart_from(exact: list[Place], others: list[Place]) -> list[Place]:
    """Drop those of the others that begin inside an exact place, whose rule knows better where the secret ends."""
    if not exact or not others:
        return others
    spans = _merged(exact)
    starts = [span.start for span in spans]
    return [each for each in others if not (at := bisect_right(starts, each.start)) or spans[at - 1].end <= each.start]


def _placeholder(secret: str, kind: str, key: bytes) -> str:
    bare = _LAYOUT.sub("", secret).encode(errors="replace")  # It must get the same name inside a JSON string.
    return f"[redacted:{kind}:{blake2b(bare, key=key, digest_size=4).hexdigest()}]"


def _occurrences(values: dict[str, str], text: str) -> Iterator[Place]:
    for value, kind in values.items():
        at = text.find(value)
        while at >= 0:
            yield Place(at, at + len(value), kind)
            at = text.find(value, at + len(value))


def _merged(places: list[Place]) -> list[Place]:
    """Merge overlapping places into one, which keeps the kind that was found first."""
    merged: list[Place] = []
    for place in sorted(places, key=lambda place: place.start):
        if merged and place.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(place.end, merged[-1].end))
        else:
            merged.append(place)
    return merged
