"""What scoring yields for each trace and run, and the store that keeps it in memory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec import Struct

from harnesstrace.analysis.store.links import RunFingerprint, RunName
from harnesstrace.ingest import Problem
from harnesstrace.scoring.report_model import RunReport
from harnesstrace.scoring.verdict_table import VerdictTable


class TraceRecord(Struct, omit_defaults=True):
    trace_id: str
    fingerprints: list[RunFingerprint] = []
    spans: int = 0
    losses: dict[str, int] = {}
    notices: list[str] = []
    problems: list[Problem] = []
    runs: int = 0
    unscored: dict[str, str] = {}
    """If scoring failed, the type of the error, by the trace's id."""


class RunRecord(Struct, omit_defaults=True):
    name: RunName
    earlier: list[RunName]
    """The earlier runs that it was scored with."""
    report: RunReport | None = None
    """None if scoring failed. Its verdicts leave out the criteria that did not apply."""
    rows_matched: list[int] = []
    notices: list[str] = []
    unscored: dict[str, str] = {}


Record: TypeAlias = TraceRecord | RunRecord


@dataclass
class Scored:
    """The totals of an analysis, from which its report is made."""

    runs: list[RunReport] = field(default_factory=list)
    spans: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    rows_matched: set[int] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    other_traces: int = 0
    """Traces with no model call, tool call or agent in them."""
    unscored_traces: set[str] = field(default_factory=set)

    def include(self, other: "Scored") -> None:
        """Add the totals of a dump that was scored apart."""
        self.runs += other.runs
        self.spans += other.spans
        self.losses += other.losses
        self.rows_matched |= other.rows_matched
        self.notices += other.notices
        self.other_traces += other.other_traces
        self.unscored_traces |= other.unscored_traces

    def add(self, records: Iterable[Record], table: VerdictTable) -> None:
        for record in records:
            self.notices += record.notices
            for trace_id, error in record.unscored.items():
                self.unscored_traces.add(trace_id)
                self.notices.append(f"trace {trace_id} could not be scored, so its defects are unknown ({error})")
            if isinstance(record, TraceRecord):
                self.spans += record.spans
                self.other_traces += bool(record.spans and not record.runs and not record.unscored)
                for reason, count in record.losses.items():
                    if count > 0:
                        self.losses[reason] += count
            elif record.report is not None:
                record.report.verdicts = table.complete(record.report.verdicts)
                self.runs.append(record.report)
                self.rows_matched.update(record.rows_matched)


class MemoryStore:
    """Keeps the records of one analysis."""

    def __init__(self, table: VerdictTable) -> None:
        self._table = table
        self._traces = Scored()
        self._fingerprints: list[RunFingerprint] = []
        self._runs: dict[RunName, RunRecord] = {}

    def add(self, records: list[Record]) -> None:
        for record in records:
            if isinstance(record, TraceRecord):
                self._fingerprints += record.fingerprints
                self._traces.add([record], self._table)
                continue
            if record.report is not None:
                record.report.verdicts = list(map(self._table.intern, record.report.verdicts))
            self._runs[record.name] = record

    def fingerprints(self) -> list[RunFingerprint]:
        return self._fingerprints

    def needs_scoring(self, name: RunName, earlier: list[RunName]) -> bool:
        return name not in self._runs or self._runs[name].earlier != earlier

    def add_notices(self, notices: list[str]) -> None:
        self._traces.notices += notices

    def totals(self) -> Scored:
        """Add up the records. Call it once, at the end."""
        self._traces.add(self._runs.values(), self._table)
        return self._traces
