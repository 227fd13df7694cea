from typing import Final

from harnesstrace.align.diff.decode import words
from harnesstrace.align.notices.wording import Disclosure, phrase
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import HIDDEN_ERRORS, CommandRun, command_runs
from harnesstrace.criteria.verdicts import Finding, Verdict, by_wording, failed, passed, unknown

_SHORT: Final = 400
"""In so few characters of the harness's own, a bare number is taken for the exit code."""


@criterion(
    "execution/exit-status-shown",
    Severity.HIGH,
    on=command_runs,
    when=lambda command: command.failed,
    yields_to=("execution/signal-shown", *HIDDEN_ERRORS),
)
def exit_status_shown(command: CommandRun) -> Finding:
    """When a tool returns the output of a command that failed, the model is also told the exit code.

    Output alone often reads like success.

    Fix: add the exit code to the result, after any truncation.
    """
    found, process = _exit_status(command), command.process
    if found.verdict is Verdict.FAIL and process.stdout is not None and "stdout" in process.partial:
        return unknown("the tool stopped reading, which may be why the command failed", process, command.shown)
    return found


def _exit_status(command: CommandRun) -> Finding:
    process, said = command.process, command.said
    if process.signal:
        if command.shown.is_error or str(process.signal) in words(said) or str(128 + process.signal) in words(said):
            return passed()
        doubt = "it is unclear whether the result says that the command was killed"
        says = command.read("killed", "failure", besides=("done", "empty"))
        return by_wording(says, "nothing says that the command was killed", doubt, process, command.shown)
    codes = phrase("exit_code").findall(said)
    if str(process.exit_code) in (codes or (words(said) if len(said) < _SHORT else ())):
        return passed()
    if not (process.stdout or process.stderr or codes) and command.read("done", "empty") is Disclosure.UNCLEAR:
        return unknown("the exit code may have been put into words", process, command.shown)
    return failed(f"the command exited with {process.exit_code}, which the model was not told", process, command.shown)
