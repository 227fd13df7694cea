"""Finds what the harness itself told the model about a call, apart from the tool's words and from boilerplate."""

import re
from collections.abc import Iterable
from typing import Final

from harnesstrace.align.call_views import argument_alignment, result_alignment
from harnesstrace.align.commands import commands_of
from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.notices.amounts import gives_the_loss
from harnesstrace.align.notices.wording import Disclosure, ends_of, informative_words, wording_of
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.wire.messages import Content

_NEAR: Final = 400
"""How far from the result's own text a notice is looked for."""
_DIGITS: Final = re.compile(r"\d+")


@once
def harness_text(call: ToolCall) -> str:
    """Return the shown text that is neither the tool's result nor its exception's message."""
    text = (call.shown.text or "") if call.shown else ""
    if (found := result_alignment(call)) is not None:
        return found.own_text
    origin = call.origin
    return text_around(text, origin.fault.message) if origin and origin.fault else text


def names_of(call: ToolCall) -> tuple[str, ...]:
    """Return the call's name, id and arguments, which a message may repeat without telling the model anything."""
    return (call.name, call.asked.id or "", str(call.asked.raw)) if call.asked else (call.name,)


def read_about(call: ToolCall, text: str, *kinds: str, besides: Iterable[str] = ()) -> Disclosure:
    return wording_of(call.run).read(text, *kinds, known=names_of(call), besides=besides)


def says_nothing(call: ToolCall, text: str) -> bool:
    return not informative_words(text, *names_of(call))


@once
def _boilerplate(run: Run) -> set[str]:
    """Return the lines that the harness also adds where it lost and changed nothing."""
    lines: set[str] = set()
    for call, shown in run.answered:
        found, arguments = result_alignment(call), argument_alignment(call)
        if found is not None and found.whole and (arguments is None or arguments.whole) and not commands_of(call):
            lines.update(_lines((*found.added, shown.adjacent_text if isinstance(shown.adjacent_text, str) else "")))
    # Text beside a sound result may be the note on a parallel call's.
    return lines - set(_lines(str(shown.adjacent_text) for call, shown in run.answered if _is_beside_a_loss(call)))


def _is_beside_a_loss(call: ToolCall) -> bool:
    found = result_alignment(call)
    return found is not None and not found.whole and call.asked is not None and len(call.asked.request.calls) > 1


def _lines(pieces: Iterable[str]) -> list[str]:
    return [line.strip() for piece in pieces for line in plain(ends_of(piece, _NEAR)).splitlines() if line.strip()]


@once
def _boilerplate_shapes(run: Run) -> set[str]:
    return {_DIGITS.sub("#", line) for line in _boilerplate(run)}


def fresh_text(run: Run, pieces: Iterable[str]) -> str:
    """Join the lines of these texts that are not the harness's boilerplate, which discloses nothing."""
    known = _boilerplate(run)
    return "\n".join(line for line in _lines(pieces) if line not in known)


def loss_notice(call: ToolCall, cut: Alignment, beside: Content = "") -> Disclosure:
    """Whether the harness told of this loss. `beside` is other new text in the request, which may be a user's."""
    run, text = call.run, fresh_text(call.run, cut.added)
    if gives_the_loss(text, cut) or wording_of(run).tells(text, "cut"):
        return Disclosure.YES
    if not cut.kept and wording_of(run).tells(text, "pointer"):  # The whole result was put elsewhere.
        return Disclosure.YES
    apart = fresh_text(run, [beside]) if isinstance(beside, str) else ""
    if is_set_off(apart) and wording_of(run).tells(apart, "cut"):
        return Disclosure.YES
    # A line that differs from the boilerplate only in its figures is a clock or a counter.
    shapes = _boilerplate_shapes(run)
    rest = "\n".join(line for line in (*text.splitlines(), *apart.splitlines()) if _DIGITS.sub("#", line) not in shapes)
    return Disclosure.NO if read_about(call, rest, "cut") is Disclosure.NO else Disclosure.UNCLEAR
