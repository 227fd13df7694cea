"""What the wire alone shows of a call whose arguments did not parse."""

import re
from typing import Final

from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.notices.wording import is_english, wording_of
from harnesstrace.criteria.call_facts import shown_as_failure
from harnesstrace.runs.model.arguments import parse_arguments
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.wire.jsontext import loads_or

_VALUE: Final = re.compile(r':\s*"([^"\\]{4,200})')


def was_repaired_and_run(call: ToolCall) -> bool:
    """Return whether the result reports no error, and either reports success or follows repaired arguments."""
    text = call.shown.text if call.shown else None
    if not text or shown_as_failure(call) or wording_of(call.run).tells(text, "unfinished", "repair"):
        return False
    return bool(call.echo and parse_arguments(call.echo.content).value) or _tells_of_success(call, text)


def _tells_of_success(call: ToolCall, text: str) -> bool:
    wording = wording_of(call.run)
    if not (call.shown and call.shown.has_call_id and call.asked) or wording.tells(
        text, "bad_call", "not_done", "refusal"
    ):
        return False
    if wording.tells(text, "done") and is_english(text):
        return True
    # A complaint would quote the arguments as they came, where a result only uses their values.
    raw = str(call.asked.raw)
    uses_a_value = any(value in text for value in _VALUE.findall(raw)) and raw[:ANCHOR] not in text
    return uses_a_value and (isinstance(loads_or(text), dict | list) or text.isascii())
