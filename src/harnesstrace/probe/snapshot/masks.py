"""Takes out of a text what must not be stored, and what differs by the day or by the machine."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

from harnesstrace.redaction import PLACEHOLDER, Redactor
from harnesstrace.wire.jsontext import dumps, encodable, loads_or

_MONTH: Final = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_WEEKDAY: Final = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?\b"
_DAY: Final = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK: Final = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[APap][Mm]\b)?(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|[A-Z]{1,3}T)\b)?"
_DATES: Final = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d/\d\d/\d\d",
    r"\d{4}年\d\d?月\d\d?日",
    r"20\d\d[01]\d[0-3]\d(?:[-_T]?\d{6}Z?)?",
    rf"{_MONTH}\.? +{_DAY}(?: {_CLOCK})?(?:,? \d{{4}})?",
    rf"{_DAY}(?: of)?[ -]{_MONTH}\b(?:[.,]?[ -]\d{{4}})?",
    rf"{_MONTH},? \d{{4}}",
)
_DATE: Final = rf"(?:{_WEEKDAY},? )?(?:{'|'.join(_DATES)})(?!\d)(?:(?:T|,? (?:at )?){_CLOCK})?(?:,? \(?{_WEEKDAY}\)?)?"
_BY_FORM: Final = (
    # After a hyphen, a date is part of a name such as a model's.
    (re.compile(rf"(?:(?<![A-Za-z\d.-])|(?<=\\n))(?=[\dA-Z]){_DATE}"), "<time>"),
    (re.compile(rf"\b(?=\d\d?:\d\d:\d\d){_CLOCK}|\b1[7-9]\d{{8}}(?:\d{{3}}){{0,3}}(?:\.\d+)?\b"), "<time>"),
    # A weekday, an hour or a year alone is often a fixed fact.
    (re.compile(rf"\b((?i:today|now|time|day|year|it)(?: is|'s|:) )(?:{_WEEKDAY}|{_CLOCK}|20\d\d\b)"), r"\1<time>"),
    (re.compile(r"(?<=\bat )0x[0-9a-f]{6,}"), "<address>"),
    (re.compile(r"(?<=127\.0\.0\.1:)\d+"), "<port>"),
    (re.compile(r"(?<![\w./<>-])/[\w./-]*/(?:site|dist)-packages"), "<packages>"),
)
_DURATION: Final = re.compile(r"\b(?:\d+\.\d+ ?(?:s|secs?|seconds?)|\d+(?:\.\d+)? ?ms)\b")


class Masks:
    def __init__(self, redact: Iterable[str] = ()) -> None:
        """`redact` is the project's setting."""
        self._redactor = Redactor(redact)
        self._known: dict[str, str] = {}
        """Each request repeats the texts of the one before."""
        temporary = f"{re.escape(str(Path(tempfile.gettempdir()).resolve()))}|/tmp"
        self._folders = [
            (re.compile(rf"(?<![\w./-]){re.escape(str(Path.cwd()))}(?![\w-])"), "<project>"),
            (re.compile(rf"(?<![\w.>-])(?:{temporary})(?:/probe-\w{{8}})?/[\w.-]+"), "<temp>"),
            (re.compile(rf"(?<![\w./>-]){re.escape(str(Path.home()))}(?![\w-])"), "<home>"),
        ]

    def text(self, text: str) -> str:
        if text not in self._known:
            masked = PLACEHOLDER.sub("<redacted>", self._redactor(encodable(text), b"snapshot"))
            for pattern, mask in (*_BY_FORM, *self._folders):
                masked = pattern.sub(mask, masked)
            self._known[text] = masked
        return self._known[text]

    def outcome(self, text: str) -> str:
        """Mask a result, an error or a program's output, in which a duration was measured and not set."""
        return _DURATION.sub("<time>", self.text(text))

    def data(self, value: Any) -> Any:
        """Mask JSON. It is redacted whole, since a field's name may be all that tells of a secret."""
        return self._in_data(loads_or(self._redactor(encodable(dumps(value)), b"snapshot")))

    def _in_data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(name): self._in_data(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self._in_data, value))
        if isinstance(value, int | float) and self.text(str(value)) == "<time>":
            return "<time>"
        return self.text(value) if isinstance(value, str) else value
