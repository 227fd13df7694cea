from harnesstrace.align.comparing import align
from harnesstrace.align.wording import Says
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import HIDDEN_ERRORS, CommandRun, command_runs
from harnesstrace.criteria.verdicts import Basis, Finding, by_wording, failed, passed


@criterion(
    "execution/timeout-honest",
    Severity.MEDIUM,
    on=command_runs,
    when=lambda command: command.timed_out,
    yields_to=HIDDEN_ERRORS,
)
def timeout_honest(command: CommandRun) -> Finding:
    """A timeout is named, keeps partial output, and says whether the process still runs.

    Otherwise the model starts the command again, beside the first.

    Fix: say that it timed out, add the output so far, and kill the process or say that it runs on.
    """
    process, shown = command.process, command.shown
    runs_on = command.lingers and not process.signal
    says = command.read("timeout", *(("running",) if runs_on else ()), besides=("killed", "done", "empty", "failure"))
    if says is not Says.SO:
        doubt = "it is unclear whether the result tells of the timeout"
        return by_wording(says, "the command timed out, which the model was not told", doubt, process, shown)
    if (
        str(process.stdout or "").strip()
        and not align(process.stdout or "", shown.content).arrived
        and not command.tells("cut")
    ):
        return failed("the output before the timeout was thrown away", process, shown)
    if runs_on and not command.tells("running"):
        message = "the process ran on after the timeout, which the model was not told"
        return failed(message, process, shown, basis=Basis.WORDING)
    return passed()
