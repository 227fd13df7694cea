"""Takes what is in the outbox to the backend, in threads, so that a dead backend holds nothing else up."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Final

from harnesstrace.analysis.watch.outbox import Outbox
from harnesstrace.capture.sinks.otlp_channel import Channel, Receipt
from harnesstrace.capture.sinks.otlp_variables import Signal
from harnesstrace.report.otlp.bare_verdicts import Series
from harnesstrace.report.otlp.signals import BATCH, as_events, as_metrics, as_spans

_FIRST_WAIT: Final = 0.5
_LONGEST_WAIT: Final = 30
_METRIC_SECONDS: Final = (2, 60)
"""Between two sendings of the counters: if they have changed, and if not."""


class Courier:
    """For one signal."""

    def __init__(self, signal: Signal, outbox: Outbox, tell: Callable[[str], object]) -> None:
        self._signal, self._outbox, self._tell = signal, outbox, tell
        self._channel, self._thread = Channel(signal), ThreadPoolExecutor(1)
        self._under_way: Future[Receipt] | None = None
        self._last = 0
        self._counts: dict[Series, int] = {}
        self._counted_at = self._not_before = -math.inf
        self._wait = 0.0

    def step(self) -> None:
        if self._under_way is not None and self._under_way.done():
            self._settle()
        if self._under_way is None and time.monotonic() >= self._not_before:
            self._send()

    def finish(self) -> bool:
        """Sends what is left, until the backend fails once. Says whether nothing is."""
        if self._under_way is not None and not self._settle():
            return False
        self._counted_at = min(self._counted_at, time.monotonic() - _METRIC_SECONDS[0])
        while self._not_before < math.inf and self._send():
            if not self._settle():
                return False
        return True

    def _send(self) -> bool:
        if (data := self._counters() if self._signal == "metrics" else self._findings()) is not None:
            self._under_way = self._thread.submit(self._channel.send, data)
        return data is not None

    def _findings(self) -> Any:
        findings, self._last = self._outbox.findings(self._signal, BATCH)
        return (as_spans if self._signal == "traces" else as_events)(findings) if findings else None

    def _counters(self) -> Any:
        age = time.monotonic() - self._counted_at
        if age < _METRIC_SECONDS[0] or not (counts := self._outbox.counts()):
            return None
        if counts == self._counts and age < _METRIC_SECONDS[1]:
            return None
        self._counts, self._counted_at = counts, time.monotonic()
        return as_metrics(counts, self._outbox.since, self._outbox.instance)

    def _settle(self) -> bool:
        assert self._under_way is not None
        receipt, self._under_way = self._under_way.result(), None
        if receipt.is_unknown and self._signal != "traces":
            self._tell(f"the backend takes no {self._signal}, so none are sent")
            self._outbox.signals.discard(self._signal)
            self._outbox.settle(self._signal, math.inf)
            self._not_before = math.inf
            return True
        if not receipt.is_taken:
            if not self._wait:
                self._tell(f"the backend did not take the {self._signal}; they are kept, and sent when it does")
            self._wait = min(2 * self._wait or _FIRST_WAIT, _LONGEST_WAIT)
            self._not_before, self._counts = time.monotonic() + self._wait, {}
            return False
        self._outbox.settle(self._signal, self._last)
        if receipt.rejected:
            self._tell(f"the backend rejected {receipt.rejected:,} of the {self._signal}, which are lost")
        self._wait = 0
        return True
