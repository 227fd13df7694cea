"""Finds the names of secrets in a text, in several languages, and says which values each could stand for."""

import functools
import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.redaction import languages
from harnesstrace.redaction.names import Holds, holds, holds_several
from harnesstrace.redaction.searching import Literals, SearchedText, compiled, matches
from harnesstrace.redaction.values import could_be_password, looks_chosen, looks_generated, looks_strong

_BEFORE_A_LIST: Final = r"""(?=\\{0,7}+["'\]]?+ ?[:=](?! ?\d)|\]|>| +(?:are|for)\b)"""
_ENGLISH: Final = {
    # Each pattern starts with its literal, which makes the search fast, and rules out the commonest harmless uses.
    "pass": r"pass(?:w|phrase|code|ord|e\b(?<=de.passe)|(?<=[\w-]pass)\b|(?=[:=,;|/\"'\\])|(?= +[:=|]))",
    "pw": r"pw(?:(?<![a-z0-9]pw)|(?<=[tdr]pw)|(?=d))d?\b",
    "psk": r"psk(?<![a-z0-9]psk)\b",
    "secret": r"secret(?!ar)",
    "cred": r"cred(?:ential|s\b)",
    "token": rf"token(?:(?![a-z.]{{2}})(?!s)|s{_BEFORE_A_LIST})",
    "key": rf"key(?:(?<=[\w -]key)(?![a-z]|_[a-z]|\.[a-z])|s{_BEFORE_A_LIST})",
    "auth": r"auth(?:orization)?\b",
}
_HINTS: Final = Literals([*_ENGLISH, *filter(str.isascii, languages.WORDS)])
_ONLY_GENERATED: Final = frozenset(
    ("token", "key", "auth", *(word for word, kind in languages.WORDS.items() if kind is Holds.KEY))
)
"""These name values that a machine made, so a text without such a word need not be searched for them."""
_MAY_BE_CHOSEN: Final = ("secret", "secrets", "credentials", "creds")
"""A person may have chosen what these name, and so a strong password counts as well as a key."""
_ABBREVIATIONS: Final = ("pass", "pwd", "pw")
_SHAPES: Final = re.sub(rb"[A-Z]", b"A", re.sub(rb"[a-z]", b"a", re.sub(rb"\d", b"0", bytes(range(256)))))
_SHAPES_OF_A_KEY: Final = (b"0a", b"0A", b"a000", b"A000", b"aAAaA", b"AaAaA")
"""Nearly every random key has one of these sequences of digits and letters, and few names in code have."""
_BEFORE, _AFTER = 250, 1000
"""How far from a name its key, or the first of its keys, is looked for."""
_NAME_BACKWARDS: Final = r"((?:(?![nrt]\\)[\w.-]){0,60}+)(?: ([A-Za-z]{2,15}+))?"
_SAYS_WHICH_TOKEN: Final = frozenset(("page", "pagination", "continuation", "sync", "public", "publishable", "next"))


class Mention(NamedTuple):
    """The name of a secret, where it stands in a text."""

    start: int
    end: int
    name: str
    """In lower case."""
    holds: Holds
    is_ambiguous: bool = False
    """The name has other meanings, so the value must speak for itself."""

    def accepts(self, value: str, *, is_certain: bool = False) -> bool:
        """Say whether the value could be this secret. `is_certain`: the layout leaves no doubt that it is the value."""
        if self.holds is not Holds.PASSWORD:
            return looks_generated(value) or (self.name.endswith(_MAY_BE_CHOSEN) and looks_strong(value))
        if is_certain and not self.is_ambiguous:
            return could_be_password(value) and not (value.replace("_", "").isalpha() and holds(value))
        return looks_chosen(value)


def hints_in(searched: SearchedText) -> list[str]:
    """Return the words in this text that may name a secret."""
    hints = _HINTS.found_in(searched.lower) + languages.words_beyond_ascii(searched)
    if hints and not _may_hold_a_key(searched.long_words):
        return [hint for hint in hints if hint not in _ONLY_GENERATED]
    return hints


def mentions(searched: SearchedText, hints: list[str]) -> Iterator[Mention]:
    """Yield each name that holds one of the hints and has a possible value near it."""
    for hint in hints:
        for match in matches(hint, _pattern(hint), searched.lower) if hint in _ENGLISH else ():
            mention = _english(searched.text, match)
            if mention and (mention.holds is Holds.PASSWORD or _has_a_value_near(searched, mention)):
                yield mention
    if foreign := [hint for hint in hints if hint not in _ENGLISH]:
        for start, end, word in languages.occurrences(foreign, searched.text):
            yield Mention(start, end, word, languages.WORDS[word], word in languages.AMBIGUOUS)


@functools.cache
def _pattern(hint: str) -> re.Pattern[str]:
    return re.compile(_ENGLISH[hint] + r"(?:[\w-]{0,39}[^\W_])?(?![./]\w|\(\w|\(\))", re.ASCII)


def _may_hold_a_key(words: str) -> bool:
    return any(map(words.encode().translate(_SHAPES).__contains__, _SHAPES_OF_A_KEY))


def _has_a_value_near(searched: SearchedText, mention: Mention) -> bool:
    if mention.name.endswith(_MAY_BE_CHOSEN):
        return True
    words = searched.words_between(max(0, mention.start - _BEFORE), min(len(searched.text), mention.end + _AFTER))
    return _may_hold_a_key(" ".join(words))


def _english(text: str, match: re.Match[str]) -> Mention | None:
    at, end = match.span()
    before = compiled(_NAME_BACKWARDS).match(text[max(0, at - 80) : at][::-1])
    assert before, "the pattern matches an empty text"
    start = at - len(before[1])
    name = text[start:end].lstrip("_")
    if name.lower() in _ABBREVIATIONS:  # A test passes too, and `pwd` is a folder.
        has_user = compiled(r"(?i)user|login|mail|uid|account").search(text, max(0, start - 60), start)
        return Mention(start, end, name.lower(), Holds.PASSWORD, is_ambiguous=True) if has_user else None
    kind = _kind_of(name, (before[2] or "")[::-1].lower())
    return Mention(start, end, name.lower(), kind) if kind else None


@functools.lru_cache(maxsize=1024)
def _kind_of(name: str, word_before: str) -> Holds | None:
    """In prose, the word before a name is a part of it: an API key is a secret, and a primary key is none."""
    last = name.lower()
    if looks_generated(name):
        return None  # A piece of base64.
    if last.endswith(("passe", "passord", "passwort")):
        return Holds.PASSWORD
    if last in ("key", "keys"):
        return holds(f"{word_before} key") if word_before else None
    if last.endswith((".key", ".keys")) and holds(name) is Holds.PERHAPS:
        return None
    if word_before in _SAYS_WHICH_TOKEN:
        return None
    return Holds.KEY if last.endswith("authorization") else holds(name) or holds_several(name)
