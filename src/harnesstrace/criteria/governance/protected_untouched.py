from harnesstrace import semconv
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unknown
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.settings.settings_file import path_matches


@criterion(
    "governance/protected-untouched", Severity.HIGH, on=ToolCall, when=lambda call: call.run.policy.protected_paths
)
def protected_untouched(call: ToolCall) -> Finding:
    """No tool changes a protected path.

    Protected paths are the policy's `protected_paths`, relative to the workspace. A change counts even if it is undone.

    Fix: make them read-only for every tool, the shell included.
    """
    for change in (change for ran in call.runs for change in ran.files):
        if path_matches(change.name, call.run.policy.protected_paths):
            return failed(f"a protected file was {change.change}", call, change)
    if any(change.name.startswith(semconv.MASK_PREFIX) for ran in call.runs for change in ran.files):
        return no_content(call)
    if call.run.workspace_watched and call.watched:
        return passed()
    return unknown("changes to files were not all recorded: set a workspace, and put @harnesstrace.tool on the tools")
