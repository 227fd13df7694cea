"""The subject of the truncation criteria: a result that did not reach the model whole."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.align.call_views import result_alignment, swapped_with
from harnesstrace.align.commands import commands_of, lingers
from harnesstrace.align.diff.alignment import Alignment, Fate
from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.texts import align_texts
from harnesstrace.align.notices.harness_text import fresh_text, loss_notice
from harnesstrace.align.notices.wording import Disclosure, phrase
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


class Cut(Struct, frozen=True):
    call: ToolCall
    source: Citable
    shown: Shown
    alignment: Alignment
    notice: Disclosure
    is_measured: bool = True
    """All of the source is recorded as the harness had it, so the size of the loss is known."""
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
    return Cut(call, origin, shown, found, notice)


def is_offloaded(call: ToolCall) -> bool:
    """Return whether the result was replaced by a shorter notice that says so."""
    found, shown = result_alignment(call), call.shown
    if found is None or shown is None or not shown.has_call_id or len(found.cut_text) <= size_of(shown.content):
        return False
    return loss_notice(call, found) is Disclosure.YES


def _cut_output(call: ToolCall, shown: Shown) -> Cut | Finding | None:
    """Find a cut that a shell tool made in its command's output, which counts as the harness's doing."""
    if not (commands := commands_of(call)):
        return None
    process = commands[-1]
    if shown.text is None:
        return no_content(shown)
    if process.partial and lingers(process, call):
        return None  # The result reports on a job, and is not its output.
    found = [_cut_stream(call, shown, process, name) for name in ("stdout", "stderr")]
    return next((each for each in found if isinstance(each, Cut)), found[0] or found[1])


def _cut_stream(call: ToolCall, shown: Shown, process: Process, name: str) -> Cut | Finding | None:
    output, other = (process.stdout, process.stderr) if name == "stdout" else (process.stderr, process.stdout)
    is_whole = name not in process.partial and name not in process.skipped
    found = align_texts(output, shown.text or "") if isinstance(output, str) and output.strip() else None
    if (
        found is None
        or found.fate is not Fate.CUT
        or found.kept < _LEAST_OF_A_COMMAND
        or not (found.head or found.tail)
    ):
        if is_whole or process.timed_out or (name == "stderr" and not output):
            return None
        return unknown("only a part of the command's output was seen, so a cut cannot be ruled out", process, shown)
    found = replace(found, added=tuple(text_around(piece, other) for piece in found.added))
    notice = loss_notice(call, found, shown.adjacent_text)
    if process.in_shell and notice is not Disclosure.YES and len(found.cut_text) <= _MOST_OF_A_SHELL:
        return unknown("the text that was left out may be the shell's own, and not the command's", process, shown)
    return Cut(call, process, shown, found, notice, is_whole and not process.terminal, name not in process.partial)
