"""Aligns what a command printed with the result that the model was shown."""

import re
from typing import Final

from msgspec.structs import replace

from harnesstrace.align.commands import commands_of, script_of, texts_given
from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.diff.sequences import ANCHOR, start_in
from harnesstrace.align.diff.texts import align_texts
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.wire.shell_output import as_displayed, before_sentinels

_LABEL: Final = re.compile(r"(?:^|(?<=\\n))(?:\[std(?:out|err)\]|std(?:out|err):) ", re.IGNORECASE | re.MULTILINE)
_LONE_RETURN: Final = re.compile(r"\r(?![\r\n])")


def without_labels(text: str) -> str:
    """Remove the stream's name where a tool has put it before a line."""
    return _LABEL.sub("", text)


@once
def outputs_of(call: ToolCall) -> list[str]:
    """Return the streams of the call's last command, without what the tool made the shell print around them."""
    process = commands_of(call)[-1]
    outputs = [text for text in (process.stdout, process.stderr) if isinstance(text, str)]
    script = script_of(process)
    if command := max((text.strip() for text in texts_given(call) if text.strip() in script), key=len, default=""):
        before, _, after = script.partition(command)
        if "echo " in before + after or "printf " in before + after:
            typed = f"{before}\n{command}{after}"
            outputs = [before_sentinels(text, typed, command).text for text in outputs]
    return [text for text in outputs if text.strip()]


def losses(call: ToolCall, shown: str) -> list[Alignment]:
    """Align each stream of which something is missing. `added` holds neither the other stream nor the command."""
    outputs, found = outputs_of(call), []
    for output in outputs:
        each = _align(output, shown)
        if each.lost or (not each.whole and 2 * len(shown) < len(output)):
            others = [other for other in outputs if other is not output]
            added = (_without_command(call, text_around(piece, *others)) for piece in each.added)
            found.append(replace(each, added=tuple(added)))
    return found


def wrapping(call: ToolCall, shown: str) -> str:
    """Return what the tool put around the command's output."""
    return _without_command(call, text_around(shown, *outputs_of(call)))


def _align(output: str, shown: str) -> Alignment:
    if not _LABEL.search(output):
        shown = without_labels(shown)
    if "\x1b" in output and "\x1b]" not in plain(shown):
        output = as_displayed(output)
    if "\r" not in output or not _LONE_RETURN.search(output):
        return align_texts(output, shown)
    # A progress bar writes over its line. A tool may pass on each state as a line, or only the last.
    last_states = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    shown = _LONE_RETURN.sub("\n", plain(shown))
    every, last = align_texts(_LONE_RETURN.sub("\n", output), shown), align_texts(last_states, shown)
    return every if every.kept > last.kept + output.count("\r") or not every.lost else last


def _without_command(call: ToolCall, text: str) -> str:
    """Remove the command where the result repeats it, since its words and figures would pass for a notice."""
    text, command = plain(text), plain(max(texts_given(call), key=len, default=""))
    at, size = start_in(command, text)
    if size < ANCHOR:
        return text
    rest = text[at + size :]
    return text[:at] + (rest.removeprefix("...").removeprefix("…") if size < len(command) else rest)


def joined(found: list[Alignment]) -> Alignment:
    """Treat the losses of both streams as one cut: a tool may have joined the streams before it cut them."""
    first, last = found[0], found[-1]
    if first is last:
        return first
    added = first.added + tuple(piece for piece in last.added if piece not in first.added)
    ends = {"head": first.head or last.head, "tail": first.tail or last.tail}
    return replace(first, kept=first.kept + last.kept, lost=first.lost + last.lost, added=added, **ends)
