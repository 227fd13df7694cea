"""Tells a command that a tool exists to run from a program that it merely uses."""

from typing import Final

from harnesstrace.align.diff.decode import plain
from harnesstrace.runs.model.arguments import leaves, parse_arguments
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.runs.model.steps import Process

_SAMPLE_CHARACTERS: Final = 60
"""An output is looked for by so much of each end, since the result may hold it cut."""
_SHORTEST_OUTPUT: Final = 4
"""A shorter output, such as "ok" or a count, is in many results by chance."""
_NO_QUOTES: Final = str.maketrans("", "", "\"'\\")


def commands_of(call: ToolCall) -> list[Process]:
    """Return the processes whose output is the call's result."""
    return _commands(call) if call.runs and call.runs[-1].processes else []


def lingers(process: Process, call: ToolCall) -> bool:
    """Return whether the process was seen to be still running when the tool returned."""
    if process.in_shell:
        return False
    ended = process.exit_code is not None or process.signal is not None
    return not ended or (call.ran is not None and process.end > call.ran.end)


def is_handed_on(call: ToolCall) -> bool:
    """Return whether the tool gave a text of the model's to a program that printed nothing, as to `tmux send-keys`."""
    silent = (each for ran in call.runs[-1:] for each in ran.processes if not each.stdout)
    lines = [_unquoted(each.command) for each in silent if isinstance(each.command, str)]
    return bool(lines) and any(text and text in line for text in map(_unquoted, texts_given(call)) for line in lines)


def texts_given(call: ToolCall) -> list[str]:
    """Return the texts among the arguments of a call that ran."""
    given = call.asked.arguments.value if call.asked else parse_arguments(call.runs[-1].arguments or "").value
    return [leaf for leaf in leaves(given) if isinstance(leaf, str)]


@once
def _commands(call: ToolCall) -> list[Process]:
    """Return the processes whose command the model wrote, or else the last one if its output is in the result."""
    ran, texts = call.runs[-1], texts_given(call)
    if all(process.command and process.command in texts for process in ran.processes):
        return ran.processes
    written = [_unquoted(text) for text in (*texts, "".join(texts))]
    if chosen := [process for process in ran.processes if _is_written_by_model(process, written)]:
        return chosen
    if chosen := [process for process in ran.processes if any(_is_a_statement(text, process) for text in texts)]:
        return chosen
    last = ran.processes[-1]
    if not isinstance(last.command, str):
        return [last]  # Without content nothing can be ruled out, and nothing will be decided.
    if last.partial and lingers(last, call):
        return []  # The tool started a server, and quotes its greeting.
    result = _unquoted(ran.result.content) if ran.result and isinstance(ran.result.content, str) else ""
    outputs = [_unquoted(text) for text in (last.stdout, last.stderr) if isinstance(text, str)]
    quoted = any(
        len(text) >= _SHORTEST_OUTPUT and (text[:_SAMPLE_CHARACTERS] in result or text[-_SAMPLE_CHARACTERS:] in result)
        for text in outputs
    )
    return [last] if quoted else []


def _unquoted(text: str) -> str:
    return "".join(plain(text).translate(_NO_QUOTES).split())


def script_of(process: Process) -> str:
    """Return the command line, with the quotes inside its arguments as they were before `shlex.join`."""
    return process.command.replace("'\"'\"'", "'") if isinstance(process.command, str) else ""


def _is_a_statement(text: str, process: Process) -> bool:
    """Tell whether the tool put the text into a script of its own, as in `cd work && TEXT; pwd`."""
    before, found, after = script_of(process).partition(text.strip() or "\0")
    before, after = before.rstrip(" "), after.lstrip(" ")
    opens = not before or before.endswith(("\n", ";", "&&", " (", "'(", "{", "-c '", "-lc '")) or before == "("
    closes = after in ("", "'") or after.startswith(("\n", ";", "&&", ")", "2>&1", "<"))
    return bool(found) and opens and closes


def _is_written_by_model(process: Process, texts: list[str]) -> bool:
    """Tell whether the model wrote the whole command line, or the script that a shell or an interpreter is given."""
    if not isinstance(process.command, str):
        return False
    command = _unquoted(process.command)
    starts = (command.removesuffix(text) for text in texts if text and command.endswith(text))
    return any(not start or start.endswith(("-c", "-lc", "-e")) for start in starts)
