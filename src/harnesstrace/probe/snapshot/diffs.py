"""Writes two values, or two lists of steps, as a short unified diff."""

import difflib
import json
from collections.abc import Iterable, Iterator
from typing import Any, Final

from rapidfuzz.distance import Prefix

from harnesstrace.probe.snapshot.behaviour import Sent, Step
from harnesstrace.probe.snapshot.wildcards import has_wildcard, matches

_MOST_LINES: Final = 24
_WIDEST: Final = 200
_MOST_COMPARED: Final = 2_000
"""Lines, from the first that differs. No more would be shown."""


def lines_of(value: Any) -> list[str]:
    if value is None:
        return []
    return value.split("\n") if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False).split("\n")


def lines_of_steps(steps: Iterable[Step]) -> list[str]:
    found = []
    for step in steps:
        if isinstance(step, Sent):
            found.append(f"request, which ends with {''.join(lines_of_steps(step.messages[-1:])[:1]) or 'nothing'}")
        else:
            text = step.value if isinstance(step.value, str) else json.dumps(step.value, ensure_ascii=False)
            found += f"{step.label}: {text}".replace("\n", "\n  ").split("\n")
    return found


def diff(old: list[str], new: list[str]) -> list[str]:
    """Return lines that begin with `-`, `+` or a space. Lines that differ only by a wildcard are equal."""
    patterns = [line for line in dict.fromkeys(old) if has_wildcard(line)][:_MOST_LINES]
    new = [next((each for each in patterns if matches(each, line)), line) for line in new]
    start = max(0, Prefix.similarity(old, new) - 1)
    window = slice(start, start + _MOST_COMPARED)
    lines = list(_hunks(old[window], new[window]))
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], " …"]


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for number, hunk in enumerate(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(1)):
        if number:
            yield " …"
        for tag, a, b, c, d in hunk:
            if tag == "equal":
                yield from (f" {_clipped(line)}" for line in old[a:b])
                continue
            # A long line is shown from just before its first difference.
            alike = [Prefix.similarity(*pair) for pair in zip(old[a:b], new[c:d], strict=False)]
            for sign, lines in (("-", old[a:b]), ("+", new[c:d])):
                shown = lines[: _MOST_LINES // 2]
                yield from (sign + _clipped(line, *alike[at : at + 1]) for at, line in enumerate(shown))
                if len(shown) < len(lines):
                    yield f"{sign}… and {len(lines) - len(shown)} more"


def _clipped(line: str, differs_at: int = 0) -> str:
    start = differs_at - _WIDEST // 4 if differs_at > _WIDEST * 3 // 4 else 0
    return "…" * bool(start) + line[start : start + _WIDEST] + "…" * (len(line) > start + _WIDEST)
