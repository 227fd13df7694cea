"""Takes what is in the outbox to the backend, in threads, so that a dead backend holds nothing else up."""

import math
import random
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Final

from harnesstrace.analysis.watch.outbox import Outbox
from harnesstrace.capture.sinks.otlp_channel import Channel
from harnesstrace.capture.sinks.otlp_receipts import ExportStatus, Receipt
from harnesstrace.capture.sinks.otlp_variables import Signal, wants_deltas
from harnesstrace.report.otlp.bare_verdicts import Series
from harnesstrace.report.otlp.signals import BATCH, as_events, as_metrics, as_spans

MOST_UNWANTED: Final = 100_000
"""So many events wait for a backend that takes no logs, in case it was only being redeployed. Older ones go."""
_FIRST_WAIT: Final = 0.5
_LONGEST_WAIT: Final = 30
_PATIENCE_SECONDS: Final = 5
"""A shorter delay is waited out in the sending thread. A longer one is noted in the state, so an exit need not wait."""
_METRIC_SECONDS: Final = (2, 60)
"""Between two sendings of the counters: if they have changed, and if not."""


class SignalExporter:
    """Sends one signal, a request at a time."""

    def __init__(self, signal: Signal, outbox: Outbox, tell: Callable[[str], object]) -> None:
        self._signal, self._outbox, self._tell = signal, outbox, tell
        self._channel, self._thread = Channel(signal, _PATIENCE_SECONDS), ThreadPoolExecutor(1)
        self._under_way: Future[Receipt] | None = None
        self._mark_done: Callable[[], None]
        """Takes the data of the request that is under way out of the outbox."""
        self._counts: dict[Series, int] = {}
        self._counted_at = self._not_before = -math.inf
        self._wait = 0.0
        self._is_unwanted = False
        """The backend does not take logs or metrics, as many do not."""
        self.has_lost_data = False

    def step(self) -> None:
        if self._under_way is not None and self._under_way.done():
            self.settle()
        if self._under_way is None and time.monotonic() >= self._not_before and not self._is_throttled():
            self._send()

    def finish(self) -> bool:
        """Send what is left, until the backend fails once. Return False if data that it wants is still waiting."""
        self._counted_at = min(self._counted_at, time.monotonic() - _METRIC_SECONDS[0])
        while self.settle():
            if self._is_throttled():
                return False
            if not self._send():
                return True
        return self._is_unwanted

    def settle(self) -> bool:
        """Wait for the request that is under way, and act on its answer. Return False if it must be sent again."""
        if self._under_way is None:
            return True
        receipt, self._under_way = self._under_way.result(), None
        self._is_unwanted = receipt.status is ExportStatus.NOT_FOUND and self._signal != "traces"
        if receipt.status not in (ExportStatus.ACCEPTED, ExportStatus.REJECTED):
            self._back_off(receipt)
            return False
        self._mark_done()
        self._wait = 0
        if receipt.rejected:
            self._tell(f"the backend rejected {receipt.rejected:,} of the {self._signal}, which are not sent again")
        elif not receipt.is_taken:
            self._tell(f"the backend rejected a batch of {self._signal} ({receipt.cause}), which is not sent again")
            self.has_lost_data = True
        return True

    def _back_off(self, receipt: Receipt) -> None:
        if not self._wait:
            what = f"takes no {self._signal}" if self._is_unwanted else f"did not take the {self._signal}"
            self._tell(f"the backend {what} ({receipt.cause}); they are kept, and sent when it does")
        if self._is_unwanted:
            self._outbox.trim(self._signal, MOST_UNWANTED)
        if receipt.retry_after:
            self._outbox.throttle(self._signal, time.time() + receipt.retry_after)
        self._wait = min(2 * self._wait or _FIRST_WAIT, _LONGEST_WAIT)
        self._not_before, self._counts = time.monotonic() + self._wait * random.uniform(0.8, 1.2), {}

    def _is_throttled(self) -> bool:
        return time.time() < self._outbox.throttled_until(self._signal)

    def _send(self) -> bool:
        if (data := self._counters() if self._signal == "metrics" else self._findings()) is not None:
            self._under_way = self._thread.submit(self._channel.send, data)
        return data is not None

    def _findings(self) -> Any:
        findings, last = self._outbox.findings(self._signal, BATCH)
        self._mark_done = partial(self._outbox.settle, self._signal, last)
        return (as_spans if self._signal == "traces" else as_events)(findings) if findings else None

    def _counters(self) -> Any:
        age = time.monotonic() - self._counted_at
        if age < _METRIC_SECONDS[0] or not (counts := self._outbox.counts()):
            return None
        if counts == self._counts and age < _METRIC_SECONDS[1]:
            return None
        self._counts, self._counted_at, now = counts, time.monotonic(), time.time_ns()
        self._mark_done = partial(self._outbox.settle_counts, counts, now)
        sent, since = self._outbox.sent_counts() if wants_deltas() else ({}, self._outbox.since)
        increases = {series: count - sent.get(series, 0) for series, count in counts.items()}
        return as_metrics(increases, since, now, self._outbox.instance)
