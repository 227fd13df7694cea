"""Checks the amounts that a notice states against what was really lost."""

import json
import re
from typing import Final, NamedTuple

from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.notices.wording import phrase

TOLERANCE: Final = 0.1
"""A stated loss may be this far from the real one."""
_EXACT: Final = 0.02
"""A stated total may be this far off, for a wrapper or line ends. The amount that was kept is often near it too."""
_LONGEST_TOKEN: Final = 10
"""Characters, on average over a text. Tokenizers differ, and none comes near this."""
_NUMBER: Final = re.compile(r"(?<![\w.])\d{1,3}(?:[,._ \u202f]\d{3}){1,5}(?!\d)|(?<![\w.])\d{1,18}(?!\d)")
_BRACKETED: Final = re.compile(r"[\[<(][^\[\]<>()]{8,400}[\]>)]")
_MARKER: Final = re.compile(r"(?:[\[<(]|\.\.\.|…)[^\[\]<>()\n]{0,120}(?:[\]>)]|\.\.\.|…)")
_FEWEST_BY_CHANCE: Final = 10
"""A smaller number stands in many wrappers, so it must be exact to be about the loss."""
_PLACEHOLDER_OR_ITS_END: Final = re.compile(r"\[redacted:|^[\w:-]{0,40}[0-9a-f]{8}\]")


class Amount(NamedTuple):
    number: float
    unit: str
    """`char`, `byte`, `line`, another word, or nothing."""


def stated_losses(notice: str) -> list[Amount]:
    """Return each amount that a notice says was lost, leaving out totals, limits and amounts shown."""
    text, found = plain(notice), []
    for match in phrase("amount").finditer(text):
        before, after = text[max(0, match.start() - 30) : match.start()], text[match.end() : match.end() + 60]
        if phrase("no_loss_before").search(before):
            continue
        if phrase("loss_before").search(before) or phrase("loss_after").match(after):
            scale = (match[2] or "").lower()
            unit = phrase("unit").search(after[:32])
            count = float(re.sub("[,_]", "", match[1])) * {"k": 1e3, "m": 1e6}.get(scale[:1], 1)
            found.append(Amount(count, "byte" if scale.endswith("b") else unit[1].lower() if unit else ""))
    return found


def is_near(amount: Amount, cut: Alignment) -> bool | None:
    """Tell whether a stated amount is close to the real loss. Returns None if its unit cannot be counted here."""
    if amount.number == 0:
        return False
    text, items = cut.cut_text, sum(loss.items for loss in cut.lost)
    if _PLACEHOLDER_OR_ITS_END.search(text) and not items:
        return None  # The harness counted the secret, and we hold its placeholder.
    if amount.unit == "token":
        return len(text) / _LONGEST_TOKEN <= amount.number <= len(text) or None
    lines = text.count("\n")
    # A harness may count before or after it encodes the text.
    sizes = (len(text), max(len(text.encode(errors="replace")), len(json.dumps(text))))
    ranges = {"line": [(lines - 2, lines + 2)], "char": [sizes], "byte": [sizes], "": [sizes, (lines, lines)]}
    fitting = [(items, items)] if items else ranges.get(amount.unit, [])
    if any((1 - TOLERANCE) * low - 1 <= amount.number <= (1 + TOLERANCE) * high + 1 for low, high in fitting):
        return True
    counts_text = amount.unit in ("line", "char", "byte")
    return False if counts_text != bool(items) else None


def gives_the_loss(notice: str, cut: Alignment) -> bool:
    """Whether a number in the notice is the size of the loss or of the whole, which discloses it in any language."""
    text, items = cut.cut_text, sum(loss.items for loss in cut.lost)
    losses = (items,) if items else (len(text), text.count("\n"), text.strip().count("\n") + 1)
    whole = cut.total_items or len(text) + cut.kept

    def fits(number: int) -> bool:
        if number < _FEWEST_BY_CHANCE:
            return number > 1 and number in (*losses, whole)
        if any(abs(number - size) <= TOLERANCE * size for size in losses):
            return True
        is_nearer_than_the_rest = bool(items) or abs(number - whole) < abs(number - cut.kept)
        return abs(number - whole) <= _EXACT * whole and is_nearer_than_the_rest

    numbers = _NUMBER.findall(phrase("exit_code").sub(" ", notice))
    return any(fits(int(re.sub(r"\D", "", number))) for number in numbers)


def tells_of_uncounted_loss(text: str) -> bool:
    """Whether one of the notices in the text stands apart, and tells of a loss with no amount."""
    return any(phrase("loss_verb").search(each) and not stated_losses(each) for each in _BRACKETED.findall(text))


def markers(text: str) -> list[str]:
    """Return the lines of a result that look like a harness's note of a cut, and state an amount."""
    if not ("omitted" in text or "truncated" in text or "elided" in text):
        return []
    lines = (line.strip() for line in plain(text).splitlines())
    return [line for line in lines if _MARKER.fullmatch(line) and stated_losses(line)]
