"""Finds the names of secrets in a text, in several languages, and says which values each could stand for."""

import functools
import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from stringzilla import find, translate

from harnesstrace.redaction.layout import languages
from harnesstrace.redaction.names import Holds, holds, holds_several
from harnesstrace.redaction.searching import Literals, SearchedText, compiled, matches
from harnesstrace.redaction.values import (
    could_be_password,
    is_mostly_words,
    looks_chosen,
    looks_generated,
    looks_strong,
)

_BEFORE_A_LIST: Final = r"""(?=\\{0,7}+["'\]]?+ ?[:=] ?+(?![\w.-]{1,15}+(?![\w+/-]))|\]|>| +(?:are|for)\b)"""
_REST_OF_A_NAME: Final = r"(?>(?:[\w-]{0,39}[^\W_])?)(?![./]\w|\([\w)]|\[|\) ?[:\n]|=[a-z_.]{1,40}+[,)\n])"
"""What follows it here makes it a name in code that is given no literal."""
_STRONG_AHEAD: Final = r"(?s).{0,200}?(?:[A-Z][^\s\d(\"']{0,40}+\d|\d[^\sA-Z(\"']{0,40}+[A-Z])"
_ENGLISH: Final = {
    # Each pattern starts with its literal, which makes the search fast, and rules out the commonest harmless uses.
    "pass": (
        r"pass(?!ed)(?:w|phrase|code|ord|e\b(?<=de.passe)"
        r"""|(?<=[\w\t,;|-]pass)\b|(?=[\t:=,;|/"'\\])|(?= {1,40}+[:=|]))"""
    ),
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
_ABOUT_A_LOGIN: Final = r"(?i)user|login|mail|uid|account|pass\w{0,3} $"
_MAY_BE_CHOSEN: Final = ("secret", "secrets", "credentials", "creds")
_ABBREVIATIONS: Final = ("pass", "pwd", "pw")
_SHAPES: Final = re.sub(rb"[A-Z]", b"A", re.sub(rb"[a-z]", b"a", re.sub(rb"\d", b"0", bytes(range(256)))))
_SHAPES_OF_A_KEY: Final = (b"0a", b"0A", b"a000", b"A000", b"aAAaA", b"AaAaA")
"""Nearly every random key has one of these sequences of digits and letters, and few names in code have."""
_SAMPLE: Final = 24
"""So many characters on each side of such a sequence tell a key from a name."""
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
    """The name has other meanings, so the value must look like a secret by itself."""

    @property
    def may_be_chosen(self) -> bool:
        """A person may have chosen the value, so it need not look generated."""
        return self.holds is Holds.PASSWORD or self.name.endswith(_MAY_BE_CHOSEN)

    def accepts(self, value: str, *, is_certain: bool = False) -> bool:
        """Say whether the value could be this secret. `is_certain`: the layout leaves no doubt that it is the value."""
        if self.holds is not Holds.PASSWORD:
            return looks_generated(value) or (self.may_be_chosen and looks_strong(value))
        if is_certain and not self.is_ambiguous:
            return could_be_password(value) and not (value.replace("_", "").isalpha() and holds(value))
        return looks_chosen(value)


def hints_in(searched: SearchedText) -> list[str]:
    """Return the words in this text that may name a secret which the text holds. It is cheap, and errs toward yes."""
    hints = _HINTS.found_in(searched.lower) + languages.words_beyond_ascii(searched)
    if not _ONLY_GENERATED.isdisjoint(hints) and not _holds_a_key(searched.long_words):
        hints = [hint for hint in hints if hint not in _ONLY_GENERATED]
    return [hint for hint in hints if hint not in _ENGLISH or _names_a_value(searched, hint)]


def mentions(text: str, hints: list[str]) -> list[Mention]:
    """Return each name in a plain text that holds one of the hints."""
    lower = text.encode("ascii", "replace").lower().decode()
    found = [mention for hint in hints if hint in _ENGLISH for mention in _english_names(text, lower, hint)]
    if foreign := [hint for hint in hints if hint not in _ENGLISH]:
        for start, end, word in languages.occurrences(foreign, text):
            found.append(Mention(start, end, word, languages.WORDS[word], word in languages.AMBIGUOUS))
    return list(dict.fromkeys(found))


def _names_a_value(searched: SearchedText, hint: str) -> bool:
    text = searched.text
    for mention in _english_names(text, searched.lower, hint):
        if mention.holds is Holds.PASSWORD or (
            mention.name == "secret" and "kind" in text[max(0, mention.start - 16) : mention.start]
        ):
            return True
        if mention.may_be_chosen and compiled(_STRONG_AHEAD).match(text, mention.end):
            return True
        near = searched.words_between(max(0, mention.start - _BEFORE), min(len(text), mention.end + _AFTER))
        if _holds_a_key(" ".join(near)):
            return True
    return False


def _holds_a_key(words: str) -> bool:
    """Say whether one of these words, which have a space between them, may be a key."""
    shape = translate(words.encode(), _SHAPES)
    for sequence in _SHAPES_OF_A_KEY:
        end = 0
        while (at := find(shape, sequence, end)) >= 0:
            end = shape.find(b" ", at) % (len(shape) + 1)
            start = max(shape.rfind(b" ", 0, at) + 1, at - _SAMPLE)
            if not is_mostly_words(words[start : min(end, at + _SAMPLE)]):
                return True
    return False


def _english_names(text: str, lower: str, hint: str) -> Iterator[Mention]:
    return filter(None, (_english(text, match) for match in matches(hint, _pattern(hint), lower)))


@functools.cache
def _pattern(hint: str) -> re.Pattern[str]:
    return re.compile(_ENGLISH[hint] + _REST_OF_A_NAME, re.ASCII)


def _english(text: str, match: re.Match[str]) -> Mention | None:
    at, end = match.span()
    before = compiled(_NAME_BACKWARDS).match(text[max(0, at - 80) : at][::-1])
    assert before, "the pattern matches an empty text"
    start = at - len(before[1])
    name = text[start:end].lstrip("_")
    if name.lower() in _ABBREVIATIONS:  # A test passes too.
        is_meant = name.lower() != "pass" or compiled(_ABOUT_A_LOGIN).search(text, max(0, start - 60), start)
        return Mention(start, end, name.lower(), Holds.PASSWORD, is_ambiguous=True) if is_meant else None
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
