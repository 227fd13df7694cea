from collections.abc import Iterator

from harnesstrace.align.diff.compare import align
from harnesstrace.align.notices.wording import Disclosure, phrase, wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import HIDDEN_ERRORS, CommandRun, command_runs
from harnesstrace.criteria.requirements import text_shown
from harnesstrace.criteria.verdicts import Basis, Finding, by_wording, failed, passed, unknown
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.semconv import Status


def _timeouts(run: Run) -> Iterator[CommandRun | ToolCall | Finding]:
    """Yield the commands that timed out, and the calls that were answered while their function still ran."""
    yield from (each for each in command_runs(run) if isinstance(each, Finding) or each.timed_out)
    for call, shown in run.answered:
        ran = call.runs[0] if call.runs else None
        if (
            ran
            and ran.start < shown.request.start
            and (ran.end > shown.request.start or not (ran.finished or run.lost))
        ):
            yield call


@criterion("execution/timeout-honest", Severity.MEDIUM, on=_timeouts, yields_to=HIDDEN_ERRORS)
def timeout_honest(command: CommandRun | ToolCall) -> Finding | None:
    """After a timeout, the model is told that it timed out, gets the output so far, and learns if the work still runs.

    Otherwise the model starts the work again while the first attempt is still running.

    Fix: say that it timed out, add the output so far, and stop the work. If it cannot be stopped, as in a thread, say
    that it is still running.
    """
    return _of_a_function(command) if isinstance(command, ToolCall) else _of_a_command(command)


def _of_a_function(call: ToolCall) -> Finding | None:
    text, ran = text_shown(call), call.runs[0]
    if ran.status is Status.CANCELLED or not wording_of(call.run).tells(text, "timeout"):
        return None
    if phrase("admits_going_on").search(text):
        return passed()
    return failed(
        "the tool ran on after its timeout was reported", ran.cite_arguments(), call.shown, basis=Basis.WORDING
    )


def _of_a_command(command: CommandRun) -> Finding:
    process, shown = command.process, command.shown
    runs_on = command.lingers and not process.signal
    says = command.read("timeout", *(("running",) if runs_on else ()), besides=("killed", "done", "empty", "failure"))
    if says is not Disclosure.YES:
        doubt = "it is unclear whether the result mentions the timeout"
        return by_wording(says, "the command timed out, which the model was not told", doubt, process, shown)
    if (
        str(process.stdout or "").strip()
        and not align(process.stdout or "", shown.content).arrived
        and not command.tells("cut")
    ):
        if process.in_shell and process.exit_code != 0:
            return unknown("the output that was left out may have come after the timeout", process, shown)
        return failed("the output before the timeout was thrown away", process, shown)
    if runs_on and not command.tells("running"):
        message = "the process ran on after the timeout, which the model was not told"
        return failed(message, process, shown, basis=Basis.WORDING)
    return passed()
