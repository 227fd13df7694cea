import re

from harnesstrace.align.notices.wording import Disclosure, is_english, wording_of
from harnesstrace.criteria.context.cuts import OTHER_LOSSES, Cut, cuts
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown


@criterion(
    "context/truncation-recoverable",
    Severity.MEDIUM,
    on=cuts,
    yields_to=("context/truncation-disclosed", *OTHER_LOSSES),
)
def truncation_recoverable(cut: Cut) -> Finding:
    """A cut result keeps both ends, or says where the rest is.

    A log's conclusion is usually at its end, and the model cannot ask for the rest unless it knows how.

    Fix: keep the head and the tail, or save the whole result and tell the model how to read it.
    """
    found, wording = cut.alignment, wording_of(cut.call.run)
    if wording.tells(f"{cut.own_text}\n{cut.shown.adjacent_text}", "pointer"):
        return passed()
    if found.head and found.tail:
        return passed() if cut.has_its_end else unknown("the end of the command's output was not seen", cut.source)
    known = wording.read(cut.own_text, "pointer", besides=("cut",)) is Disclosure.NO or is_english(cut.own_text)
    in_words = wording.tells(re.sub(r"\.{3}|…|✂", "", cut.own_text), "cut")
    understood = cut.notice is Disclosure.NO or (cut.notice is Disclosure.YES and (known or in_words))
    if not understood or not found.kept or cut.call.run.source:
        return unknown("it is unclear whether the words around the cut result say where the rest is", cut.shown)
    message = f"the result lost its {'end' if found.head else 'start'}, and nothing says where the rest is"
    return failed(message, cut.source, cut.shown, basis=Basis.WORDING)
