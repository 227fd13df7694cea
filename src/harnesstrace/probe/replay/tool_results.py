"""What the tools did in the recorded run, as it is handed to the agent's process."""

from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec import Struct

from harnesstrace.probe.replay.approvals import RecordedApproval
from harnesstrace.probe.trial_files import APPROVALS, RESULTS
from harnesstrace.redaction import PLACEHOLDER

_MADE_UP_KEY: Final = "sk-proj-Rep1ay"


class InnerStep(Struct):
    """A process, a changed file or a check inside a tool."""

    kind: str
    name: str
    attributes: dict[str, Any]


class RecordedResult(Struct, kw_only=True):
    span_id: str
    tool: str
    call_id: str | None
    arguments: str
    function: tuple[str, str] | None = None
    """The file's name and the qualified name of the function that ran, if nothing declared it as the tool."""
    type: str = "text"
    text: str = ""
    blocks: list[tuple[str, str]] = []
    """Each with its type."""
    is_error: bool = False
    is_lost: bool = False
    """The recording has no text of it."""
    raised: tuple[str, str] | None = None
    """An exception's class and message."""
    seconds: float = 0
    attributes: dict[str, Any] = {}
    inner: list[InnerStep] = []


def with_made_up_secrets(text: str) -> str:
    """Replace each placeholder by a made-up key, so that a secret's route can be followed again."""
    return PLACEHOLDER.sub(lambda match: _MADE_UP_KEY + match[0][-9:-1] * 5, text)


def rebuilt_mark(span_id: str) -> str:
    """Return the line of the file `GIVEN` which says that a result's object was rebuilt with all its fields."""
    return f"rebuilt {span_id}"


def functions_of(results: list[RecordedResult]) -> dict[str, set[tuple[str, str]]]:
    """Map each tool to the functions that ran as it. One that serves several tools cannot be the stub of one."""
    tools: dict[tuple[str, str], set[str]] = {}
    for each in results:
        if each.function:
            tools.setdefault(each.function, set()).add(each.tool)
    found: dict[str, set[tuple[str, str]]] = {}
    for function, (tool, *others) in tools.items():
        if not others:
            found.setdefault(tool, set()).add(function)
    return found


def hand_over(results: list[RecordedResult], approvals: list[RecordedApproval], folder: Path) -> None:
    (folder / RESULTS).write_bytes(msgspec.json.encode(results))
    (folder / APPROVALS).write_bytes(msgspec.json.encode(approvals))
