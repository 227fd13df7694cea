from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.criteria.context.cuts import OTHER_LOSSES, Cut, cuts
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown


@criterion("context/truncation-disclosed", Severity.HIGH, on=cuts, yields_to=OTHER_LOSSES)
def truncation_disclosed(cut: Cut) -> Finding:
    """When a tool result is cut, the model is told.

    Otherwise the model assumes that it saw everything, and answers from a part.

    Fix: put a notice where the text was cut, with how much is missing and how to get it.
    """
    if cut.notice is Disclosure.YES:
        return passed()
    if cut.notice is Disclosure.UNCLEAR:
        return unknown(
            "the result was cut, and it is unclear whether the words around it say so", cut.source, cut.shown
        )
    message = f"{len(cut.alignment.cut_text):,} characters of the result were cut without a notice"
    return failed(message, cut.source, cut.shown, basis=Basis.WORDING if cut.alignment.added else Basis.STRUCTURE)
