from collections.abc import Iterator

from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.notices.amounts import (
    Amount,
    gives_the_loss,
    is_near,
    markers,
    stated_losses,
    tells_of_uncounted_loss,
)
from harnesstrace.criteria.context.cuts import OTHER_LOSSES, Cut, cuts
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import is_unwatched
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Run


def _cuts_and_markers(run: Run) -> Iterator[Cut | Finding]:
    """Yield each cut, and a failure for each truncation marker that claims that nothing was omitted."""
    yield from cuts(run)
    for call, shown in run.answered:
        for marker in markers(shown.text or "") if call.result is None and is_unwatched(call) else ():
            if all(amount.number == 0 for amount in stated_losses(marker)):
                notice = Citation((call.recorded or shown.request).span_id, View.SHOWN, marker)
                message = "the result was cut, and its notice says that nothing was omitted"
                yield failed(message, call, notice, about=call, basis=Basis.WORDING)


@criterion("context/truncation-accurate", Severity.LOW, on=_cuts_and_markers, yields_to=OTHER_LOSSES)
def truncation_accurate(cut: Cut) -> Finding | None:
    """When a notice says how much of a result was cut, the figure is right to within 10%.

    The model decides from that figure whether to fetch the rest.

    Fix: count the loss against the tool's original output, after all cuts have been made.
    """
    found, notice = cut.alignment, cut.own_text
    if not (amounts := stated_losses(notice)):
        return passed() if gives_the_loss(notice, found) else None
    total = Amount(sum(amount.number for amount in amounts), amounts[0].unit)
    verdicts = [is_near(amount, found) for amount in (*amounts, total)]
    if any(verdicts) and cut.has_its_end:
        return passed()
    if not cut.is_measured or (cut.has_markup and amounts[0].unit != "line"):
        return unknown("the loss cannot be counted as the harness counted it", cut.source, cut.shown)
    if None in verdicts:
        return unknown("the loss is stated in a unit that cannot be counted here", cut.shown)
    if len(found.lost) > 1 and tells_of_uncounted_loss(notice):
        return unknown("the result was cut twice, and only one notice gives an amount", cut.source, cut.shown)
    unit, real = _real_loss(amounts[0], found)
    message = f"the notice says that {amounts[0].number:,.0f} {unit} were cut, but {real:,} were"
    return failed(message, cut.source, cut.shown, basis=Basis.WORDING)


def _real_loss(amount: Amount, found: Alignment) -> tuple[str, int]:
    if items := sum(loss.items for loss in found.lost):
        return "items", items
    return ("lines", found.cut_text.count("\n")) if amount.unit == "line" else ("characters", len(found.cut_text))
