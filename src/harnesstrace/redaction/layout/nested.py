"""Finds the secrets in a list, a mapping or a block that a name opens, and in the record that a name belongs to."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Final, TypeAlias

from harnesstrace.redaction.layout.mentions import Mention
from harnesstrace.redaction.layout.plain_text import line_around, lines_after, past_prefix
from harnesstrace.redaction.names import describes_a_secret
from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import ASSIGNED, Place, could_be_password

Entry: TypeAlias = tuple[str, int, int]
"""A scalar's key, which may be empty, and its start and end."""

_OPENS: Final = (
    r"""(?:["']?+\]?+ {0,9}+(?::=|[:=]>?+)\s{0,40}+(?:\[\]\w{1,9}+)?|["'] )(?P<bracket>[\[{]|(?<== )\()"""
    r"""|["']?+: {0,9}+(?P<block>[|>][+-]?+)?\r?\n"""
    r"|(?P<section>\])\r?\n"
    r"|(?P<element>>)\s{0,40}+<(?!/)"
)
_SCALAR: Final = r"""[^\s"'\\,\[\]{}()]{1,4096}+"""
_IN_BRACKETS: Final = (
    r"(?P<open>[\[{(])|(?P<close>[\]})])"
    r"""|["']?+(?P<key>[\w$@./-]{1,80}+)["']?+ {0,40}+(?::(?!//)|=>?+)"""
    rf"""|"(?P<double>[^"\n]{{0,4096}}+)"|'(?P<single>[^'\n]{{0,4096}}+)'|(?P<bare>{_SCALAR})"""
)
_ENTRY: Final = (
    r"""[ \t]*+(?:[-*] ++|\d{1,3}\. )?(?:["']?+(?P<key>[\w$@./-]{1,80}+)["']?+(?:: ++| *+= *+(?=[^\s=])))?"""
    r"""["'`]?+(?P<value>[^\s"'`\\]{1,4096}+)(?:["'`]|\s*+$| ++#)"""
)
_ELEMENT: Final = r"<(?P<key>[\w:.-]{1,80}+)[^<>]{0,200}+>\s{0,40}+(?P<value>[^\s<>]{1,4096}+)\s{0,40}+</"
_LONGEST_ELEMENT: Final = 20_000
_VALUE_KEYS: Final = ("value", "default", "plaintext", "secretstring", "stringvalue", "text")
_VALUE_FIELD: Final = (
    rf"""(?i)(?<![\w-])(?:--)?(?:Parameter|Secret)?(?:{"|".join(_VALUE_KEYS)}|body)"""
    r"""(?:["']?+ {0,20}+[:=] {0,9}+|>| (?=["'])"""
    r"""|(?<=--value) |(?<=--body) )(?P<quote>["'])?+(?P<value>[^\s"'\\<,}]{1,4096}+)"""
)
_NAMING_FIELD: Final = (
    r"""(?i)(?:(?:name|key|id|type|selector|label|field|element|variable|placeholder|for)"""
    r"""["']?+ {0,9}+[:=>]|--name| set)"""
    r""" {0,9}+["']?+[^"'\n<>{},]{0,40}$"""
)
_END_OF_RECORD: Final = r"""(?i)[{}]|/>|\n\s{0,40}+(?:- |\n)|</(?!name|key)|<(?!/|value)|["'\s](?:name|key)["']?+ ?:"""
_THE_VALUE: Final = ("value", "plaintext")
_KIND_SECRET: Final = r'kind"?: ?"?Secret\b'
_DATA_FIELD: Final = r"""(?<![\w-])(?:data|stringData)(?=["']?:)"""
_RECORD_REACH: Final = 200
"""How many characters may lie between the field that names a secret and the field that holds it."""


def opened_by(text: str, mention: Mention) -> tuple[list[Place], int]:
    """Return the secrets in the structure that the name opens, if it opens one, and where that structure ends."""
    entries, end = _entries_under(text, mention.start, mention.end)
    places = [
        Place(start, stop, ASSIGNED)
        for key, start, stop in entries
        if not describes_a_secret(key) and mention.accepts(text[start:stop], is_certain=key.lower() in _THE_VALUE)
    ]
    return places, end


def _entries_under(text: str, name_start: int, name_end: int) -> tuple[list[Entry], int]:
    opening = compiled(_OPENS).match(text, name_end)
    if opening is None:
        return [], name_end
    if opening["bracket"]:
        return _in_brackets(text, opening.start("bracket"))
    if opening["element"]:
        return _in_element(text, name_start, name_end)
    entries, end = _in_lines(text, name_start, name_end, is_section=bool(opening["section"]))
    if opening["block"]:  # All of a block scalar is the value.
        entries = [(key or "value", start, stop) for key, start, stop in entries]
    return entries, end


def _in_brackets(text: str, start: int) -> tuple[list[Entry], int]:
    """Return each scalar with its key, up to the bracket that closes the one at `start`."""
    entries: list[Entry] = []
    keys, key = [], ""
    for token in compiled(_IN_BRACKETS).finditer(text, start):
        kind = str(token.lastgroup)
        if kind == "open":
            keys.append(key)
        elif kind == "close":
            keys.pop()
            if not keys:
                return entries, token.end()
            key = keys[-1]
        elif kind == "key":
            key = token[kind]
        else:
            entries.append((key, *token.span(kind)))
    return entries, len(text)


def _in_element(text: str, name_start: int, name_end: int) -> tuple[list[Entry], int]:
    end = text.find(f"</{text[name_start:name_end]}>", name_end, name_end + _LONGEST_ELEMENT)
    if end < 0:
        return [], name_end
    return [(each["key"], *each.span("value")) for each in compiled(_ELEMENT).finditer(text, name_end, end)], end


def _in_lines(text: str, name_start: int, name_end: int, *, is_section: bool) -> tuple[list[Entry], int]:
    """Return the entries that are indented or listed under the name, or that stand in its section of an INI file."""
    line_start, end = line_around(text, name_start)
    own_start = past_prefix(text, line_start)
    has_prefix, before = own_start > line_start, text[own_start:name_start]
    if is_section and not before.endswith("["):
        return [], end
    depth = len(before) - len(before.lstrip(" \t-"))
    only_listed = not is_section and not compiled(r"""[\s-]*+["']?$|.*["']$""").match(before)
    entries = []
    for start, stop in lines_after(text, end):
        start = past_prefix(text, start) if has_prefix else start
        line = text[start:stop]
        content = line.lstrip()
        indent, is_item = len(line) - len(content), bool(compiled(r"[-*] |\d{1,3}\. ").match(content))
        if is_section:
            is_inside = bool(content) and not content.startswith("[")
        else:
            is_inside = (is_item and indent >= depth) or (indent > depth and not only_listed)
        if not is_inside:
            break
        end = stop
        if entry := compiled(_ENTRY).match(text, start, stop):
            entries.append((entry["key"] or "", *entry.span("value")))
    return entries, end


def in_record(text: str, mention: Mention) -> Iterator[Place]:
    """Find the value of a record such as `{"name": "DB_PASSWORD", "type": "text", "value": "..."}`, in any order."""
    if not text.startswith(('"', "'", "<", "\n", "\r", "]", " --", " field", " input"), mention.end):
        return
    naming = compiled(_NAMING_FIELD).search(text, max(0, mention.start - 60), mention.start)
    if naming is None:
        return
    field = _field_after(text, mention.end) or _field_before(text, naming.start())
    if field and mention.accepts(
        field["value"], is_certain=bool(field["quote"]) and text.startswith(field["quote"], field.end())
    ):
        yield Place(*field.span("value"), ASSIGNED)


def _field_after(text: str, start: int) -> re.Match[str] | None:
    near = compiled(_VALUE_FIELD).search(text, start, start + _RECORD_REACH)
    if near is None or compiled(_END_OF_RECORD).search(text, start, near.end()):
        return None
    return compiled(_VALUE_FIELD).match(text, near.start())  # The whole value, which may go on past the reach.


def _field_before(text: str, end: int) -> re.Match[str] | None:
    fields = list(compiled(_VALUE_FIELD).finditer(text, max(0, end - _RECORD_REACH), end))
    return fields[-1] if fields and not compiled(_END_OF_RECORD).search(text, fields[-1].end(), end) else None


def in_kubernetes_secrets(text: str) -> Iterator[Place]:
    """Find the values under `data` and `stringData` in each manifest of `kind: Secret`, whatever their names."""
    if not compiled(_KIND_SECRET).search(text):
        return
    starts = [0, *(each.start() for each in compiled("apiVersion").finditer(text)), len(text)]
    for start, end in pairwise(starts):  # kubectl sorts `data` before `kind`.
        manifest, at = text[start:end], 0
        is_secret = compiled(_KIND_SECRET).search(manifest)
        while is_secret and (field := compiled(_DATA_FIELD).search(manifest, at)):
            entries, at = _entries_under(manifest, *field.span())
            values = [(first, last) for _, first, last in entries if could_be_password(manifest[first:last])]
            yield from (Place(start + first, start + last, ASSIGNED) for first, last in values)
