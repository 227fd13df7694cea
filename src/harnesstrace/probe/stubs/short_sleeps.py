"""Makes the sleeps of the agent a hundred times shorter, so that they cost little and keep their order."""

import asyncio
import time
from typing import Any, Final, Literal

from harnesstrace import semconv
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Ending, Kind

Shortened = Literal["none", "back-offs", "all"]
"""A back-off is a sleep after a request that failed, and before one that succeeds."""
_LONGEST: Final = 0.3
"""A back-off that doubles would otherwise pass for a hang."""


class ShortSleeps:
    def __init__(self, which: Shortened) -> None:
        self._which, self.is_backing_off = which, False
        if which == "none":
            return
        sleep, async_sleep = time.sleep, asyncio.sleep

        async def shorter_async_sleep(delay: float, result: Any = None) -> Any:
            return await async_sleep(self._shorter(delay), result)

        time.sleep = lambda seconds: sleep(self._shorter(float(seconds)))
        asyncio.sleep = shorter_async_sleep

    def after_span(self, span: Span) -> None:
        if span.kind is Kind.MODEL:
            facts = span.attributes
            is_whole = facts.get(semconv.ENDING, Ending.COMPLETE) == Ending.COMPLETE
            self.is_backing_off = facts.get(semconv.HTTP_STATUS) != 200 or not is_whole

    def _shorter(self, seconds: float) -> float:
        if self._which == "back-offs" and not self.is_backing_off:
            return seconds
        return min(max(seconds / 100, 0.001), seconds, _LONGEST)
