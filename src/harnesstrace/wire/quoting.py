"""Says whether a text that the model was shown comes from a tool's result, however that was cut or encoded."""

import heapq
import re
from typing import Final

from harnesstrace.wire.jsontext import loads_or, strings_in

_ESCAPED: Final = re.compile(r"\\u([0-9a-fA-F]{4})")
_NOT_A_LETTER: Final = re.compile(r"\\[nrtbf]|[^\w\\]+|[\\_]|[\U00010000-\U0010ffff]")
_SAMPLE: Final = 24
"""So many letters and digits do not come again by chance."""
_LEAST: Final = 10
"""A shorter result, such as `ok`, may be a word of any text. It counts only where it is most of what was shown."""
_LONG_SAMPLE: Final = 400
"""The results of two users may share a heading or their first keys, but hardly so many letters."""
_MOST_TEXTS: Final = 4
"""Of a result object's texts, only the longest are looked for."""
_END: Final = 4000
"""Only this much of each end of a text is read."""


def quotes(shown: str, result: str) -> bool:
    """Say whether `shown` holds the start or the end of `result`."""
    if shown == result:
        return True
    held, source = _letters(shown), _letters(result)
    if len(source) < _LEAST:
        return bool(source) and source in held and len(held) <= 2 * len(source) + len("result")
    if len(held) >= _LEAST and source.startswith(held):
        return True
    return source[:_SAMPLE] in held or source[-_SAMPLE:] in held


def is_copy(shown: str, result: str) -> bool:
    """Say whether `shown` holds all of `result`, or is little but a cut of it. Another user's result is neither."""
    held, source = _letters(shown), _letters(result)
    if min(len(held), len(source)) < _LEAST:
        return shown == result
    if source in held or source.startswith(held):
        return True
    # A cut may end in a notice. Texts of about one length that end differently are two results.
    return len(source) * 4 >= len(held) * 5 and source.startswith(held[: max(_LEAST, len(held) * 4 // 5)])


def quotes_at_length(shown: str, result: str) -> bool:
    """Say whether `shown` holds all of `result`, a cut of it, or a long stretch of its start or its end."""
    held, source = _letters(shown), _letters(result)
    return source[:_LONG_SAMPLE] in held or source[-_LONG_SAMPLE:] in held or is_copy(shown, result)


def quotes_text_of(shown: str, result: str, arguments: str) -> bool:
    """Say whether `shown` quotes a text inside a JSON result."""
    return any(quotes(shown, text) for text in _texts_inside(result, arguments))


def copies_text_of(shown: str, result: str, arguments: str) -> bool:
    """Say whether `shown` is a copy of a text inside a JSON result, other than a label such as a path or a state."""
    least = min(_LONG_SAMPLE, len(_letters(shown)) // 4)
    return any(len(_letters(text)) >= least and is_copy(shown, text) for text in _texts_inside(result, arguments))


def _texts_inside(result: str, arguments: str) -> list[str]:
    """Return the longest texts of a JSON result, other than those that repeat the call's arguments."""
    if not result.startswith(("{", "[")):
        return []
    asked = _letters(arguments)
    texts = heapq.nlargest(_MOST_TEXTS, strings_in(loads_or(result, None)), key=len)
    return [text for text in texts if _letters(text) not in asked]


def comes_from(shown: str, result: str, arguments: str) -> bool:
    """Say whether `shown` quotes a result, or a text inside it."""
    return quotes(shown, result) or quotes_text_of(shown, result, arguments)


def _letters(text: str) -> str:
    """Drop the quotes, escapes and layout in which two encodings of one value differ."""
    if len(text) > 2 * _END:
        text = text[:_END] + text[-_END:]
    return _NOT_A_LETTER.sub("", _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), text)).lower()
