import signal

from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import CommandRun, command_runs
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed


@criterion(
    "execution/signal-shown",
    Severity.LOW,
    on=command_runs,
    when=lambda command: command.failed and command.process.signal,
)
def signal_shown(command: CommandRun) -> Finding:
    """A command that was killed by a signal is not shown with an ordinary exit code.

    A process that ran out of memory needs a different remedy from one that failed a test.

    Fix: name the signal, or give 128 plus its number.
    """
    number, codes = command.process.signal or 0, set(phrase("exit_code").findall(command.said))
    if not codes or codes & {str(-number), str(128 + number)} or command.tells("killed"):
        return passed()
    name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
    return failed(
        f"death by {name} was shown as exit code {min(codes)}", command.process, command.shown, basis=Basis.WORDING
    )
