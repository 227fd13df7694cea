"""Finds the secrets that are known by their own form, or by their place in a URL, a header or a command.

Every repetition here is bounded or possessive, and so the time is linear in the text.
"""

import functools
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from harnesstrace.redaction.private_keys import OPENINGS, private_keys
from harnesstrace.redaction.searching import Literals, SearchedText, compiled, matches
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
_QUOTE: Final = r"""\\{0,7}+["']?+"""
_ARGUMENT: Final = r"""([^\s"'\\]{3,300}+)"""
_OPENING: Final = r"""\\{0,7}+["']"""
_OPTIONS: Final = r"(?:[^\n|;&]{0,200}? )?"
_PIPED: Final = rf"echo (?:-n )?{_QUOTE}{_ARGUMENT}{_QUOTE} ?\| ?"
_BEFORE_A_HOST: Final = r"""([^\s"'\\@]{3,100}+)"""
_USER_AND_PASSWORD: Final = rf"\([^\n,()]{{1,80}}+, ?{_OPENING}{_ARGUMENT}{_OPENING}\)"
_BY_PLACE: Final = (
    # The kind, a literal that is cheap to look for, and the pattern. A group, if any, is the secret.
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
    ("assigned", "mysql", rf"mysql\w{{0,8}} {_OPTIONS}-p{_QUOTE}{_ARGUMENT}"),
    ("assigned", "sshpass ", rf"sshpass -p ?{_QUOTE}{_ARGUMENT}"),
    ("assigned", " login ", rf" login {_OPTIONS}(?:-p|password) {_QUOTE}{_ARGUMENT}"),
    ("assigned", "redis-cli ", rf"redis-cli {_OPTIONS}-a {_QUOTE}{_ARGUMENT}"),
    ("assigned", "IDENTIFIED BY", r"""IDENTIFIED BY '([^\n'"\\]{3,300}+)'"""),
    ("assigned", "sqlcmd ", rf"sqlcmd {_OPTIONS}-P ?{_QUOTE}{_ARGUMENT}"),
    ("assigned", "mongo", rf"mongo(?:sh|dump|restore|export|import)? {_OPTIONS}-p {_QUOTE}{_ARGUMENT}"),
    ("assigned", "ldap", rf"ldap[a-z]{{3,6}} {_OPTIONS}-w {_QUOTE}{_ARGUMENT}"),
    ("assigned", "zip -", rf"zip {_OPTIONS}-P {_QUOTE}{_ARGUMENT}"),
    ("assigned", "smbclient ", rf"smbclient {_OPTIONS}-U ?{_QUOTE}[^\s%]{{1,100}}+%{_ARGUMENT}"),
    ("assigned", "passwd", rf"htpasswd -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}} \S{{1,200}}+ \S{{1,100}}+ {_QUOTE}{_ARGUMENT}"),
    ("assigned", "passwd", rf"echo {_QUOTE}[\w.-]{{1,40}}+:{_ARGUMENT}{_QUOTE} ?\| ?(?:sudo )?chpasswd"),
    ("assigned", "sudo -S", rf"{_PIPED}sudo -S"),
    ("assigned", "-stdin", rf"{_PIPED}[^\n|;&]{{0,200}}?--password-stdin"),
    ("assigned", "-SecureString ", rf"ConvertTo-SecureString (?:-String )?{_OPENING}{_ARGUMENT}"),
    ("assigned", "sqlplus ", rf"sqlplus (?:-\w )?\w{{1,40}}+/{_BEFORE_A_HOST}"),
    ("assigned", "oracle:thin:", rf"oracle:thin:\w{{1,40}}+/{_BEFORE_A_HOST}"),
    ("assigned", ":5432:", rf":5432:[\w*-]{{1,63}}+:[\w*-]{{1,63}}+:{_ARGUMENT}"),
    ("assigned", "auth=(", rf"auth={_USER_AND_PASSWORD}"),
    ("assigned", "Auth(", rf"Auth{_USER_AND_PASSWORD}"),
    ("assigned", "login(", rf"\.login{_USER_AND_PASSWORD}"),
)
_LITERALS: Final = Literals(literal for _, literal, _ in _BY_PLACE)
_MUST_LOOK_RANDOM: Final = ("url-token", "bearer-token")
_AFTER_ESCAPE: Final = re.compile(r"(?:\\[nrtbf]|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|%[0-9A-F]{2}|\[[0-9;]*m)$")


@functools.cache
def vendor_formats() -> list[tuple[str, str, str]]:
    """Return each vendor's key format: its kind, its prefix, and the pattern of what follows the prefix."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return [
        (kind, prefix, _ALPHABETS[alphabet] % fewest)
        for kind, (prefixes, alphabet, fewest) in table.items()
        for prefix in prefixes
    ]


@functools.cache
def _prefixes() -> Literals:
    return Literals([*(prefix for _, prefix, _ in vendor_formats()), *OPENINGS])


def by_format(searched: SearchedText) -> Iterator[Place]:
    if not searched.long_words:
        return
    text, prefixes = searched.text, _prefixes().found_in(searched.long_words)
    yield from private_keys(searched, prefixes)
    for kind, prefix, rest in [row for row in vendor_formats() if row[1] in prefixes] if prefixes else ():
        for match in compiled(re.escape(prefix) + rest).finditer(text):
            body = match[0][len(prefix) :]
            if _stands_alone(match) and not is_sample(body) and not is_wordy(body):
                yield Place(*match.span(), kind)


def by_place(searched: SearchedText) -> Iterator[Place]:
    if not (literals := _LITERALS.found_in(searched.ascii)):
        return
    for kind, _, pattern in [row for row in _BY_PLACE if row[1] in literals]:
        for match in matches(_start_of(pattern), compiled(pattern), searched.ascii):
            if not match.lastindex:
                yield Place(*match.span(), kind)
            elif not is_sample(match[1]) and (kind not in _MUST_LOOK_RANDOM or looks_random(match[1], 16)):
                yield Place(*match.span(1), kind)


@functools.cache
def _start_of(pattern: str) -> str:
    """Return the literal text that a pattern starts with, which may be empty."""
    return re.split(r"[\\(\[]|.[?*+{]", pattern, maxsplit=1)[0]


def _stands_alone(match: re.Match[str]) -> bool:
    """Tell whether a match starts a word, or follows an escape such as a JSON newline."""
    before = match.string[max(0, match.start() - 12) : match.start()]
    return not (before[-1:].isalnum() and before[-1].isascii()) or bool(_AFTER_ESCAPE.search(before))
