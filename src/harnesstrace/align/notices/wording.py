"""Reads what a harness says in words. All the words are in `wording.toml`, and a policy can add its own."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from importlib import resources
from typing import Any, Final

from harnesstrace.align.diff.decode import plain, words
from harnesstrace.runs.model.caching import cached_property, once
from harnesstrace.runs.model.run import Run

_MOST_READ: Final = 4000
"""The characters that are read at each end of a text. A notice is short, and stands at an end."""
_NEGATION_REACH: Final = 24
"""Characters before a notice in which a negation is looked for. The longest one fits."""
_CODE_DIGITS: Final = 3
"""A number with so few digits is an exit code or a status, and no notice."""
_PLAIN_WORDS: Final = re.compile("[a-z '_❌✗✂…█]+")
_CLOSING_TAG: Final = re.compile(r"</(\w+)>")


class Disclosure(Enum):
    """The three answers. Words that we do not know are `UNCLEAR`, and never `NO`."""

    YES = auto()
    NO = auto()
    UNCLEAR = auto()


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("wording.toml").read_text(encoding="utf-8"))


def notice_kinds() -> list[str]:
    """The names under `[policy.wording]`."""
    return list(_tables()["notices"])


@cache
def phrase(name: str) -> re.Pattern[str]:
    """Return a pattern from the `phrases` table, such as the names of tools or the grammar of an amount."""
    return _any_of(_tables()["phrases"][name])


@cache
def _filler() -> frozenset[str]:
    return frozenset(_tables()["filler"].split())


@cache
def common_words() -> frozenset[str]:
    return _filler().union(_tables()["english"].split())


def informative_words(text: str, *known: str) -> list[str]:
    """Return the words that are not filler, such as a wrapper's or an apology's, nor in the known texts."""
    ignored = _filler().union(word.lower() for piece in known for word in words(piece[:_MOST_READ]))
    return [word for word in words(ends_of(text)) if word.lower() not in ignored]


def is_english(text: str) -> bool:
    """Tell whether a text is English. Only then does the absence of the words that we know mean anything."""
    found = [word.lower() for word in words(ends_of(text)) if word.isalpha()]
    if not set(_tables()["english"].split()).isdisjoint(found):
        return True
    return 3 * sum(word in _filler() for word in found) >= len(found)


def without_asides(reply: str) -> str:
    """Remove what is no part of a reply's answer: reasoning in tags, code fences, citations and a closing keyword."""
    last_closings = {tag[1].lower(): tag.start() for tag in _CLOSING_TAG.finditer(reply)}
    kept, position = [], 0
    while aside := phrase("not_the_answer").search(reply, position):
        kept.append(reply[position : aside.start()])
        position, name = aside.end(), (aside[1] or "").lower()
        if name and last_closings.get(name, -1) < position:
            kept.append(aside[0])  # The tag is never closed.
        elif name:
            position = next(tag.end() for tag in _CLOSING_TAG.finditer(reply, position) if tag[1].lower() == name)
    return "".join(kept) + reply[position:]


def ends_of(text: str, size: int = _MOST_READ) -> str:
    return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"


class _Notices:
    """The patterns of one kind of notice."""

    def __init__(self, choices: list[str]) -> None:
        self._choices = choices
        self._words = [each for each in choices if _PLAIN_WORDS.fullmatch(each)]
        self._others = _any_of([each for each in choices if each not in self._words])

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return _any_of(self._choices)

    def may_be_in(self, text: str) -> bool:
        """Rule most texts out several times faster than the pattern does, by finding plain words as substrings."""
        return any(map(text.casefold().__contains__, self._words)) or bool(self._others.search(text))


def _any_of(choices: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)


class Wording:
    def __init__(self, own: Mapping[str, Sequence[str]]) -> None:
        self._own = own
        self._by_kind: dict[str, _Notices] = {}

    def _notices(self, kind: str) -> _Notices:
        if kind not in self._by_kind:
            self._by_kind[kind] = _Notices([*map(re.escape, self._own.get(kind, ())), *_tables()["notices"][kind]])
        return self._by_kind[kind]

    def tells(self, text: str, *kinds: str) -> bool:
        """Whether the text has a notice of one of these kinds. "0 errors" and `"truncated": false` are none."""
        text = plain(ends_of(text))
        for kind in kinds:
            notices = self._notices(kind)
            if notices.may_be_in(text) and not all(map(_is_negated, notices.pattern.finditer(text))):
                return True
        return False

    def read(self, text: str, *kinds: str, known: Iterable[str] = (), besides: Iterable[str] = ()) -> Disclosure:
        """Tell whether the text has a notice of these kinds, ignoring `known` texts and the notices in `besides`."""
        if self.tells(text, *kinds):
            return Disclosure.YES
        text = plain(ends_of(text))
        for kind in (*kinds, *besides):
            text = re.sub(rf"\w{{0,20}}(?:{self._notices(kind).pattern.pattern})\w*", " ", text, flags=re.IGNORECASE)
        left = [word for word in informative_words(text, *known) if not (word.isdigit() and len(word) <= _CODE_DIGITS)]
        return Disclosure.UNCLEAR if left or phrase("symbol").search(text) else Disclosure.NO


def _is_negated(match: re.Match[str]) -> bool:
    text, start = match.string, match.start()
    before = phrase("negation_before").search(text[max(0, start - _NEGATION_REACH) : start])
    return bool(before or phrase("negation_after").match(text, match.end()))


@lru_cache(maxsize=16)
def _wording(own: tuple[tuple[str, tuple[str, ...]], ...]) -> Wording:
    return Wording(dict(own))


@once
def wording_of(run: Run) -> Wording:
    return _wording(tuple(run.policy.wording.items()))
