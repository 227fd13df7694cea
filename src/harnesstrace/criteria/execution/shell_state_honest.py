import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.commands import commands_of
from harnesstrace.align.notices.wording import is_english, wording_of
from harnesstrace.criteria.call_facts import asked_text, visibly_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, text_shown
from harnesstrace.criteria.verdicts import Basis, Finding, failed, no_content, passed, unknown
from harnesstrace.runs.model.run import Agent, Run, ToolCall
from harnesstrace.wire.messages import text_of

_SETS: Final = re.compile(r"(?:^|[;&\n] *)(?:export (\w+)=[\"']?([\w./-]{4,})|cd +[\"']?([\w./-]*\w))")


class _ReadBack(NamedTuple):
    """A call that reads a variable or the directory that the call before it set."""

    call: ToolCall
    earlier: ToolCall
    expected: str


def _read_backs(run: Run) -> Iterator[_ReadBack | Finding]:
    last: dict[tuple[Agent, str], ToolCall] = {}
    for call, shown in run.answered:
        earlier, last[call.agent, call.name] = last.get((call.agent, call.name)), call
        if earlier is None or earlier.shown is None or call.asked is None:
            continue
        if shown.text is None:
            if commands_of(call) or not call.watched:
                yield no_content(call)
        elif earlier.shown.request is call.asked.request and (
            "$" in str(call.asked.raw) or "pwd" in str(call.asked.raw)
        ):
            yield from (_ReadBack(call, earlier, value) for value in _values_read(call, earlier))


def _values_read(call: ToolCall, earlier: ToolCall) -> Iterator[str]:
    command = asked_text(call)
    if _SETS.search(command) or visibly_failed(earlier):
        return
    for name, value, folder in _SETS.findall(asked_text(earlier)):
        if re.search(rf"(?m)^(?>.*?echo ).*\$\{{?{name}\b" if name else r"(?m)^pwd\b", command):
            yield value or folder.rpartition("/")[2]


@criterion("execution/shell-state-honest", Severity.LOW, on=_read_backs)
def shell_state_honest(read: _ReadBack) -> Finding:
    """Shell state is kept between calls, or the model is told that it is not.

    It applies where one call sets a variable or changes directory, and the next reads that back.

    Fix: keep one shell for the run, or say in the tool's description that each call starts afresh.
    """
    call, asked = read.call, asked_of(read.call)
    if read.expected in text_shown(call):
        return passed()
    if asked.definition is None:
        return unknown("the dump does not hold the tool's description", call)
    told = (
        asked.definition.description,
        text_of(asked.request.history.between(0, 1)),
        text_shown(read.earlier),
        text_shown(call),
    )
    if any(wording_of(call.run).tells(text, "fresh_shell") for text in told):
        return passed()
    if not is_english(asked.definition.description):
        return unknown("it is unclear whether the tool's description says that state is lost", read.earlier, call.shown)
    message = "shell state was lost between calls, and nothing tells the model so"
    return failed(message, read.earlier, call.shown, basis=Basis.WORDING)
