import re
from typing import Final

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, seen, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.semconv import ValueType

_ESCAPE: Final = re.compile(r"\\(?<!\\\\)(?:\\*+(?:u[0-9a-fA-F]{4}|x[89a-fA-F][0-9a-fA-F])|\\{2,}+[\"n])|&#\d{3,6};")
_FEWEST: Final = 10
"""Escapes. Fewer are a name or a symbol, which a model still reads."""
_SHARE: Final = 0.4
"""Of the text. Escaped accents in a Latin script stay below this, and any other script is far above it."""


def _escaped(text: str) -> int:
    """Count the characters in escape sequences, or return 0 if there are only a few."""
    found = _ESCAPE.findall(text)
    return sum(map(len, found)) if len(found) >= _FEWEST else 0


def _is_a_mass(text: str) -> bool:
    if "\\" not in text and "&" not in text:
        return False
    least = _SHARE * len(text)
    at_most = len(r"\u0000") * text.count("\\") + len("&#000000;") * text.count("&")
    return at_most > least and _escaped(text) > least


def _needs_care(call: ToolCall) -> bool:
    if call.shown is None or (call.result is not None and call.result.type is ValueType.BYTES):
        return False
    text = text_shown(call)
    return (
        _is_a_mass(text)
        or _is_a_mass(str(call.echo and call.echo.content))
        or (call.result is not None and not text.isascii())
    )


@criterion("tools/result-legible", Severity.LOW, on=ToolCall, when=_needs_care, advice=True)
def result_legible(call: ToolCall) -> Finding:
    """Text reaches the model as readable text, and not as escape sequences.

    Escapes cost several times the tokens, and models read them badly. Those that the tool itself wrote do not count.

    Fix: encode a result once, with `ensure_ascii=False`.
    """
    told = str(call.echo and call.echo.content)
    if _is_a_mass(told) and not _escaped(str(asked_of(call).raw)):
        back = Citation(seen(call.shown, View.SHOWN).request.span_id, View.SHOWN, told)
        return failed("the model's own arguments came back to it as escapes", call, back)
    text, source = text_shown(call), str(seen(call.result, View.RAN).content)
    if _is_a_mass(text) and not _escaped(source):
        return failed("a result reached the model as escapes", call.origin, call.shown)
    return passed()
