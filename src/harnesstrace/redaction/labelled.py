"""Finds a secret that a sentence or a label gives: the name, then marks and linking words, then the value."""

import re
from collections.abc import Iterator
from typing import Final

from harnesstrace.redaction.mentions import Mention
from harnesstrace.redaction.plain_text import line_around, past_prefix
from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import ASSIGNED, Place, is_stock_word, looks_strong

_MOST_TOKENS: Final = 16
"""Between a name and its value."""
_CJK: Final = r"\u3000-\u30ff\u4e00-\u9fff\uac00-\ud7af\uff00-\uffef"
_QUOTES: Final = "\"'`“”‘’„«»「」"
_TAG: Final = r"<!\[CDATA\[|</?[A-Za-z][\w:]{0,20}+(?: [^<>\n]{0,120}+)?/?>"
_CLOSING: Final = rf"[*_\]>)】{_QUOTES}]{{0,6}}+"
_TOKEN: Final = (
    rf"(?:[ \r\xa0*\u3000{_QUOTES}]|_++(?![A-Za-z0-9])|(?!</t[dh]>|</dt>|</key>)(?:{_TAG})){{0,80}}+"
    r"(?:(?P<newline>\n(?: {0,40}+```\w{0,12}+\r?\n)?)"
    r"|(?P<sign>:=|=>|->|[:：＝→⇒]|=(?!=)|\.{3,80}+:?)"
    r"|(?P<cell>[|│┃\t,;]|</t[dh]>|</dt>|</key>|[-–—](?= ))"
    r"|(?P<aside>[(（][^()（）\n\"']{1,40}+[)）])"
    rf"|(?P<cjk>[{_CJK}]{{1,12}}?(?=[^{_CJK}]|[：「]))"
    rf"|(?P<word>(?:[^\s\\<|│{_QUOTES}{_CJK}]|<(?![/a-z])|\|(?=\w)){{1,4096}}+))"
)
_NEXT_FIELD: Final = r"[&;,][\w.-]{1,40}=|\]\]>|\[redacted"
_LINE_END: Final = rf"""[ \r*_{_QUOTES}]{{0,9}}+(?:$|\n|</)|["'][,}}\]]"""
_LINKS: Final = frozenset(
    """is was are be to as becomes remains reads ist lautet war es era est é è är er on jest je adalah là это -
    是 为 為 は 는 은""".split()  # noqa: SIM905
)
_FILLERS: Final = frozenset(
    """now still currently just simply always will should must has have been set reset changed updated rotated below
    here following the this value temporary new jetzt nun ahora actual maintenant agora nu api""".split()  # noqa: SIM905
)
_PREPOSITIONS: Final = frozenset(
    """for of on in at from to i you we that which used für von zum zur des para de del do da du pour per di voor van
    för till dla do для от к untuk của""".split()  # noqa: SIM905
)
_ANOTHER_THING: Final = frozenset(("user", "username", "id", "account", "session", "request", "commit", "file", "name"))
"""A value after one of these and a colon belongs to that word."""
_VALUE_FIRST: Final = (
    rf"(?<![^\s{_QUOTES}*(])([^\s{_QUOTES}*\\]{{6,200}}+)[{_QUOTES}*]{{0,3}}+"
    r"(?: (?:as|is) (?:(?:the|my|your|our|a|an|its) )?(?:\w{1,15} ){0,2}|[,;]? {1,9}+(?:#|//) (?:\w{1,15} ){0,2})$"
)
_SETTER: Final = r"""\(["']([^\s"'\\]{6,4096}+)["']\)"""
_AFTER_A_USER: Final = r"""[\w.@-]{1,60}+[`*]{0,2}+(?: ?/ ?|:)[`*]{0,2}+([^\s"'`*\\]{6,100}?)[.,;)]?(?![^\s"'`*\\])"""


def by_label(text: str, mention: Mention) -> Iterator[Place]:
    if span := _value_after(text, mention) or _argument(text, mention) or _value_before(text, mention):
        yield Place(*span, ASSIGNED)


def _value_after(text: str, mention: Mention) -> tuple[int, int] | None:
    """Read on from the name, past words that qualify it or link it to a value, and judge the first other word."""
    closing = compiled(_CLOSING).match(text, mention.end)
    at = closing.end() if closing else mention.end
    link, previous = "", ""
    is_qualified = in_qualifier = on_next_line = False
    for _ in range(_MOST_TOKENS):
        if (token := compiled(_TOKEN).match(text, at)) is None:
            return None
        kind, at = str(token.lastgroup), token.end()
        word = token[kind].lower()
        if kind == "newline":
            if in_qualifier or not (link or on_next_line or _is_heading(text, mention)):
                return None
            at, on_next_line = past_prefix(text, at), True
        elif kind == "sign" or (kind == "word" and word.endswith(":") and (in_qualifier or word[:-1].isalpha())):
            word = word.rstrip(":") or previous
            is_linking = kind == "sign" or in_qualifier or word in _LINKS or word in _FILLERS
            if not is_linking or on_next_line or (in_qualifier and word in _ANOTHER_THING):
                return None
            link, in_qualifier = "sign", False
        elif kind == "cell":
            if word in ",;" and (link or in_qualifier or not _starts_a_pair(text, mention)):
                return None
            link, in_qualifier = word, False
        elif kind == "cjk":
            if not word.endswith(tuple(_LINKS)) and not text.startswith(("：", ":"), at):
                return None
            link = "word"
        elif kind == "aside":
            is_qualified = True
        elif word in _PREPOSITIONS and not link and not in_qualifier and not _is_last_link(text, word, at):
            is_qualified = in_qualifier = True
        elif word in _LINKS and not on_next_line and link != "sign":
            link, in_qualifier = "word", False
        elif in_qualifier:
            if word.endswith((".", ",", ";", "?", "!")):
                return None
        elif (
            word in _FILLERS and link != "sign" or (link in "|│┃\t" and is_stock_word(word) and not previous.isalpha())
        ):
            pass
        else:
            return _judged(
                text, mention, token, link, is_direct=not is_qualified and not on_next_line, alone=on_next_line
            )
        previous = word
    return None


def _judged(
    text: str, mention: Mention, token: re.Match[str], link: str, *, is_direct: bool, alone: bool
) -> tuple[int, int] | None:
    """Return where the value stands if it could be the secret. With `alone`, it must also end its line."""
    start = token.start("word")
    if not link and (start == mention.end or text[mention.start - 1 : mention.start] == "/"):
        return None  # The name is a part of a path or a URL.
    if "cred" in mention.name and (pair := compiled(_AFTER_A_USER).match(text, start)) and looks_strong(pair[1]):
        return pair.span(1)
    value = compiled(_NEXT_FIELD).split(token["word"], 1)[0]
    if link in (",", ";"):
        value = value.partition(link)[0]
    is_quoted = text[start - 1] in _QUOTES and text.startswith(tuple(_QUOTES), start + len(value))
    if not is_quoted:
        value = value.rstrip(".,;:)]}?*")
    ends_line = bool(compiled(_LINE_END).match(text, start + len(value)))
    if alone and not ends_line:
        return None
    if link == "sign":
        is_certain = is_direct and ends_line and _is_a_label(text, mention, start)
    else:
        is_certain = link == "word" and is_direct and (is_quoted or value.isdigit())
    return (start, start + len(value)) if mention.accepts(value, is_certain=is_certain) else None


def _is_a_label(text: str, mention: Mention, value_start: int) -> bool:
    """Say whether the name is written for a reader. After a name in code, a plain word may be a variable."""
    between = text[mention.end : value_start]
    return "=" not in between and (
        "*" in between or "<" in between or "pass" not in mention.name or "passwort" in mention.name
    )


def _is_last_link(text: str, word: str, end: int) -> bool:
    """Tell "set the password to X" from "the password to the database is X"."""
    return word in _LINKS and not compiled(r" [a-z]{1,15}+ \w").match(text, end)


def _is_heading(text: str, mention: Mention) -> bool:
    """Say whether the name is all that its line says, or names the part of a form or the element that follows."""
    start, _ = line_around(text, mention.start)
    before = text[past_prefix(text, start) : mention.start]
    return bool(compiled(r"""(?:^|["'])[\s#*<]{0,20}+(?:\w{1,15} ){0,2}$""").search(before[-60:]))


def _starts_a_pair(text: str, mention: Mention) -> bool:
    """Say whether a comma after the name leads to its value: in a row of two cells, or between two arguments."""
    if compiled(r"""["'], ?["'][^\s"']{1,4096}+["'] ?[)\]]""").match(text, mention.end):
        return bool(compiled(r"""[(\[] ?["']#?$""").search(text, max(0, mention.start - 4), mention.start))
    start, _ = line_around(text, mention.start)
    return text[past_prefix(text, start) : mention.start] in ("", '"') and not text.startswith(" ", mention.end + 1)


def _argument(text: str, mention: Mention) -> tuple[int, int] | None:
    """Find the argument of a call such as `setPassword("...")`."""
    call = compiled(_SETTER).match(text, mention.end)
    if call and not compiled(r"get|find|read|load|fetch|delete|lookup").search(mention.name):
        return call.span(1) if mention.accepts(call[1]) else None
    return None


def _value_before(text: str, mention: Mention) -> tuple[int, int] | None:
    """Find the value in "use X as the password", or before a comment that names it."""
    near = text[max(0, mention.start - 45) : mention.start]
    if not (" as " in near or " is " in near or " # " in near or " // " in near):
        return None
    found = compiled(_VALUE_FIRST).search(text, max(0, mention.start - 250), mention.start)
    if not found or not compiled(r"""[ ]?(?:$|[\r\n.,;!)"']|for |of |to |and |when )""").match(text, mention.end):
        return None
    return found.span(1) if mention.accepts(found[1]) else None
