"""Finds the calls that a model makes again and again, with the same result."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import brings_a_users_word
from harnesstrace.criteria.agent.model_acts import call_key
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall

TIMES: Final = 4
"""The second time may be a check, and the third a last try."""
_WAIT: Final = 10**9
"""Nanoseconds. Whoever polls waits at least a second."""
_SLOW_CALL: Final = 5 * _WAIT
"""In a log, a call's time includes the harness's own work, which stays well below this."""


@once
def loops_in(run: Run) -> dict[ModelCall, list[list[ToolCall]]]:
    """Return the loops of each conversation, under its first request."""
    return {requests[0]: list(_loops(requests)) for requests in run.conversations}


def _loops(requests: list[ModelCall]) -> Iterator[list[ToolCall]]:
    """Yield the calls of each loop in a conversation. Something new, a user's turn or a wait ends a loop."""
    known: set[object] = set()
    repeats: dict[object, list[ToolCall]] = {}
    for request in requests:
        steps = {(call_key(call), _result_key(call)): call for call in request.calls if call.shown}
        if repeats and (not known.issuperset(steps) or brings_a_users_word(request) or _follows_a_wait(request)):
            yield from (calls for calls in repeats.values() if len(calls) >= TIMES)
            repeats = {}
        known.update(steps)
        for step, call in steps.items():
            repeats.setdefault(step, []).append(call)
    yield from (calls for calls in repeats.values() if len(calls) >= TIMES)


def _result_key(call: ToolCall) -> object:
    """Return what is equal for two calls that got the same result. Results that were not recorded are all unlike."""
    content = call.shown.content if call.shown else ""
    if isinstance(content, str):
        return content
    return content.digest or (call.result.content if call.result else call)


def _follows_a_wait(request: ModelCall) -> bool:
    previous = request.previous
    if previous is None:
        return False
    if not request.second_hand:
        return request.start - previous.end >= _WAIT
    # A log's times include the model's own, so only the calls can show a wait.
    return any(
        phrase("waits").search(f"{call.name} {call.asked.raw if call.asked else ''}")
        or (call.recorded and call.recorded.end - call.recorded.start >= _SLOW_CALL)
        for call in previous.calls
    )
