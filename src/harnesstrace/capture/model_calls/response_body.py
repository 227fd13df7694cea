"""A model's response that arrives in chunks. Its reader may walk away at any of them, and never close it."""

import re
import time
from collections.abc import Callable
from typing import Final

from harnesstrace.capture.errors import guarded
from harnesstrace.capture.model_calls.exchange import Exchange
from harnesstrace.capture.spans.live_span import SCOPES, Span
from harnesstrace.semconv import Kind

_FINISH_REASON: Final = re.compile(rb'eason": ?"(\w+)|"response\.completed"')
"""As in `finish_reason`, `stop_reason` and `finishReason`. Inside a reply's text, the quotes would be escaped."""
_WITHOUT_CALLS: Final = (b"stop", b"end_turn")
_NAME: Final = re.compile(rb'"name": ?"\w')
_END_OF_A_PART: Final = re.compile(rb'"name": ?"\w|content_block_stop|contentBlockStop')
"""After a call's name, any of these shows that its arguments are complete."""
_MOST_EARLY_LOOKS: Final = 16
"""Each one parses the stream so far. Later calls are looked out for from the finish reason on."""
_UNCLOSED: Final = "unclosed streams"


class ResponseBody:
    """Collects the chunks, and finishes the exchange with them. `decode` undoes a content encoding."""

    def __init__(self, exchange: Exchange, status: int, decode: Callable[[bytes], bytes] = bytes) -> None:
        self._exchange, self._status, self._decode = exchange, status, decode
        self._chunks: list[bytes] = []
        self._last_read = time.time_ns()
        self._awaits_finish_reason = exchange.is_streamed
        self._has_a_call, self._early_looks = False, 0
        self._in_scope: set[ResponseBody] = set()
        exchange.span.run.session.at_exit[self] = self.abandon

    def keep(self, chunk: bytes) -> None:
        if not self._chunks:
            self._exchange.heard()
        self._chunks.append(chunk)
        self._last_read = time.time_ns()
        if self._awaits_finish_reason and (found := _FINISH_REASON.search(chunk)):
            self._awaits_finish_reason = False
            self._at_finish_reason(may_have_calls=found[1] not in _WITHOUT_CALLS)
        elif self._awaits_finish_reason and (_END_OF_A_PART if self._has_a_call else _NAME).search(chunk):
            self._at_a_call()

    @guarded
    def _at_a_call(self) -> None:
        """Prepare for a harness that starts each tool as soon as its call is complete."""
        if self._has_a_call and self._early_looks < _MOST_EARLY_LOOKS and not self._exchange.span.nearest(Kind.AGENT):
            self._early_looks += 1
            self._exchange.expect_tools(self._status, b"".join(self._chunks))
        self._has_a_call = True

    @guarded
    def _at_finish_reason(self, may_have_calls: bool) -> None:
        """Prepare for a reader that stops here. The span stays open, since the token counts may follow."""
        span = self._exchange.span
        if (scope := span.nearest(*SCOPES)) and not scope.ended:
            if _UNCLOSED not in scope.notes:
                scope.on_end(_abandon_all)
            self._in_scope = scope.notes.setdefault(_UNCLOSED, set())
            self._in_scope.add(self)
        if may_have_calls and span.nearest(Kind.AGENT) is None:  # A framework's tools are watched already.
            self._exchange.expect_tools(self._status, b"".join(self._chunks))

    @guarded
    def finish(self, error: BaseException | None = None, exhausted: bool = False) -> None:
        chunks, self._chunks = self._chunks, []
        self._exchange.span.run.session.at_exit.pop(self, None)
        self._in_scope.discard(self)
        if not self._exchange.span.ended:
            left_at = None if exhausted or error is not None else self._last_read
            self._exchange.finish(self._status, self._decode(b"".join(chunks)), error, exhausted=exhausted, at=left_at)

    def abandon(self) -> None:
        """Record what was read, when the time for the reply's tools has passed."""
        self._exchange.may_open_calls = False
        self.finish()


def _abandon_all(scope: Span) -> None:
    for body in list(scope.notes[_UNCLOSED]):
        body.abandon()
