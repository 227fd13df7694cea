"""Tells a command that a tool exists to run from a program that it merely uses."""

from typing import Any

from harnesstrace.runs.arguments import leaves, parse_arguments
from harnesstrace.runs.steps import Process, Ran
from harnesstrace.runs.texts import folded

_SAMPLE = 60


def commands_of(arguments: Any, ran: Ran) -> list[Process]:
    """Those that the model dictated; failing that, the last one, if its output is in the result."""
    if not ran.processes:
        return []
    given = parse_arguments(ran.arguments).value if arguments is None and ran.arguments else arguments
    texts = [leaf for leaf in leaves(given) if isinstance(leaf, str)]
    dictated = [folded(text) for text in (*texts, "".join(texts))]
    if chosen := [process for process in ran.processes if _is_dictated(process, dictated)]:
        return chosen
    last = ran.processes[-1]
    if not isinstance(last.command, str):
        return [last]  # Without content nothing can be ruled out, and nothing will be decided.
    result = folded(ran.result.content) if ran.result and isinstance(ran.result.content, str) else ""
    outputs = [folded(text) for text in (last.stdout, last.stderr) if isinstance(text, str)]
    quoted = any(len(text) > 3 and (text[:_SAMPLE] in result or text[-_SAMPLE:] in result) for text in outputs)
    return [last] if quoted else []


def _is_dictated(process: Process, texts: list[str]) -> bool:
    """The whole command line is the model's, or is handed to a shell or an interpreter."""
    if not isinstance(process.command, str):
        return False
    command = folded(process.command)
    return any(
        text
        and command.endswith(text)
        and (command == text or command.removesuffix(text).endswith(("-c", "-lc", "-e")))
        for text in texts
    )
