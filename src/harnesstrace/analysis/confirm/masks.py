"""Keeps from a provider what the harness kept from it on purpose, when `confirm` restores what a defect took away.

The harness's own filter cannot be run. Its effect is read from the run and applied to the restored text. Where it
cannot be generalized, as with people's names, nothing that was never sent is sent.
"""

import json
import re
from typing import Any, Final

from harnesstrace.align.notices.wording import wording_of
from harnesstrace.analysis.confirm.substitutions import LONGEST, Substitution, substitutions, words_of
from harnesstrace.redaction import PLACEHOLDER, personal
from harnesstrace.redaction.layout.plain_text import PlainText
from harnesstrace.runs.model.run import Run
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Content

MASK: Final = "[masked]"
_MASK_LIKE: Final = re.compile(r"[\[<{][A-Z][A-Z\d_ ]{1,40}[\]>}]|\b[A-Z]{3,20}_\d|[Xx#•]{3}")
_CODE: Final = re.compile(r"[A-Z./+-]*+\d[A-Z\d./+-]*+")
_LONG_NUMBER: Final = re.compile(
    r"(?<![^\W_])(?<![./-])(?!\d{4}-\d\d-\d\d|\d++\.\d)"
    r"(?:\d(?:[-/]?\d){8,30}|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}[A-Z\d]{0,3})\b"
    r"|(?<=\\[nt])\d(?:[-/]?\d){8,30}\b"
)
"""A national ID, an account number or an IBAN."""


class Masks:
    """What a run shows of how its harness masks text."""

    def __init__(self, run: Run) -> None:
        self._wording = wording_of(run)
        self._replacements: dict[str, str] = {}
        self._withheld: set[str] = set()
        """The words that were masked or removed."""
        self._removed_fields: set[str] = set()
        self._has_unread_mask = False

    def learn(self, source: Content | None, shown: Content | None, *, any_change: bool = False) -> None:
        """Note what was masked between a text and its next view.

        With `any_change`, a change counts even if it does not look like a mask, since the defect is only a cut.
        """
        if not isinstance(source, str) or not isinstance(shown, str) or source == shown:
            return
        fields = _fields_of(loads_or(source))
        source, shown = (PLACEHOLDER.sub(r"[\1]", PlainText(text).text) for text in (source, shown))
        found, rest = substitutions(source, shown)
        if self._is_a_mask(rest):
            if len(words_of(rest.before)) <= LONGEST:
                found.append(rest)
            elif any_change or self._wording.tells(rest.after, "mask"):
                self._has_unread_mask = True
        visible = set(words_of(shown))
        for each in found:
            missing = [word for word in words_of(each.before) if word not in visible]
            is_mask = self._is_a_mask(each)
            if not is_mask and self._tells_of_a_cut(each.after):
                continue
            if removed := fields.intersection(missing):
                self._removed_fields |= removed
            elif missing and (is_mask or any_change):
                self._withheld.update(missing)
                self._replacements.setdefault(each.before.strip(), each.after.strip())
        if not words_of(rest.after) and len(words_of(rest.before)) <= LONGEST and not any_change:
            self._removed_fields |= fields.intersection(words_of(rest.before)) - visible

    def reapplied_to(self, text: str) -> str:
        """Mask in a text the values that the harness masked, each with the harness's own replacement."""
        if not self._replacements:
            return text
        values = "|".join(map(re.escape, sorted(self._replacements, key=len, reverse=True)))
        return re.sub(rf"(?:(?<!\w)|(?<=\\[nt]))(?:{values})(?!\w)", lambda match: self._replacements[match[0]], text)

    def applied_to(self, text: str, already_sent: str) -> str | None:
        """Mask a text that was never sent. Return None if it may hold more of what the harness masks.

        Addresses and long numbers are masked in any case, since the harness may mask them only in the part that it cut.
        """
        codes = [word for word in self._withheld if _CODE.fullmatch(word)]
        others = [word for word in self._withheld.difference(codes) if "@" not in word]
        if others or self._has_unread_mask:
            return None
        text = self.reapplied_to(self._without_removed_fields(text))
        spans = [(place.start, place.end) for find in personal.SETS.values() for place in find(text)]
        spans += [match.span() for match in _LONG_NUMBER.finditer(text)]
        for shape in {_shape_of(code) for code in codes}:
            spans += [match.span() for match in re.finditer(shape, text)]
        keep = [match.span() for match in PLACEHOLDER.finditer(text)]
        return _masked(text, spans, keep, already_sent)

    def _without_removed_fields(self, text: str) -> str:
        data = loads_or(text) if self._removed_fields else None
        return json.dumps(_without(data, self._removed_fields), ensure_ascii=False) if _fields_of(data) else text

    def _is_a_mask(self, change: Substitution) -> bool:
        if self._wording.tells(change.after, "mask"):
            return True
        new_masks = (each for each in _MASK_LIKE.findall(change.after) if each not in change.before)
        return any(not self._tells_of_a_cut(each) for each in new_masks)

    def _tells_of_a_cut(self, text: str) -> bool:
        return "..." in text or "…" in text or self._wording.tells(text, "cut")


def _shape_of(code: str) -> str:
    """Return a pattern for values of the same form: digits for its digits, and capitals for its capitals."""
    if code.isdigit():
        return rf"(?<!\d)\d{{{len(code)}}}(?!\d)"
    pieces = re.findall(r"\d+|[A-Z]+|.", code)
    return r"(?<![A-Z\d])" + "".join(
        r"\d++" if each.isdigit() else "[A-Z]++" if each.isalpha() else re.escape(each) for each in pieces
    )


def _masked(text: str, spans: list[tuple[int, int]], keep: list[tuple[int, int]], already_sent: str) -> str:
    """Replace the spans, but for those inside one to keep, and values that the provider has been sent anyway."""
    kept = {at for span in keep for at in range(*span)}
    sent = set(words_of(already_sent))
    pieces, done = [], 0
    for start, end in sorted(spans):
        value = text[start:end]
        if start in kept or (sent.issuperset(words_of(value)) and value in already_sent):
            continue
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _fields_of(data: Any) -> set[str]:
    if isinstance(data, dict):
        return set(data).union(*map(_fields_of, data.values()))
    return set().union(*map(_fields_of, data)) if isinstance(data, list) else set()


def _without(data: Any, fields: set[str]) -> Any:
    if isinstance(data, dict):
        return {name: _without(value, fields) for name, value in data.items() if name not in fields}
    return [_without(item, fields) for item in data] if isinstance(data, list) else data
