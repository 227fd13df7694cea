"""What the wire alone shows of a call whose arguments did not parse."""

from harnesstrace.align.wording import wording_of
from harnesstrace.criteria.call_facts import shown_as_failure
from harnesstrace.runs.arguments import parse_arguments
from harnesstrace.runs.whole_run import ToolCall


def was_repaired_and_run(call: ToolCall) -> bool:
    """The history has the call mended, and an answer that is no complaint."""
    text = call.shown.text if call.shown else None
    if not text or call.echo is None or not parse_arguments(call.echo.content).value or shown_as_failure(call):
        return False
    return not wording_of(call.run).tells(text, "unfinished", "repair")
