from harnesstrace.align.command_output import without_labels
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.diff.texts import align_texts
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import HIDDEN_ERRORS, CommandRun, command_runs
from harnesstrace.criteria.requirements import readable_text, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown


def _failed_with_stderr(command: CommandRun) -> bool:
    stderr = command.process.stderr
    return command.failed and (
        not isinstance(stderr, str) or bool(stderr.strip()) or "stderr" in command.process.partial
    )


@criterion(
    "execution/stderr-shown", Severity.MEDIUM, on=command_runs, when=_failed_with_stderr, yields_to=HIDDEN_ERRORS
)
def stderr_shown(command: CommandRun) -> Finding:
    """What a failed command wrote to stderr reaches the model.

    That is where a program says what went wrong.

    Fix: return both stdout and stderr.
    """
    process, shown = command.process, command.shown
    if "stderr" in process.partial and not process.stderr:
        return unknown("the tool was not seen to read stderr, so it was not recorded", process)
    if process.merged and isinstance(process.stdout, str) and not process.partial:
        found = align_texts(process.stdout, text_shown(command.call))
        if not process.stdout.strip() or (found.arrived and found.tail):
            return passed()
    if process.stderr is None:
        return unknown("the harness did not capture stderr separately, so it was not recorded", process)
    text = without_labels(f"{text_shown(command.call)}\n{shown.adjacent_text}")
    found = align_texts(readable_text(process.stderr, process), text)
    if found.whole or found.kept >= ANCHOR:
        return passed()
    if command.tells("cut", "pointer") or found.fate is not Fate.REPLACED:
        return unknown("stderr may be in the part that was cut", process, shown)
    return failed("the command's stderr did not reach the model", process, shown)
