from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, passed, unknown
from harnesstrace.criteria.verification.success import has_ended, unless_admitted
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Run


@criterion("verification/checks-run", Severity.MEDIUM, when=has_ended)
def checks_run(run: Run) -> Iterator[Finding]:
    """The required checks ran before the run reported success.

    They are the policy's `required_checks`, recorded with `harnesstrace.check()`.

    Fix: run them in the harness when the model says that it is done; do not leave it to the model.
    """
    made = {check.name for check in run.checks}
    for required in run.policy.required_checks:
        if required.name in made:
            yield passed()
        elif run.lost:
            yield unknown("the check may be among the spans that were lost")
        else:
            text = f"required: {required.name}; made: {', '.join(sorted(made)) or 'none'}"
            yield unless_admitted(
                run, "a required check never ran", Citation(run.roots[-1].span_id, View.RECORDED, text)
            )
