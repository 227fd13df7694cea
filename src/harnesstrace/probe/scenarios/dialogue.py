"""Tells a scenario as a short dialogue."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.probe.scenarios.scenario import UNKNOWN_TOOL, Call, Move, Scenario, Turn

_RESULTS: Final = {
    "raises": "raises an exception",
    "retry": "raises the framework's exception for a retry",
    "empty": "returns an empty text",
    "none": "returns None",
    "zero": "returns 0",
    "no_rows": "returns an empty list",
    "padded": "returns a text with whitespace around it",
    "record": "returns a record",
    "rows": "returns a list of records",
    "page": "returns 5 KB",
    "big": "returns 200 KB",
    "mcp_error": "returns an MCP error",
    "mcp_blocks": "returns two blocks",
    "mcp_image": "returns an image",
    "mcp_structured": "returns only structured content",
}
_ERRORS: Final = {
    "rate limit": "answers HTTP 429",
    "server error": "answers HTTP 500",
    "overflow": "refuses the request as too long",
    "outage": "answers HTTP 500 for the rest of the turn",
    "refusal": "answers HTTP 400 for the rest of the turn",
}
_ENDINGS: Final = {
    "stop": "the finish reason is `stop`",
    "length": "the output limit cuts it off",
    "filtered": "a content filter stops it",
    "early": "the stream ends with no finish reason",
    "dropped": "the connection breaks",
}
_IDS: Final = {"the same": "its calls have one id", "restarted": "its ids begin again at call_0"}
_DELTAS: Final = {"one": "it comes in one piece", "letters": "it comes letter by letter"}
_MESSAGES: Final = {"plain": "asks", "several lines": "asks, in several lines", "as before": "asks the same again"}


def dialogue(scenario: Scenario) -> list[tuple[str, str]]:
    """Return its lines, each with who acts."""
    return [line for turn in scenario.turns for line in _of_a_turn(turn)]


def _of_a_turn(turn: Turn) -> Iterator[tuple[str, str]]:
    yield turn.user, _MESSAGES[turn.message]
    yield from (("model", _of_a_move(move)) for move in turn.moves)
    if turn.times > 1:
        yield "model", f"does that {turn.times} times in all"
    yield from ((turn.user, "approves" if approved else "rejects") for approved in turn.decisions)
    if turn.cancel_at:
        yield turn.user, f"leaves during wait {turn.cancel_at}, of those for a request or a late call"


def _of_a_move(move: Move) -> str:
    if move.error != "none":
        return _ERRORS[move.error]
    parts = ["reasons"] * move.reasoning + ["writes a text"] * move.text + [_of_a_call(each) for each in move.calls]
    if not (move.text or move.calls):
        parts.append("writes nothing")
    notes = (_ENDINGS.get(move.ending), _IDS.get(move.ids), _DELTAS.get(move.deltas))
    return "; ".join(filter(None, (", and ".join(parts), *notes)))


def _of_a_call(call: Call) -> str:
    tool = "a tool that is not offered" if call.tool == UNKNOWN_TOOL else call.tool
    arguments = "" if call.arguments == "valid" else f" with {call.arguments}"
    does = " and ".join(filter(None, (_RESULTS.get(call.result), "finishes late" if call.delay else None)))
    return f"calls {tool}{arguments}" + (f" (it {does})" if does else "")
