"""Keeps what a generator yields, and finds its result in that. Other items may be progress for the screen."""

from collections import deque
from itertools import pairwise
from typing import Any, Final

from harnesstrace.capture.spans.describe import describe
from harnesstrace.semconv import ValueType
from harnesstrace.wire import quoting

Described = tuple[str, ValueType]
_LAST_ITEMS: Final = 4
"""The result is the last item, or is followed by a few events such as "done"."""
_MOST_CHARACTERS: Final = 4 << 20
"""Of texts that may be the pieces of one result. A longer result is not recorded."""
_SEPARATORS: Final = ("", "\n", "\n\n")


class Yielded:
    def __init__(self) -> None:
        self._last: deque[Described] = deque(maxlen=_LAST_ITEMS)
        self._pieces: list[str] = []
        self._characters = 0

    def __bool__(self) -> bool:
        return bool(self._last)

    def add(self, item: Any) -> None:
        if item is None:
            return
        self._last.append(describe(item))
        if type(item) is not str or self._characters > _MOST_CHARACTERS:
            return
        if len(self._pieces) == 1 and item.startswith(self._pieces[0]) and item != self._pieces[0]:
            self._pieces, self._characters = [], 0  # Each item is all of the text so far.
        self._pieces.append(item)
        self._characters += len(item)

    def result_in(self, shown: str, arguments: str) -> Described | None:
        """Return the joined texts if the model is shown two of them in a row, or else the last item shown."""
        ends = [*pairwise(self._pieces[:2]), *pairwise(self._pieces[-2:])]
        for separator in _SEPARATORS:
            if any(one.strip() and (one + separator + other).strip() in shown for one, other in ends):
                is_whole = self._characters <= _MOST_CHARACTERS
                return (separator.join(self._pieces), ValueType.TEXT) if is_whole else None
        return next((each for each in reversed(self._last) if quoting.comes_from(shown, each[0], arguments)), None)
