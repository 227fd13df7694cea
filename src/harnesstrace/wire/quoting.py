"""Says whether a text that the model was shown comes from a tool's result, however that was cut or encoded."""

import re
from typing import Final

_ESCAPED: Final = re.compile(r"\\u([0-9a-fA-F]{4})")
_NOT_A_LETTER: Final = re.compile(r"\\[nrtbf]|[^\w\\]+|[\\_]|[\U00010000-\U0010ffff]")
_SAMPLE: Final = 24
"""So many letters and digits do not come again by chance."""
_LEAST: Final = 10
"""A shorter result, such as `ok`, may be a word of any text. It counts only where it is most of what was shown."""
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
    return source in held or source.startswith(held[: max(_LEAST, len(held) * 4 // 5)])


def _letters(text: str) -> str:
    """Drop the quotes, escapes and layout in which two encodings of one value differ."""
    if len(text) > 2 * _END:
        text = text[:_END] + text[-_END:]
    return _NOT_A_LETTER.sub("", _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), text)).lower()
