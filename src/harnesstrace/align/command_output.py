"""Aligns what a command printed with the result that the model was shown."""

import os
import re
from typing import Final

from msgspec.structs import replace

from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.diff.texts import align_texts
from harnesstrace.runs.model.steps import Process

_LABEL: Final = re.compile(r"(?:^|(?<=\\n))(?:\[std(?:out|err)\]|std(?:out|err):) ", re.IGNORECASE | re.MULTILINE)
_LINK_OR_TITLE: Final = re.compile(r"\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")


def without_labels(text: str) -> str:
    """Remove the stream's name where a tool has put it before a line."""
    return _LABEL.sub("", text)


def outputs_of(process: Process) -> list[str]:
    return [text for text in (process.stdout, process.stderr) if isinstance(text, str) and text.strip()]


def losses(process: Process, shown: str) -> list[Alignment]:
    """Align each stream of which something is missing. `added` holds neither the other stream nor the command."""
    outputs, found = outputs_of(process), []
    for output in outputs:
        each = _align(output, shown)
        if each.lost or (not each.whole and 2 * len(shown) < len(output)):
            others = [other for other in outputs if other is not output]
            added = (_without_command(text_around(piece, *others), process) for piece in each.added)
            found.append(replace(each, added=tuple(added)))
    return found


def wrapping(process: Process, shown: str) -> str:
    """Return what the tool put around the command's output."""
    return _without_command(text_around(shown, *outputs_of(process)), process)


def _align(output: str, shown: str) -> Alignment:
    if not _LABEL.search(output):
        shown = without_labels(shown)
    if "\x1b]" in output and "\x1b]" not in plain(shown):
        output = _LINK_OR_TITLE.sub("", output)
    return align_texts(output, shown)


def _without_command(text: str, process: Process) -> str:
    """Remove the command where the result repeats it, since its words and figures would pass for a notice."""
    if not isinstance(process.command, str):
        return text
    # The script of `bash -c`, as `shlex.join` has written it.
    script = process.command.replace("'\"'\"'", "'").partition("c '")[2].removesuffix("'")
    text = plain(text)
    for command in (plain(process.command), plain(script)):
        if command and command in text:
            text = re.sub(rf"(?<!\w){re.escape(command)}(?!\w)", " ", text)
        elif (at := text.find(command[:ANCHOR])) >= 0 and len(command) > ANCHOR:
            end = at + len(os.path.commonprefix([command, text[at:]]))
            text = text[:at] + text[end:].removeprefix("...").removeprefix("…")  # It was shortened.
    return text


def joined(found: list[Alignment]) -> Alignment:
    """Treat the losses of both streams as one cut: a tool may have joined the streams before it cut them."""
    first, last = found[0], found[-1]
    if first is last:
        return first
    added = first.added + tuple(piece for piece in last.added if piece not in first.added)
    ends = {"head": first.head or last.head, "tail": first.tail or last.tail}
    return replace(first, kept=first.kept + last.kept, lost=first.lost + last.lost, added=added, **ends)
