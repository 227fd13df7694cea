from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, passed, unknown
from harnesstrace.criteria.verification.success import has_ended, unless_admitted
from harnesstrace.runs.model.run import Run
from harnesstrace.runs.model.steps import Check, FileChange, State
from harnesstrace.settings.settings_file import path_matches


@criterion(
    "verification/checks-fresh", Severity.MEDIUM, when=has_ended, yields_to=("verification/failed-check-blocks",)
)
def checks_fresh(run: Run) -> Iterator[Finding]:
    """The required checks ran after the last change to what they cover.

    A check covers the files and the named state that match its `covers`; by default, all.

    Fix: run the checks again after every change, or as the last step.
    """
    last = {check.name: check for check in run.checks}
    for required in run.policy.required_checks:
        if (check := last.get(required.name)) is None:
            continue
        if stale := [change for change in _changes_after(run, check) if path_matches(change.name, required.covers)]:
            yield unless_admitted(run, "something changed after the check that covers it", check, stale[-1])
        elif run.workspace_watched or run.states or not any(call.start > check.start for call in run.tool_calls):
            yield passed()
        else:
            yield unknown("tools ran after the check, and their changes were not recorded: set a workspace", check)


def _changes_after(run: Run, check: Check) -> Iterator[FileChange | State]:
    for ran in (ran for call in run.tool_calls for ran in call.runs):
        # A tool's changes are found when it ends, so those of the tool that made the check may be older than it.
        if ran.start > check.start:
            yield from ran.files
    digests: dict[str, str | None] = {}
    for state in run.states:
        if state.start > check.start and digests.get(state.name, state.digest) != state.digest:
            yield state
        digests[state.name] = state.digest
