"""Questions about a tool call that the criteria of several components ask."""

import re
from collections.abc import Callable
from typing import Final

from harnesstrace.align.commands import commands_of
from harnesstrace.align.notices.harness_text import harness_text
from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.runs.model.steps import Ran
from harnesstrace.semconv import Decision, HookKind, Status
from harnesstrace.wire.messages import Content

ONLY_DISCOVERED: Final = (
    "a function like the tool's ran, but nothing shows that it ran for this call: put @harnesstrace.tool on the tool"
)
_OPENING: Final = 300
"""An error comes first, so in a text with no known result only so many characters are read as the harness's."""
_WORD_START: Final = re.compile("(?<=[a-z])(?=[A-Z])")


def really_ran(call: ToolCall) -> list[Ran]:
    """Return the call's executions, except those that only paused for an answer."""
    return [ran for ran in call.runs if ran.status is not Status.PAUSED]


def changes_something(call: ToolCall) -> bool:
    """Guess from the tool's name whether the call changes something. A no proves nothing."""
    name = _WORD_START.sub("_", call.name)
    return bool(phrase("writes").search(name) or phrase("acts").search(name)) and not phrase("only_looks").search(name)


def effects_of(ran: Ran) -> set[Content]:
    """Return the files that the execution changed, and its commands and requests that change something."""
    commands = (each.command for each in ran.processes if phrase("writes").search(str(each.command)))
    lines = ran.posts.splitlines() if isinstance(ran.posts, str) else ()
    posts = (line for line in lines if not phrase("only_looks").search(line.rpartition(" ")[2]))
    return {*(file.name for file in ran.files), *commands, *posts}


def asked_text(call: ToolCall) -> str:
    """Join the strings among the call's arguments, one on each line."""
    return "\n".join(leaf for leaf in leaves(call.asked and call.asked.arguments.value) if isinstance(leaf, str))


def is_bad(call: ToolCall) -> bool:
    """Return whether the call names no offered tool, or has arguments that do not parse or fit."""
    return call.asked is not None and call.asked.bad


def was_approved(call: ToolCall) -> bool:
    return any(hook.kind == HookKind.APPROVAL and hook.decision == Decision.ALLOW for hook in call.hooks)


def has_failed(call: ToolCall) -> bool:
    return call.origin is not None and call.origin.failed


def shown_as_failure(call: ToolCall) -> bool:
    """Return whether the shown result has an error flag, or words of failure that the tool did not write."""
    if call.shown is None:
        return False
    if call.shown.is_error:
        return True
    text = harness_text(call) if call.result and not has_failed(call) else (call.shown.text or "")[:_OPENING]
    return wording_of(call.run).tells(text, "failure")


def recording_ends_at(call: ToolCall) -> bool:
    """Return whether the recording stops before the call's next request or the agent's end."""
    return call.next_request is None and not call.agent.ended


def follows_a_like_call(call: ToolCall, is_like: Callable[[ToolCall], bool]) -> bool:
    before = call.asked.request.previous if call.asked else None
    return before is not None and any(map(is_like, before.calls))


def visibly_failed(call: ToolCall) -> bool:
    """Return whether the model could tell that the call, or its command, failed."""
    shown = call.shown
    if shown is None or shown.is_error:
        return shown is not None
    if has_failed(call) or (call.runs and any(process.failed for process in commands_of(call))):
        return wording_of(call.run).tells(shown.text or "", "failure")
    return shown.has_call_id and bool(phrase("opens_with_error").match(shown.text or ""))
