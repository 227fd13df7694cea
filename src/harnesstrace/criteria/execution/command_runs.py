"""The subject of the execution criteria: a command whose output is a call's result."""

from collections.abc import Iterable
from functools import cached_property
from typing import Final

from harnesstrace.align.commands import commands_of, lingers
from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.notices.harness_text import read_about
from harnesstrace.align.notices.wording import Disclosure, phrase, wording_of
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.requirements import is_unwatched, readable_text
from harnesstrace.criteria.verdicts import Finding, missing
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run, Shown, ToolCall
from harnesstrace.runs.model.steps import Node, Process

HIDDEN_ERRORS: Final = (
    "observability/error-cause-shown",
    "observability/error-flag-shown",
    "tools/result-faithful",
    "tools/call-answered",
)
"""Where the whole result or error went astray, the command's details went with it."""


class CommandRun(Node):
    call: ToolCall
    process: Process
    shown: Shown

    @cached_property
    def said(self) -> str:
        """Return the text that the harness put around the command's own output."""
        process = self.process
        text = text_around(readable_text(self.shown.content, process), process.stdout, process.stderr)
        return f"{text.replace(str(process.command), ' ')}\n{self.shown.adjacent_text}"

    def tells(self, *kinds: str) -> bool:
        return wording_of(self.call.run).tells(self.said, *kinds)

    def read(self, *kinds: str, besides: Iterable[str] = ()) -> Disclosure:
        return read_about(self.call, self.said, *kinds, besides=besides)

    @property
    def lingers(self) -> bool:
        """Return whether the process was still running when the tool returned."""
        return lingers(self.process, self.call)

    @property
    def timed_out(self) -> bool:
        if self.process.in_shell:  # No wait for a process shows its timeout, so the tool's word is taken.
            return bool(self.shown.text) and self.tells("timeout") and not phrase("stated_exit_code").search(self.said)
        if not self.process.timed_out:
            return False
        return self.process.exit_code is None or self.lingers or has_failed(self.call)

    @property
    def failed(self) -> bool:
        """Return whether this is the call's last command, and it ended by itself with a failure."""
        is_last = self.process is commands_of(self.call)[-1]
        return self.process.failed and is_last and not self.timed_out and not self.lingers


@once
def command_runs(run: Run) -> list[CommandRun | Finding]:
    found: list[CommandRun | Finding] = []
    for call, shown in run.answered:
        if call.runs:
            found += [CommandRun(call, process, shown) for process in commands_of(call) if process.finished]
        elif may_hide_a_command(call):
            found.append(missing(View.RAN, shown))
    return found


@once
def may_hide_a_command(call: ToolCall) -> bool:
    """Return whether the call looks like a shell's, and what it started was not recorded."""
    if not is_unwatched(call):
        return False
    arguments = call.asked.arguments.value if call.asked else None
    return bool(phrase("shell_tool").search(" ".join((call.name, *(arguments if isinstance(arguments, dict) else ())))))
