"""The pipeline of every analysis. `analyze`, its cache, `watch` and Dask differ only in their source and their store.

The first pass takes the new traces in any grouping, and scores each run with the previous turn of its conversation in
that group. Then all runs are linked by their fingerprints. The second pass scores only the runs whose earlier runs lay
in another group, or were not the expected ones.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Final, Protocol, TypeAlias

from msgspec import Struct

from harnesstrace.analysis.store.links import RunFingerprint, RunName, link_runs
from harnesstrace.analysis.store.records import Record

BATCH_SPANS: Final = 4000
SPAN_TEXT: Final = 5000
"""So many characters of requests count as one more span, so that a batch of long histories fits in memory."""
_MOST_REBUILT: Final = 500_000
"""How many spans of one run may be built again, over all the later runs that continue it."""

_Linked: TypeAlias = tuple[RunFingerprint, list[RunFingerprint]]


class Batch(Struct):
    """A task of the second pass."""

    runs: dict[RunName, list[RunName]] = {}
    """The runs to score, each with its earlier runs."""
    traces: set[str] = set()
    spans: int = 0


Source: TypeAlias = Callable[[list[Batch] | None], Iterable[list[Record]]]
"""Maps `Scorer.score_batch` over these batches or, given None, over all new traces."""


class Store(Protocol):
    def add(self, records: list[Record]) -> None:
        """Keep the records. A run's record replaces its former one."""

    def fingerprints(self) -> list[RunFingerprint]:
        """Return the fingerprints of the new runs, and of all that may be linked to them."""

    def needs_scoring(self, name: RunName, earlier: list[RunName]) -> bool:
        """Tell whether the run lacks a record that was scored with just these earlier runs."""

    def add_notices(self, notices: list[str]) -> None:
        """Keep the notices that linking gave."""


def run_pipeline(source: Source, store: Store) -> None:
    """Score the source's new traces into the store."""
    for records in source(None):
        store.add(records)
    notices: list[str] = []
    pending = [
        (run, earlier)
        for run, earlier in _by_conversation(store.fingerprints(), notices)
        if not run.is_gap and store.needs_scoring(run.name, [each.name for each in earlier])
    ]
    store.add_notices(notices)
    for records in source(_batches(pending)) if pending else ():
        store.add(records)


def _by_conversation(runs: list[RunFingerprint], notices: list[str]) -> Iterator[_Linked]:
    """Yield each run with its earlier runs, one conversation after another."""
    conversations: dict[RunName, list[_Linked]] = {}
    firsts: dict[RunName, RunName] = {}
    rebuilt: Counter[RunName] = Counter()
    for run, earlier in link_runs(runs):
        for each in list(earlier):
            rebuilt[each.name] += each.spans
            if rebuilt[each.name] > max(_MOST_REBUILT, 3 * each.spans):
                earlier.remove(each)
                notices.append(f"too many runs continue run {each.name[1]}, so the later ones were scored without it")
        firsts[run.name] = firsts[earlier[-1].name] if earlier else run.name
        conversations.setdefault(firsts[run.name], []).append((run, earlier))
    for turns in conversations.values():
        yield from turns


def _batches(pending: Iterable[_Linked]) -> list[Batch]:
    batches: list[Batch] = []
    for run, earlier in pending:
        if not batches or batches[-1].spans >= BATCH_SPANS:
            batches.append(Batch())
        batch = batches[-1]
        batch.runs[run.name] = [each.name for each in earlier]
        new = (each for each in (run, *earlier) if each.name[0] not in batch.traces)
        batch.spans += sum(each.spans + each.request_size // SPAN_TEXT for each in new)
        batch.traces.update(each.name[0] for each in (run, *earlier))
    return batches
