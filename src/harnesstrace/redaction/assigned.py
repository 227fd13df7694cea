"""Finds the secrets that are assigned to a name, as in code or settings. The work for each name is bounded."""

import functools
import re
from collections.abc import Iterator
from typing import Final

from harnesstrace.redaction.names import Holds, holds
from harnesstrace.redaction.searching import Literals, SearchedText, matches
from harnesstrace.redaction.values import ASSIGNED, Place, is_a_path, is_sample, is_wordy, looks_random

_HINTS: Final = Literals(("key", "token", "secret", "pass", "pwd", "auth", "credential", "sig", "_pat"))
_BEFORE_A_SPACE: Final = Literals(("--", "ENV ", "PASSWORD '"))
"""Without one of these in the text, no space gives a value."""
_QUOTE: Final = r"""\\{0,7}+["']"""
_SIGN: Final = r"[ \t]{0,40}+(?::=|=>|\??=(?!=)|:(?!:))[ \t]{0,40}+"
_NO_VALUE: Final = (
    r"(?![\n\[{]|(?:none|null|true|false|str|string|bool|int)[,;)\]\s\\]|(?:self|this|os)\.[a-z_]|optional\[)"
)
"""Rules out at once what most often follows a name in code."""
_AFTER_A_NAME: Final = (
    rf"[\w-]{{0,40}}+(?P<end>)%s(?P<quote>{_QUOTE})?+(?:"
    rf"(?P<pair>(?:[\s,]|\\{{1,8}}n){{1,40}}+(?:{_QUOTE})?value(?:{_QUOTE})?{_SIGN})"  # name: X, value: ...
    rf"|(?P<sign>\]?(?>(?:: ?[a-z][\w\[\]| ]{{1,30}}(?= =))?){_SIGN}){_NO_VALUE}"  # With a type in between, perhaps.
    rf"|(?P<tag>>)"
    rf"|(?P<comma>, ?(?={_QUOTE}))"
    r"|(?P<space>%s))"
)
_SPACE: Final = r" (?=[^\s-]{4})"
_NO_SENTENCE: Final = r"(?! [^\Wv])"
"""Rules out the commonest case at once: another word follows, and it is not `value`."""
_NOT_HARMLESS: Final = {
    "key": r"(?:(?<=[\w.?&-]key)|(?=[\w-]))(?!s\b|word)",
    "pass": r"(?!(?<![\w.-]pass)e[ds](?![\w-]))",
    "token": r"(?!s\b|iz)",
    "sig": r"(?!n(?:al|ed|ing|ment|\b))",
    "_pat": r"(?!h|tern|ch)",
    "auth": r"(?!ors?\b)",
}
"""After a hint, these rule out its commonest harmless uses before any Python runs."""
_NAME_BACKWARDS: Final = re.compile(r"(?:(?![nrt]\\)[\w.-]){0,60}", re.ASCII)
_OPENING: Final = re.compile(r"""[bru]?(\\{0,7}+)(["'`])""")
_SCHEME: Final = re.compile(r"[A-Za-z-]{3,12} (?=[\w.~+/=-]{12})")
_BARE: Final = re.compile(r"""[^\s"'`\\<]{1,4096}+""")
_FIELD_END: Final = re.compile(r"[&;,][\w.-]{1,40}=|\[redacted")
_CODE: Final = re.compile(r"[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_]\w{0,30})*(?:[(\[][^)\]]*(?:[)\]][.,(\[)].*)?)?")
_LINE_END: Final = re.compile(r"""[ \t]*(?:$|[\r\n#"']|\\+[nr"])""")
_LONGEST: Final = 4096


@functools.cache
def _pattern(hint: str, by_space: bool) -> re.Pattern[str]:
    # Each starts with a literal, which makes the search forty times faster.
    after = _AFTER_A_NAME % (("", _SPACE) if by_space else (_NO_SENTENCE, "(?!)"))
    return re.compile(hint + _NOT_HARMLESS.get(hint, "") + after, re.ASCII)


def by_name(searched: SearchedText) -> Iterator[Place]:
    if not (hints := _HINTS.found_in(searched.lower)):
        return
    by_space = bool(_BEFORE_A_SPACE.found_in(searched.ascii))
    for hint in hints:
        done = 0
        for match in matches(hint, _pattern(hint, by_space), searched.lower):
            if match.start() >= done and (place := _value_after(searched.text, match)):
                done = place.end
                yield place


def _value_after(text: str, match: re.Match[str]) -> Place | None:
    start = match.start()
    backwards = _NAME_BACKWARDS.match(text[max(0, start - 61) : start][::-1])
    start -= backwards.end() if backwards else 0
    name, before = text[start : match.start("end")], text[max(0, start - 12) : start]
    if not _gives_a_value(match, name, before):
        return None
    kind = _kind_of(name, before)
    if kind is None:
        return None
    opening = _OPENING.match(text, match.end())
    at = opening.end() if opening else match.end()
    if name.lower().endswith("authorization") and (scheme := _SCHEME.match(text, at)):
        at = scheme.end()
    quoted = _quoted(text, at, opening) if opening else None
    value = quoted or _bare(text, at)
    if not opening and _is_code(text, at, value, match, name):
        return None
    if not _may_be_secret(value, kind):
        return None
    is_data = match["quote"] and not opening and text[match.end("quote") : at].strip() == ":"
    return Place(at, at + len(value), ASSIGNED, match["quote"] if is_data else "")


def _gives_a_value(match: re.Match[str], name: str, before: str) -> bool:
    """Tell whether a value follows the name. After a space or a comma, only an option or a variable has one."""
    if match["space"]:
        is_sql = name == "PASSWORD" and match.string.startswith("'", match.end())
        return not match["quote"] and (name.startswith("--") or before.endswith("ENV ") or is_sql)
    if match["comma"]:
        return bool(match["quote"]) and (name.startswith("--") or (name.isupper() and before[-2:-1] in "(\\"))
    return not match["tag"] or bool(re.search(r"<(?:\w+:)?$", before))


def _kind_of(name: str, before: str) -> Holds | None:
    last = name.lower().rpartition(".")[2]
    if last in ("key", "sig", "signature"):  # These name much else, outside a URL's query.
        return Holds.KEY if before.endswith(("?", "&")) else holds(name) if "." in name else None
    if last.endswith("authorization"):
        return Holds.KEY
    return Holds.PASSWORD if last in ("pwd", "pass") and before.endswith(";") else holds(name)


def _quoted(text: str, start: int, opening: re.Match[str]) -> str | None:
    """Return the text up to the quote that is escaped as often as the opening one. None if the line has none."""
    depth, quote = len(opening[1]), opening[2]
    end = text.find(quote, start, start + _LONGEST)
    for _ in range(8):
        if end < 0:
            return None
        inside = text[start:end]
        if (len(inside) - len(inside.rstrip("\\"))) % (2 * depth + 2) == depth:
            value = inside[: len(inside) - depth]
            return None if "\n" in value or (quote != '"' and '"' in value) else value
        end = text.find(quote, end + 1, start + _LONGEST)
    return None


def _bare(text: str, start: int) -> str:
    value = found[0] if (found := _BARE.match(text, start)) else ""
    if next_field := _FIELD_END.search(value):
        value = value[: next_field.start()]
    number = re.match(r"-?\d+(?:\.\d+)?(?=[,}\]])", value)
    return number[0] if number else value.rstrip(",;)}].")


def _may_be_secret(value: str, kind: Holds) -> bool:
    if len(value) < 4 or value[0] in ",:}] \t{[":
        return False
    if kind is Holds.PASSWORD:
        fits = value.count(" ") < 4 and "password" not in value.lower().split()
    elif kind is Holds.KEY:
        is_a_word = value.isalpha() and len(value) < 16
        fits = len(value) >= 8 and " " not in value and "://" not in value and not is_a_word
    else:
        fits = looks_random(value, 16)
    return fits and not is_sample(value) and not is_a_path(value)


def _is_code(text: str, start: int, value: str, match: re.Match[str], name: str) -> bool:
    """Tell whether an unquoted value is a variable, a call, a type or the next word of a sentence."""
    if not _CODE.fullmatch(value):
        return False
    if not value.replace("_", "").isalnum():
        return "(" in value or "[" in value or not looks_random(value, 24)
    if looks_random(value, 16):
        return False
    if match["space"] or match["tag"] or match["pair"] or (match["sign"] == "=" and name.isupper()):
        return False
    if ("_" in value and is_wordy(value)) or holds(value):
        return True
    rest = text[start + len(value) : start + len(value) + 40]
    if rest.startswith((",", ")")):
        return not any(map(str.isdigit, value))
    return value.isalpha() and match["sign"] != "=" and not _LINE_END.match(rest)
