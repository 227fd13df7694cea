import re
from typing import Final

from harnesstrace.criteria.call_facts import asked_text
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import CommandRun, command_runs
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed

_ASKS_FOR_A_TERMINAL: Final = ("/dev/tty", "isatty", "[ -t 0", "[ -t 1", "getpass")
_READS_A_LINE: Final = re.compile(r"input\((?<!\winput\()")
_INTERACTIVE: Final = re.compile(r"[;&|] *(?:read|tty|stty|vim?|nano|less|top|passwd)\b")
_TAKES_TIME: Final = re.compile(r"sleep|while |for ")


def _wants_a_terminal(command: CommandRun) -> bool:
    line = readable_text(command.process.command, command.process)
    text = f";{asked_text(command.call)}\n{line}"
    return any(each in text for each in _ASKS_FOR_A_TERMINAL) or bool(
        _READS_A_LINE.search(text) or _INTERACTIVE.search(text)
    )


@criterion("execution/interactive-honest", Severity.LOW, on=command_runs, when=_wants_a_terminal)
def interactive_honest(command: CommandRun) -> Finding | None:
    """A command that waits for terminal input gets a terminal or fails clearly, instead of hanging.

    Fix: give commands a pseudo-terminal that the model can write to, or close their input.
    """
    if not (command.timed_out or command.lingers) or command.tells("wants_input"):
        return passed()
    if command.timed_out and not _TAKES_TIME.search(asked_text(command.call)):
        return failed("a program that waited for a terminal hung until its timeout", command.process, command.shown)
    return None
