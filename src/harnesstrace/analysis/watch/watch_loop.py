"""The main loop of `watch`. It opens its state anew after an erasure, damage or a full disk."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from harnesstrace.analysis.forget.erasure import erasure_editions, folders_of, settle_erasures
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.watch.exporter import SignalExporter
from harnesstrace.analysis.watch.outbox import TERMINAL, Outbox
from harnesstrace.analysis.watch.prometheus import PrometheusCollector
from harnesstrace.analysis.watch.state_file import (
    DamagedState,
    UnwritableState,
    delete_state,
    erase_from_state,
    open_state,
)
from harnesstrace.analysis.watch.tailer import QUIET_SECONDS, Tailer
from harnesstrace.capture.sinks.forgotten_runs import FORGOTTEN_FILE, read_run_ids
from harnesstrace.capture.sinks.otlp_variables import SIGNALS, is_wanted
from harnesstrace.ingest import DumpError

_POLL_SECONDS: Final = 0.25
_RETRY_SECONDS: Final = 5
"""Between two attempts to write to a full disk."""


@dataclass
class WatchLoop:
    paths: Sequence[str]
    scorer: Scorer
    idle: float
    since: int | None
    once: bool
    stopped: threading.Event
    print_findings: Callable[[str], None]
    tell: Callable[[str], None]
    """Gets each notice."""
    scraped: PrometheusCollector | None = None

    def run(self, state: Path, *, is_ours: bool) -> None:
        """Watch until stopped. A damaged state is replaced if it `is_ours`: a file that the user named may not be."""
        journals, may_replace, told_of_disk = self._journals(), is_ours, False
        while not self.stopped.is_set():
            editions = erasure_editions(journals)
            settle_erasures(journals)
            try:
                with open_state(state) as database:
                    if self._follow(database, journals, editions):
                        return
            except DamagedState as error:
                if not may_replace:
                    raise DumpError(f"{error}; delete it, or name another file with --state") from None
                self.tell(f"{error}; starting anew, so the journal's findings are reported again")
                delete_state(state)
                may_replace = False  # If the new state fails too, the cause lies elsewhere.
            except UnwritableState as error:
                if self.once:
                    raise
                if not told_of_disk:
                    self.tell(f"{error}. Watching goes on when it can be written")
                told_of_disk = True
                self.stopped.wait(_RETRY_SECONDS)

    def _journals(self) -> list[Path]:
        """List the folders where `forget` may change the followed files or the state. A path may yet become one."""
        return list({self.scorer.project.journal, *map(Path, self.paths), *folders_of(self.paths)})

    def _follow(self, database: sqlite3.Connection, journals: list[Path], editions: list[object]) -> bool:
        """Score and send until stopped. Return False if an erasure has begun, which needs the state to be closed."""
        if forgotten := {run_id for journal in journals for run_id in read_run_ids(journal / FORGOTTEN_FILE)}:
            erase_from_state(database, forgotten)  # In case `forget` could not reach this state.
        signals = [each for each in SIGNALS if is_wanted(each)]
        outbox = Outbox(database, set(signals) - {"metrics"})
        tailer = Tailer(database, outbox, self.scorer, self.tell)
        exporters = [SignalExporter(each, outbox, self.tell) for each in signals]
        database.commit()
        self._publish(outbox)
        while not self.stopped.is_set():
            tailer.read(self.paths)
            if erasure_editions(journals) != editions:
                for exporter in exporters:
                    exporter.settle()
                return False
            scored = tailer.score_some(self.idle, self.since, 0 if self.once else QUIET_SECONDS)
            if scored:
                self._publish(outbox)
            for exporter in exporters:
                exporter.step()
            if scored is None and (self.once or self.stopped.wait(_POLL_SECONDS)):
                break
        self._finish(exporters)
        return True

    def _publish(self, outbox: Outbox) -> None:
        while (waiting := outbox.lines(100))[0]:
            self.print_findings("\n".join(waiting[0]))
            outbox.settle(TERMINAL, waiting[1])
        if self.scraped:
            self.scraped.counts = outbox.counts()

    def _finish(self, exporters: list[SignalExporter]) -> None:
        delivered = [exporter.finish() for exporter in exporters]
        if self.once and not all(delivered):
            raise DumpError("the backend did not take everything; the next `watch` sends the rest")
        if self.once and any(exporter.has_lost_data for exporter in exporters):
            raise DumpError("the backend rejected some findings; its log may say why")
