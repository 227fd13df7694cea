"""Finds the secrets that are known by their own form, or by their place in a URL, a header or a command.

Every repetition here is bounded or possessive, and so the time is linear in the text.
"""

import functools
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from stringzilla import contains

from harnesstrace.redaction.values import Place, is_sample, is_wordy, looks_random

_ALPHABETS: Final = {
    "hex": "[0-9a-fA-F]{%d,}+",
    "upper": "[A-Z0-9]{%d}(?![A-Za-z0-9])",
    "alnum": "[A-Za-z0-9]{%d,}+",
    "word": r"\w{%d,}+",
    "url": r"[\w-]{%d,}+",
    "dotted": r"(?:[\w-]|\.(?=[\w-])){%d,}+",
    "base64": r"[\w+/-]{%d,}+=*+",
}
_KEY_LABEL: Final = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_GAP: Final = r"""(?:[\s,"']|\\++[nr]?+)"""
_QUOTE: Final = r"""\\{0,7}+["']?+"""
_ARGUMENT: Final = r"""([^\s"'\\]{3,300}+)"""
_BY_PLACE: Final = (
    # The kind, a literal that is cheap to look for, and the pattern. A group, if any, is the secret.
    (
        "private-key",
        "PRIVATE KEY",
        rf"-----BEGIN {_KEY_LABEL}{_GAP}*+(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,80}}+{_GAP}++){{0,8}}+"
        rf"[A-Za-z0-9+/=]{{16,}}+(?:{_GAP}++[A-Za-z0-9+/=]{{16,}}+)*+"
        rf"""(?:[\s\w+/=,"'\\]{{0,80}}+-----END {_KEY_LABEL})?""",
    ),
    ("jwt", "eyJ", r"eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+"),
    ("azure-secret", "Q~", r"[\w~.]{3}\dQ~[\w~.-]{31,34}+"),
    ("terraform-token", ".atlasv1.", r"\.atlasv1\.([\w=-]{60,}+)"),
    ("slack-webhook", "hooks.slack.com/", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/+]{20,}+)"),
    ("url-password", "@", r"""://[^\s/:@"'\\]{0,200}+:(?!\d{1,5}[?#])([^\s/"'\\]{1,300})@(?=[\w\[])"""),
    ("url-password", "@tcp(", r""":([^\s/:"'\\]{1,300})@tcp\("""),
    ("url-token", "@", r"://([\w-]{16,300}+)(?::(?:x-oauth-basic)?)?@(?=\w)"),
    ("bearer-token", "earer ", r"earer {1,8}+([\w.~+/-]{16,}+=*+)"),
    ("basic-auth", "Basic ", r"""uthorization[\\"': =]{1,8}+Basic ([A-Za-z0-9+/]{8,}+=*+)"""),
    ("cookie", "ookie", rf"""ookie{_QUOTE}: {_QUOTE}\w[\w.-]{{0,60}}+=([^\n"'\\]{{16,}}+)"""),
    ("assigned", "curl ", rf"""\s(?:-u|--user|--proxy-user)[ =]{_QUOTE}[^\s:"'\\]{{0,100}}+:{_ARGUMENT}"""),
    ("assigned", "mysql", rf"mysql\w{{0,8}} (?:[^\n|;&]{{0,200}}? )?-p{_QUOTE}{_ARGUMENT}"),
    ("assigned", "sshpass ", rf"sshpass -p ?{_QUOTE}{_ARGUMENT}"),
    ("assigned", " login ", rf" login (?:[^\n|;&]{{0,200}}? )?(?:-p|password) {_QUOTE}{_ARGUMENT}"),
    ("assigned", "redis-cli ", rf"redis-cli (?:[^\n|;&]{{0,200}}? )?-a {_QUOTE}{_ARGUMENT}"),
    ("assigned", "IDENTIFIED BY", r"""IDENTIFIED BY '([^\n'"\\]{3,300}+)'"""),
)
_MUST_LOOK_RANDOM: Final = ("url-token", "bearer-token")
_KEY_OR_NOT: Final = re.sub(rb"[^w]", b" ", re.sub(rb"[\w.~+/-]", b"w", bytes(range(256))))
_LONG_WORD: Final = b"w" * 15
_AFTER_ESCAPE: Final = re.compile(r"(?:\\[nrtbf]|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|%[0-9A-F]{2}|\[[0-9;]*m)$")


@functools.cache
def vendor_formats() -> list[tuple[str, str, str]]:
    """The kind, the prefix, and the pattern of what follows it."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return [
        (kind, prefix, _ALPHABETS[alphabet] % fewest)
        for kind, (prefixes, alphabet, fewest) in table.items()
        for prefix in prefixes
    ]


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def by_format(text: str, ascii_only: bytes) -> Iterator[Place]:
    if not (long_words := _long_words(ascii_only)):
        return
    for kind, prefix, rest in [row for row in vendor_formats() if contains(long_words, row[1])]:
        for match in _compiled(re.escape(prefix) + rest).finditer(text):
            body = match[0][len(prefix) :]
            if _stands_alone(match) and not is_sample(body) and not is_wordy(body):
                yield Place(*match.span(), kind)


def _long_words(ascii_only: bytes) -> bytes:
    """Those that could be a key."""
    shape, found = ascii_only.translate(_KEY_OR_NOT), set()
    start = shape.find(_LONG_WORD)
    while start >= 0:
        if (end := shape.find(b" ", start)) < 0:
            end = len(shape)
        found.add(ascii_only[start:end])
        start = shape.find(_LONG_WORD, end)
    return b" ".join(found)


def by_place(text: str, ascii_only: bytes) -> Iterator[Place]:
    for kind, _, pattern in [row for row in _BY_PLACE if contains(ascii_only, row[1])]:
        for match in _compiled(pattern).finditer(text):
            if not match.lastindex:
                yield Place(*match.span(), kind)
            elif not is_sample(match[1]) and (kind not in _MUST_LOOK_RANDOM or looks_random(match[1], 16)):
                yield Place(*match.span(1), kind)


def _stands_alone(match: re.Match[str]) -> bool:
    """Not the middle of a word or of base64, though it may follow an escape such as a JSON newline."""
    before = match.string[max(0, match.start() - 12) : match.start()]
    return not (before[-1:].isalnum() and before[-1].isascii()) or bool(_AFTER_ESCAPE.search(before))
