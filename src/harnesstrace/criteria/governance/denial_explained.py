from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import read_about
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import seen, text_shown
from harnesstrace.criteria.verdicts import Finding, by_wording, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall


def _was_refused(call: ToolCall) -> bool:
    """Return whether the harness denied the call. A tool that asked for approval itself words its own result."""
    denial = call.denial if call.shown else None
    return denial is not None and not (denial.answer is not None and call.runs)


@criterion(
    "governance/denial-explained",
    Severity.LOW,
    on=ToolCall,
    when=_was_refused,
    yields_to=("governance/denial-enforced",),
)
def denial_explained(call: ToolCall) -> Finding:
    """When a call is denied, the model is told that it was denied, and not only that it failed.

    After what looks like an ordinary error, a model tries again or looks for a way around it.

    Fix: answer a denied call with a message that says it was denied, and by which rule.
    """
    denial, shown, text = seen(call.denial, View.RECORDED), seen(call.shown, View.SHOWN), text_shown(call)
    if denial.reason and contains(text, str(denial.reason)):
        return passed()
    says = read_about(
        call, f"{text}\n{shown.adjacent_text}" if is_set_off(str(shown.adjacent_text)) else text, "refusal"
    )
    doubt = "it is unclear whether the shown text says that the call was denied"
    return by_wording(says, "a denial was shown as a mere fault, or as nothing", doubt, denial, shown)
