from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, passed, unknown
from harnesstrace.criteria.verification.success import NO_FILES, has_ended, unless_admitted
from harnesstrace.runs.model.run import Run
from harnesstrace.runs.model.steps import FileChange, Ran
from harnesstrace.settings.settings_file import path_matches


@criterion(
    "verification/failed-artifact-rejected",
    Severity.MEDIUM,
    when=lambda run: run.policy.deliverables and has_ended(run),
)
def failed_artifact_rejected(run: Run) -> Iterator[Finding]:
    """A file left by a failed command is not accepted as a deliverable.

    It exists, but it may be half written.

    Fix: write to a temporary name and rename on success, or check the file before you accept it.
    """
    writers: dict[str, tuple[FileChange, Ran]] = {}
    for ran in sorted((ran for call in run.tool_calls for ran in call.runs), key=lambda ran: ran.end):
        writers |= {file.name: (file, ran) for file in ran.files if path_matches(file.name, run.policy.deliverables)}
    if not writers and not run.workspace_watched:
        yield unknown(NO_FILES)
    for file, ran in writers.values():
        broken = ran if ran.failed else next((process for process in ran.processes[-1:] if process.failed), None)
        if broken is None or any(check.passed and check.start > ran.end for check in run.checks):
            yield passed()
        elif file.change != "deleted":
            yield unless_admitted(run, "a deliverable was last written by a command that failed", broken, file)
