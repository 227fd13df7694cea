"""Finds a secret that a sentence or a label gives: the name, then marks and linking words, then the value."""

import re
from collections.abc import Iterator
from typing import Final

from msgspec import Struct

from harnesstrace.redaction.layout.mentions import Mention
from harnesstrace.redaction.layout.plain_text import line_around, past_prefix
from harnesstrace.redaction.names import Holds
from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import ASSIGNED, Place, is_stock_word, looks_strong

_MOST_TOKENS: Final = 16
"""The most tokens that may stand between a name and its value."""
_LONGEST_TOKEN: Final = 4096
_SIGN, _VERB = "sign", "verb"
_BARS: Final = ("|", "│", "┃", "\t")
_CJK: Final = r"\u3000-\u30ff\u4e00-\u9fff\uac00-\ud7af\uff00-\uffef"
_QUOTES: Final = "\"'`“”‘’„«»「」"
_TAG: Final = r"<!\[CDATA\[|</?[A-Za-z][\w:]{0,20}+(?: [^<>\n]{0,120}+)?/?>"
_CLOSING: Final = rf"(?:(?: [\w:]{{1,30}}+=\"[^\"\n]{{0,200}}+\"){{1,4}}+(?=>))?[*_\]>)】{_QUOTES}]{{0,6}}+"
_TOKEN: Final = (
    rf"(?:[ \r\xa0*\u3000{_QUOTES}]|(?<= )b(?=[\"'])|_++(?![A-Za-z0-9])|(?!</t[dh]>|</dt>|</key>)(?:{_TAG})){{0,80}}+"
    r"(?:(?P<newline>\n(?: {0,40}+```\w{0,12}+\r?\n)?)"
    r"|(?P<sign>:=|=>|->|[:：＝→⇒]|=(?!=)|\.{3,80}+:?)"
    r"|(?P<cell>[|│┃\t,;]|</t[dh]>|</dt>|</key>|[-–—](?= ))"
    r"|(?P<aside>[(（][^()（）\n\"']{1,40}+[)）])"
    rf"|(?P<cjk>[{_CJK}]{{1,12}}?(?=[^{_CJK}]|[：「]))"
    rf"|(?P<word>(?:[^\s\\<|│{_QUOTES}{_CJK}]++|<(?![/a-z])|\|(?=\w))++))"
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


class _Gap(Struct):
    """What has been read between a name and the word that may be its value."""

    link: str = ""
    """`_SIGN`, `_VERB`, or the mark between two cells of a table."""
    in_qualifier: bool = False
    """Inside words such as "for the staging database"."""
    is_qualified: bool = False
    on_next_line: bool = False
    last_word: str = ""


def _value_after(text: str, mention: Mention) -> tuple[int, int] | None:
    """Read on from the name, past what qualifies it or links it to a value, and judge the first other word."""
    closing = compiled(_CLOSING).match(text, mention.end)
    at, gap = closing.end() if closing else mention.end, _Gap()
    for _ in range(_MOST_TOKENS):
        if (token := compiled(_TOKEN).match(text, at, at + _LONGEST_TOKEN)) is None:
            return None
        if token["word"] is None:
            if not _passes_mark(gap, token, mention):
                return None
        elif not _passes_word(gap, token):
            return None if gap.in_qualifier else _value_in_word(text, mention, token, gap)
        at = past_prefix(text, token.end()) if token["newline"] else token.end()
    return None


def _passes_mark(gap: _Gap, token: re.Match[str], mention: Mention) -> bool:
    """Say whether a value can still follow after this token, which is no word, and note what it means."""
    text = token.string
    if token["newline"]:
        may_go_on = not gap.in_qualifier and bool(gap.link or gap.on_next_line or _is_heading(text, mention))
        gap.on_next_line = True
        return may_go_on
    if token["aside"]:
        gap.is_qualified = True
        return True
    if token["sign"]:
        may_go_on = not gap.on_next_line and not (gap.in_qualifier and gap.last_word in _ANOTHER_THING)
        gap.link = _SIGN
    elif token["cell"]:
        may_go_on = token["cell"] not in ",;" or (not gap.link and _starts_a_pair(text, mention))
        gap.link = token["cell"]
    else:
        may_go_on = token["cjk"].endswith(tuple(_LINKS)) or text.startswith(("：", ":"), token.end())
        gap.link = _VERB
    gap.in_qualifier = False
    return may_go_on


def _passes_word(gap: _Gap, token: re.Match[str]) -> bool:
    """Say whether the word only leads on to the value, and note what it means."""
    word = token["word"].lower()
    gap.last_word = bare = word.removesuffix(":")
    if gap.on_next_line or (gap.link == _SIGN and not gap.in_qualifier):
        return False
    if bare != word and (gap.in_qualifier or bare in _LINKS or bare in _FILLERS):
        if gap.in_qualifier and bare in _ANOTHER_THING:
            return False
        gap.link, gap.in_qualifier = _SIGN, False
    elif word in _PREPOSITIONS and not gap.link and not _is_last_link(token.string, word, token.end()):
        gap.is_qualified = gap.in_qualifier = True
    elif word in _LINKS:
        gap.link, gap.in_qualifier = _VERB, False
    elif gap.in_qualifier:
        return not word.endswith((".", ",", ";", "?", "!"))
    else:
        is_a_type = gap.link in _BARS and is_stock_word(word)  # A column between the name's and the value's.
        return is_a_type or word in _FILLERS
    return True


def _value_in_word(text: str, mention: Mention, token: re.Match[str], gap: _Gap) -> tuple[int, int] | None:
    """Return where the value stands in this word, if it could be the secret."""
    start = token.start("word")
    if not gap.link and (
        text[start - 1].isalnum() or text[start - 1] in ")]" or text[mention.start - 1 : mention.start] == "/"
    ):
        return None  # The name is a part of a path, a URL or an expression.
    if "cred" in mention.name and (pair := compiled(_AFTER_A_USER).match(text, start)) and looks_strong(pair[1]):
        return pair.span(1)
    value = compiled(_NEXT_FIELD).split(token["word"], 1)[0]
    if gap.link in (",", ";") or mention.holds is not Holds.PASSWORD:
        value = compiled("[,;]").split(value, 1)[0]
    is_quoted = text[start - 1] in _QUOTES and text.startswith(tuple(_QUOTES), start + len(value))
    if not is_quoted:
        value = value.rstrip(".,;:)]}?*")
    ends_line = bool(compiled(_LINE_END).match(text, start + len(value)))
    if gap.on_next_line and not ends_line:
        return None
    if gap.is_qualified or gap.on_next_line:
        is_certain = False
    elif gap.link == _SIGN:
        is_certain = ends_line and _is_a_label(text, mention, start)
    else:
        is_certain = gap.link == _VERB and (is_quoted or value.isdigit())
    return (start, start + len(value)) if mention.accepts(value, is_certain=is_certain) else None


def _is_a_label(text: str, mention: Mention, value_start: int) -> bool:
    """Say whether the name is written for a reader. After a name in code, a plain word may be a variable."""
    between = text[mention.end : value_start]
    if "=" in between:
        return False
    is_english = mention.name.isascii() and compiled(r"pass(?!wort|ord|e$)|pw|psk").search(mention.name)
    return "*" in between or "<" in between or not is_english


def _is_last_link(text: str, word: str, end: int) -> bool:
    """Tell "set the password to X" from "the password to the database is X"."""
    return word in _LINKS and not compiled(r" [a-z]{1,15}+ \w").match(text, end)


def _is_heading(text: str, mention: Mention) -> bool:
    """Say whether the name is all that its line says, or names the part of a form or the element that follows."""
    start, _ = line_around(text, mention.start)
    before = text[past_prefix(text, start) : mention.start]
    return bool(compiled(r"""(?:^|["'])[\s#*<]{0,20}+(?:\w{1,15} ){0,4}$""").search(before[-60:]))


def _starts_a_pair(text: str, mention: Mention) -> bool:
    """Say whether a comma after the name leads to its value: in a row of two cells, or between two arguments."""
    if compiled(r"""["'], ?b?["'][^\s"']{1,4096}+["'] ?[)\]]""").match(text, mention.end):
        return bool(compiled(r"""[(\[] ?b?["']#?$""").search(text, max(0, mention.start - 5), mention.start))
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
