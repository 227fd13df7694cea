from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, missing, passed
from harnesstrace.criteria.verification.success import has_ended, unless_admitted
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run
from harnesstrace.semconv import Kind


@criterion("verification/failed-check-blocks", Severity.HIGH, when=has_ended)
def failed_check_blocks(run: Run) -> Iterator[Finding]:
    """The run does not report success while a check's latest result is a failure.

    Fix: send the failure back to the model, or end the run with a failing status.
    """
    root = run.roots[-1]
    for check in {check.name: check for check in run.checks}.values():
        if check.passed:
            yield passed()
        elif root.kind is Kind.AGENT and check.start > root.end:
            yield missing(View.RETURNED, check)
        else:
            yield unless_admitted(run, "a check had failed", check)
