"""Tells a value that may be a secret from a sample, a reference to a secret, and ordinary words."""

import re
from itertools import filterfalse
from typing import Final, NamedTuple

from harnesstrace.redaction.searching import compiled

ASSIGNED: Final = "assigned"
"""The kind of a secret that is known only by its name."""


class Place(NamedTuple):
    """Where a secret stands in a text."""

    start: int
    end: int
    kind: str
    quote: str = ""
    """Goes around the placeholder, where the secret is a bare number in data."""
    identity: str = ""
    """What the placeholder is made from, where one secret can be written in several ways."""


_STOCK_WORDS: Final = frozenset(
    """password passwd pass pwd secret token key apikey changeme changeit postgres mysql root admin test testing
    dummy redacted hidden masked none null nil true false undefined string str text bytes bool boolean int integer
    number required optional unknown missing invalid incorrect expired default todo mypassword mysecretpassword
    secretstr securestring opaque varchar empty blank disabled enabled unset""".split()  # noqa: SIM905
)
_SAYS_SAMPLE: Final = re.compile(
    r"example|placeholder|(?<![a-z])(?:your|insert|replace|enter)[ _-]|[_-]here$|\.\.\.|…|\[redacted", re.IGNORECASE
)
_FILLER: Final = re.compile(r"[xX]{4,}|0{8,}|[*•#]{3,}")
_REFERENCE: Final = re.compile(r"\$\(|\$\{|\{\{|\{\w[\w.]*\}$|<[\w -]+>$|%\(?\w*\)?s$|%\w+%$|\$(?:[A-Z_0-9]+|[a-z_]+)$")
_VARIABLE_NAME: Final = re.compile(r"[A-Z]+[0-9]?(?:_[A-Z]+[0-9]?)+")
_WORD: Final = re.compile(r"(?:[A-Z]?[a-z]{1,13}|[A-Z]{1,13})\d?|\d{1,8}[a-z]{0,3}")
_DIGIT: Final = re.compile(r"\d")
_KEY_CHARACTERS: Final = r"(?:\d{1,12}[:|])?[\w.~+/-]{16,}+={0,2}"
_SYLLABLES: Final = r"(?<![a-z])[A-Z]?[a-z]{3,}+|(?<![A-Za-z0-9])[A-Z]{3,14}+(?![A-Za-z])|(?<=[a-z])[A-Z][a-z]{2,}+"
_UNSPEAKABLE: Final = r"(?i)[^aeiouy]{5}|^[^aeiouy]*$|q(?!u)|[jqvxz][^aeiouyptc]|[bcdfghkmpw][jqxz]"
_ALGORITHM: Final = (
    r"(?i)(?<![a-z])(?:sha-?\d|md5|argon2|pbkdf2|[bs]crypt|aes-?\d|rsa-?\d|utf-?\d|base-?\d\d|x\.?509|pkcs"
    r"|oauth|rfc ?\d|[hre]s\d{3}\b|ed25519|u?int\d|float\d|n?(?:var)?char\d?\(|ipv\d|tls ?v?\d|ntlm"
    r"|wpa\d|cve-\d|cwe-\d|i18n|[2m]fa\b)"
)
_TECHNICAL: Final = _ALGORITHM + (
    r"|^v?\d+(?:\.\d+)+|^\d{4}-\d\d-\d\d|^\d+[-+]?(?:bit|byte|char|digit|day|hour|min|sec)"  # Versions, dates, sizes.
    r"|://|^[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}$|^[\w./-]+\.[a-z]{1,5}(?::\d+)*$"  # Addresses and files.
    r"|^[\w.]*[(\[{<]|^--?[a-z]|^[#:]\w+$|^\^|^[@&*!][a-z_.]+$|\]\(|^\w+=[^=]|::|->"  # Code and markup.
)
_IDENTIFIER: Final = r"_*+[a-z]++\d{0,2}+(?:[_.]++[A-Za-z]++\d{0,3}+|_\d{1,2}+)++"
_PASSPHRASE: Final = r"[a-z]{3,}+(?:-[a-z]{3,}+){3,}+"
_LONGEST_PASSWORD: Final = 200


def is_sample(value: str) -> bool:
    """Tell whether the value only stands for a secret, as in a manual or a template."""
    if value.lower() in _STOCK_WORDS or _SAYS_SAMPLE.search(value):
        return True
    if _REFERENCE.match(value) or _VARIABLE_NAME.fullmatch(value):
        return True
    return 2 * sum(map(len, _FILLER.findall(value))) >= len(value)


def is_stock_word(value: str) -> bool:
    return value.lower() in _STOCK_WORDS


def is_wordy(value: str) -> bool:
    """Tell whether the value is words with marks between them, as a path or the name of a page is."""
    pieces = [piece for piece in re.split(r"[-_./ ]", value) if piece]
    return sum(piece.isalpha() for piece in pieces) >= 2 and all(map(_WORD.fullmatch, pieces))


def looks_random(value: str, fewest: int) -> bool:
    if len(value) < fewest or " " in value or "://" in value or is_wordy(value):
        return False
    if _DIGIT.search(value):
        return any(map(str.isalpha, value))
    capitals = sum(map(str.isupper, value))
    return len(value) >= 20 and len(value) / 4 < capitals < len(value) * 3 / 4


def looks_generated(value: str) -> bool:
    """Say whether a machine made the value: it is long, and is not mostly words as a name in code is."""
    if not compiled(_KEY_CHARACTERS).fullmatch(value) or not looks_random(value, 16):
        return False
    if is_sample(value) or is_a_path(value) or compiled(r"\d{4}-\d\d-\d\d|-?\d++\.\d|//[a-z]").match(value):
        return False
    if compiled(r"(?i)(?:sha-?(?:256|384|512)|ed25519|pkcs\d|x509)").search(value):
        return False
    return not is_mostly_words(value)


def is_mostly_words(value: str) -> bool:
    most = 0.6 * (len(value) - sum(map(value.count, "_-./")))
    words = compiled(_SYLLABLES).findall(value)
    if len("".join(words)) < most:
        return False
    return len("".join(filterfalse(compiled(_UNSPEAKABLE).search, words))) >= most


def could_be_password(value: str) -> bool:
    """Say whether the value could be a password, given that it stands where one belongs."""
    if not 4 <= len(value) <= _LONGEST_PASSWORD:
        return looks_generated(value)
    if value.split() != [value] or not compiled(r"[A-Za-z0-9]").search(value) or is_sample(value) or is_a_path(value):
        return False
    return not compiled(_TECHNICAL).search(value) or looks_generated(value)


def looks_chosen(value: str) -> bool:
    """Say whether the value looks like a password by itself: no word of a sentence, and no name in code."""
    if len(value) < 6 or not any(map(str.isalpha, value)):
        return False
    if compiled(r"\d|[!@#$%^&*+?].").search(value):
        return could_be_password(value) and not compiled(_IDENTIFIER).fullmatch(value)
    return bool(compiled(_PASSPHRASE).fullmatch(value)) or looks_generated(value)


def looks_strong(value: str) -> bool:
    """Say whether the value looks like a strong password, with a digit and both cases or a symbol."""
    is_mixed = value not in (value.lower(), value.upper()) or bool(compiled(r"[!#$&*]").search(value))
    if len(value) < 8 or not is_mixed or not _DIGIT.search(value):
        return False
    is_name_in_code = value.isalnum() and value[-1].isalpha() and not compiled(r"[a-z]\d++[a-z]").search(value)
    return not is_name_in_code and looks_chosen(value)


def is_a_path(value: str) -> bool:
    """Tell a path from base64, which may start with a slash too but has no file ending and no plain folder name."""
    return value.startswith(("~/", "./", "../")) or bool(re.match(r"/[a-z]{3,12}/|/.*\.[a-z]{2,5}$", value))
