"""The subject of the truncation criteria: a result that did not reach the model whole."""

import re
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.align.call_views import result_alignment, swapped_with
from harnesstrace.align.command_output import joined, losses, outputs_of, wrapping
from harnesstrace.align.commands import commands_of, is_handed_on, lingers
from harnesstrace.align.diff.alignment import Alignment, Fate, Method
from harnesstrace.align.diff.decode import plain, words
from harnesstrace.align.notices.amounts import TOLERANCE
from harnesstrace.align.notices.harness_text import fresh_text, loss_notice
from harnesstrace.align.notices.wording import Disclosure, phrase, wording_of
from harnesstrace.criteria.requirements import is_unwatched
from harnesstrace.criteria.verdicts import Finding, missing, no_content, unknown
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citable, View
from harnesstrace.runs.model.run import Run, Shown, ToolCall
from harnesstrace.runs.model.steps import Process
from harnesstrace.wire.messages import size_of

OTHER_LOSSES: Final = (
    "tools/result-faithful",
    "tools/call-answered",
    "lifecycle/pending-not-final",
    "lifecycle/child-result-delivered",
)
"""These criteria are about particular losses, and so more specific than those about any cut."""
_LEAST_OF_A_COMMAND: Final = 100
"""A tool that passes on less of its command's output is reporting on it, and not cutting it."""
_MOST_OF_A_SHELL: Final = 1000
"""So many characters in the output of a shell that stays open may be prompts and echo that were not recognised."""
_LEAST_LIMIT: Final = 1000
"""Characters. No tool's limit is lower, so a shorter result is taken to be whole even if its source was not seen."""
_FIELD: Final = re.compile(r"[^,\n]+")


class Cut(Struct, frozen=True):
    call: ToolCall
    source: Citable
    shown: Shown
    alignment: Alignment
    notice: Disclosure
    is_measured: bool = True
    """All of the source is recorded as the harness had it, so the size of the loss is known."""
    has_markup: bool = False
    """The harness may have counted colours or escapes, which the alignment leaves out."""
    has_its_end: bool = True
    """The recorded source ends where the real one did."""

    @property
    def own_text(self) -> str:
        return fresh_text(self.call.run, self.alignment.added)


@once
def cuts(run: Run) -> list[Cut | Finding]:
    return [found for call, shown in run.answered if (found := _cut(call, shown))]


def _cut(call: ToolCall, shown: Shown) -> Cut | Finding | None:
    found, origin = result_alignment(call), call.origin
    if found is None or origin is None:
        if commands_of(call) and not (origin and origin.fault):
            return _cut_output(call, shown)
        return missing(View.RAN, shown) if is_unwatched(call) and not (origin and origin.fault) else None
    if found.fate is Fate.UNSEEN:
        return no_content(shown)
    if found.fate in (Fate.WHOLE, Fate.PROJECTED, Fate.UNCLEAR):
        return _cut_output(call, shown)
    if found.fate not in (Fate.CUT, Fate.REPLACED) or swapped_with(call) or call.modified:
        return None
    notice = loss_notice(call, found, shown.adjacent_text)
    if found.fate is Fate.REPLACED and not is_offloaded(call):
        return None
    definition = call.asked.definition if call.asked else None
    if notice is Disclosure.NO and definition and phrase("describes_a_cap").search(definition.description):
        notice = Disclosure.UNCLEAR
    result = call.result.content if call.result else None
    return Cut(call, origin, shown, found, notice, has_markup=isinstance(result, str) and "\x1b[" in result)


def is_offloaded(call: ToolCall) -> bool:
    """Return whether the result was replaced by a shorter notice that says so."""
    found, shown = result_alignment(call), call.shown
    if found is None or shown is None or not shown.has_call_id or len(found.cut_text) <= size_of(shown.content):
        return False
    return loss_notice(call, found) is Disclosure.YES


def _cut_output(call: ToolCall, shown: Shown) -> Cut | Finding | None:
    """Find a cut that a shell tool made in its command's output, which counts as the harness's doing."""
    if not (commands := commands_of(call)):
        if len(shown.text or "") >= _LEAST_LIMIT and phrase("shell_tool").search(call.name) and is_handed_on(call):
            return unknown("the command ran behind another program, such as tmux, so its output was not seen", shown)
        return None
    process = commands[-1]
    if shown.text is None:
        return no_content(shown)
    if process.partial and lingers(process, call):
        return None  # The result reports on a job, and is not its output.
    streams = losses(call, shown.text)
    if streams and (found := _cut_streams(call, shown, process, streams)):
        return found
    is_unseen = "stdout" in process.partial or process.skipped or (process.partial and process.stderr)
    if is_unseen and not process.timed_out:
        return unknown("only a part of the command's output was seen, so a cut cannot be ruled out", process, shown)
    return None


def _cut_streams(call: ToolCall, shown: Shown, process: Process, streams: list[Alignment]) -> Cut | Finding | None:
    found = joined(streams)
    if found.kept < _LEAST_OF_A_COMMAND and found.method is not Method.NOT_ALIGNABLE:
        return None
    found = replace(found, added=tuple(phrase("command_facts").sub(" ", piece) for piece in found.added))
    notice = _notice(call, found, shown)
    if notice is not Disclosure.YES and _is_masked(call, found):
        return None
    is_one_stretch = len(found.lost) == 2 * len(streams)
    is_cut = found.fate is Fate.CUT or len(found.cut_text) > found.kept  # A cut may run through a number.
    if not is_cut or not (found.head or found.tail or is_one_stretch):
        if notice is Disclosure.YES or 2 * len(shown.text or "") >= sum(map(len, outputs_of(call))):
            return None
        return unknown("the result holds a part of the command's output, in another form", process, shown)
    if process.in_shell and notice is not Disclosure.YES and len(found.cut_text) <= _MOST_OF_A_SHELL:
        return unknown("the text that was left out may be the shell's own, and not the command's", process, shown)
    is_measured = len(streams) == 1 and not (process.partial or process.skipped)
    has_markup = process.terminal or any(map(_has_markup, outputs_of(call)))
    return Cut(call, process, shown, found, notice, is_measured, has_markup, "stdout" not in process.partial)


def _is_masked(call: ToolCall, found: Alignment) -> bool:
    """Return whether each loss lies within a line, and a mask stands in its place."""
    masks = sum(wording_of(call.run).tells(piece, "mask") for piece in found.added)
    return 0 < len(found.lost) <= masks and all("\n" not in loss.text.strip() for loss in found.lost)


def _has_markup(text: str) -> bool:
    return len(plain(text)) < (1 - TOLERANCE / 2) * len(text)


def _notice(call: ToolCall, found: Alignment, shown: Shown) -> Disclosure:
    """Say whether the tool told of the cut. What it also says of commands that it did not cut tells nothing."""
    notice = loss_notice(call, found, shown.adjacent_text)
    if notice is not Disclosure.UNCLEAR:
        return notice
    usual = _usual_fields(call.run)
    fresh = (field for piece in found.added for field in _FIELD.findall(piece) if _shape(field) not in usual)
    return loss_notice(call, replace(found, added=("\n".join(fresh),)), shown.adjacent_text)


@once
def _usual_fields(run: Run) -> set[str]:
    fields: list[str] = []
    for call, shown in run.answered:
        if not shown.text or not commands_of(call) or commands_of(call)[-1].partial:
            continue
        if outputs_of(call) and not losses(call, shown.text):
            fields += _FIELD.findall(phrase("command_facts").sub(" ", wrapping(call, shown.text)))
    return set(map(_shape, fields))


def _shape(field: str) -> str:
    return " ".join(words(re.sub(r"\d+", "0", field)))
