"""Results that did not reach the model whole."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import says_nothing, without_siblings
from harnesstrace.runs import signals
from harnesstrace.runs.calls import Shown, ToolCall
from harnesstrace.runs.evidence import Citable, Citation, View
from harnesstrace.runs.fidelity import WHOLE, Comparison, Fate, compare
from harnesstrace.runs.steps import Value
from harnesstrace.runs.texts import plain, without
from harnesstrace.runs.whole_run import Run

_MORE_SPECIFIC = (
    "tools/result-faithful",
    "tools/call-answered",
    "lifecycle/pending-not-final",
    "lifecycle/child-result-delivered",
)
_DESCRIBES_A_CAP = re.compile(r"truncat|at most|up to \d|first \d|last \d|limited to|max\w* (?:of )?\d", re.IGNORECASE)
_LEAST_OF_A_COMMAND = 100


class _Cut(NamedTuple):
    call: ToolCall
    shown: Shown
    source: Citable
    how: Comparison


def _cuts(run: Run) -> Iterator[_Cut | Finding]:
    """Each result that was cut, and an unknown where the texts are not there to compare."""
    for call, shown in run.answered:
        how = call.fidelity
        if how is None or (how is WHOLE and not call.commands) or call.origin is None:
            continue
        if how.fate is Fate.UNSEEN or (call.commands and shown.text is None):
            yield no_content(shown)
        elif how.fate is Fate.WHOLE:
            yield from _cut_output(call, shown) if call.commands else ()
        elif not call.swapped_with and (how.fate is Fate.CUT or (how.fate is Fate.LOST and _is_offloaded(how, shown))):
            yield _Cut(call, shown, call.origin, replace(how, added=without_siblings(call, how.added)))


def _is_offloaded(how: Comparison, shown: Shown) -> bool:
    return shown.bound and len(how.omitted) > len(how.added) and how.disclosed


def _cut_output(call: ToolCall, shown: Shown) -> Iterator[_Cut]:
    """A shell tool that cuts its command's output is a part of the harness."""
    for process in call.commands[-1:]:
        how = compare(Value(process.stdout or ""), shown.content)
        if how.fate is Fate.CUT and how.kept >= _LEAST_OF_A_COMMAND and (how.head or how.tail):
            yield _Cut(call, shown, process, replace(how, added=without(how.added, process.stderr)))


def _is_disclosed(cut: _Cut) -> bool | None:
    if cut.how.disclosed or signals.CUT.search(str(cut.shown.beside)):
        return True
    definition = cut.call.asked.definition if cut.call.asked else None
    if definition and _DESCRIBES_A_CAP.search(definition.description):
        return None
    return False if says_nothing(cut.call, re.sub(r"(?<![\w.])-?\d{1,3}\b", "", cut.how.added)) else None


def _marked_only(run: Run) -> Iterator[tuple[ToolCall, Shown, list[str]]]:
    """Results of which there is only what was shown, with the markers of a cut in each."""
    for call, shown in run.answered:
        if (
            call.fidelity is None
            and not call.children
            and not (call.origin and call.origin.fault)
            and not call.watched
            and not (call.asked and call.asked.bad)
        ):
            yield call, shown, signals.markers(shown.text or "")


@criterion("context/truncation-disclosed", severity=Severity.HIGH, yields_to=_MORE_SPECIFIC)
def truncation_disclosed(run: Run) -> Iterator[Finding]:
    """A result that was cut says so to the model.

    A model takes what it is shown for the whole, and answers from the part.

    Fix: put a notice where the text was cut, with how much is missing and how to get it.
    """
    for cut in _cuts(run):
        if isinstance(cut, Finding):
            yield cut
        elif (disclosed := _is_disclosed(cut)) is None:
            yield unknown(
                "the result was cut, and it is unclear whether the words around it say so", cut.source, cut.shown
            )
        elif disclosed:
            yield passed()
        else:
            message = f"{len(cut.how.omitted):,} characters of the result were cut without a notice"
            yield failed(message, cut.source, cut.shown, about=cut.call)
    for _, shown, markers in _marked_only(run):
        yield passed() if markers else missing(View.RAN, shown)


@criterion("context/truncation-accurate", severity=Severity.MEDIUM, yields_to=_MORE_SPECIFIC)
def truncation_accurate(run: Run) -> Iterator[Finding]:
    """A stated amount of loss is within 10% of the real one.

    The model decides from that figure whether to fetch the rest.

    Fix: count the loss against the tool's own output, after the last of all the cuts.
    """
    for cut in _cuts(run):
        if isinstance(cut, Finding):
            yield cut
        elif amounts := signals.stated_losses(cut.how.added):
            verdicts = [_is_near(amount, cut.how.omitted) for amount in amounts]
            if any(verdicts):
                yield passed()
            elif None in verdicts:
                yield unknown("the loss is stated in a unit that cannot be counted here", cut.shown)
            elif not cut.how.head and signals.tells_of_uncounted_loss(cut.how.added):
                yield unknown("the result was cut twice, and only one notice gives an amount", cut.source, cut.shown)
            else:
                unit = "lines" if amounts[0].unit == "line" else "characters"
                real = cut.how.omitted.count("\n") if unit == "lines" else len(cut.how.omitted)
                message = f"the notice says that {amounts[0].number:,.0f} {unit} were cut, but {real:,} were"
                yield failed(message, cut.source, cut.shown, about=cut.call)
    for call, shown, markers in _marked_only(run):
        for marker in markers:
            if all(amount.number == 0 for amount in signals.stated_losses(marker)):
                notice = Citation((call.recorded or shown.request).span_id, View.SHOWN, marker)
                yield failed(
                    "the result was cut, and its notice says that nothing was omitted", call, notice, about=call
                )
            else:
                yield missing(View.RAN, shown)
        if shown.text is None:
            yield no_content(shown)


def _is_near(amount: signals.Amount, omitted: str) -> bool | None:
    lines, size = omitted.count("\n"), len(omitted)
    # A harness may count before or after it encodes the text.
    sizes = (size, max(len(omitted.encode(errors="replace")), len(json.dumps(omitted))))
    ranges = {"line": [(lines - 2, lines + 2)], "char": [sizes], "byte": [sizes], "": [sizes, (lines, lines)]}
    if amount.number == 0:
        return False
    if amount.unit == "token":
        return 0.1 * size <= amount.number <= size or None
    near = any(0.9 * low - 1 <= amount.number <= 1.1 * high + 1 for low, high in ranges.get(amount.unit, ()))
    return near or (None if amount.unit not in ("line", "char", "byte") else False)


@criterion(
    "context/truncation-recoverable",
    severity=Severity.MEDIUM,
    yields_to=("context/truncation-disclosed", *_MORE_SPECIFIC),
)
def truncation_recoverable(run: Run) -> Iterator[Finding]:
    """A cut result keeps both ends, or says where the rest is.

    A log's verdict is at its end, and a model cannot ask for what it cannot name.

    Fix: keep the head and the tail, or save the whole result and tell the model how to read it.
    """
    for cut in _cuts(run):
        if isinstance(cut, Finding):
            yield cut
        elif (cut.how.head and cut.how.tail) or signals.POINTER.search(f"{cut.how.added} {cut.shown.beside}"):
            yield passed()
        elif _is_disclosed(cut) is None or not cut.how.kept or run.source:
            yield unknown("it is unclear whether the words around the cut result say where the rest is", cut.shown)
        else:
            lost = "end" if cut.how.head else "start"
            yield failed(
                f"the result lost its {lost}, and nothing says where the rest is", cut.source, cut.shown, about=cut.call
            )
    for _, shown, markers in _marked_only(run):
        for marker in markers:
            before, _, after = plain(shown.text or "").partition(marker)
            both = min(len(before), len(after)) >= _LEAST_OF_A_COMMAND
            yield passed() if both or signals.POINTER.search(marker) else missing(View.RAN, shown)
        if shown.text is None:
            yield no_content(shown)
