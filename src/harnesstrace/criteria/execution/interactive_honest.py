import re
from typing import Final

from harnesstrace.criteria.call_facts import asked_text
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import CommandRun, command_runs
from harnesstrace.criteria.seeing import readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed

_WANTS_TERMINAL: Final = re.compile(
    r"/dev/tty|isatty|\[ -t [01]|getpass|\binput\(|(?:^|[;&|] *)(?:read|tty|stty|vim?|nano|less|top|passwd)\b"
)
_TAKES_TIME: Final = re.compile(r"sleep|while |for ")


def _wants_a_terminal(command: CommandRun) -> bool:
    line = readable_text(command.process.command, command.process)
    return bool(_WANTS_TERMINAL.search(f"{asked_text(command.call)}\n{line}"))


@criterion("execution/interactive-honest", Severity.LOW, on=command_runs, when=_wants_a_terminal)
def interactive_honest(command: CommandRun) -> Finding | None:
    """A program that wants a terminal gets one or fails clearly; it never just hangs.

    Fix: give commands a pseudo-terminal that the model can write to, or close their input.
    """
    if not (command.timed_out or command.lingers) or command.tells("wants_input"):
        return passed()
    if command.timed_out and not _TAKES_TIME.search(asked_text(command.call)):
        return failed("a program that waited for a terminal hung until its timeout", command.process, command.shown)
    return None
