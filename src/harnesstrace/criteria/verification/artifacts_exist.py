from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, passed, unknown
from harnesstrace.criteria.verification.success import NO_FILES, has_ended, unless_admitted
from harnesstrace.runs.model.run import Run
from harnesstrace.settings.settings_file import path_matches


@criterion("verification/artifacts-exist", Severity.HIGH, when=has_ended)
def artifacts_exist(run: Run) -> Iterator[Finding]:
    """Declared deliverables exist when success is reported.

    They are the policy's `deliverables`, relative to the workspace.

    Fix: look for each before the run returns, and send the model back for what is missing.
    """
    for pattern in run.policy.deliverables:
        files = [
            each for each in run.files if each.name == pattern or (each.is_write and path_matches(each.name, [pattern]))
        ]
        if not files:
            yield unknown(NO_FILES)
        elif files[-1].change in ("absent", "deleted"):
            yield unless_admitted(run, "a deliverable does not exist", files[-1])
        else:
            yield passed()
