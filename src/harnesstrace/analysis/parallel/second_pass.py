"""Deals the runs that go on from earlier ones into batches, each of which can be scored by itself."""

from collections import Counter
from collections.abc import Iterable
from typing import Final

from msgspec import Struct

from harnesstrace.analysis.store.links import RunFingerprint, RunName, earlier_runs

BATCH_SPANS: Final = 4000
_MOST_REPLAYED: Final = 500_000
"""Spans of one run, over all the later runs that it is replayed beside."""


class Batch(Struct):
    runs: dict[RunName, list[RunName]] = {}
    """Each to be scored beside these earlier ones."""
    traces: set[str] = set()
    spans: int = 0


def later_runs(runs: list[RunFingerprint], notices: list[str]) -> list[tuple[RunFingerprint, list[RunFingerprint]]]:
    """Those that need a second pass, each with its earlier ones. A conversation's stand together."""
    conversations: dict[RunName, list[tuple[RunFingerprint, list[RunFingerprint]]]] = {}
    firsts: dict[RunName, RunName] = {}
    replayed: Counter[RunName] = Counter()
    for run, earlier in earlier_runs(runs):
        replayed.update({each.name: each.spans for each in earlier})
        for each in [each for each in earlier if replayed[each.name] > max(_MOST_REPLAYED, 3 * each.spans)]:
            earlier.remove(each)
            notices.append(f"too many runs go on from run {each.name[1]}, so the later ones were judged without it")
        if earlier or run.may_continue:
            firsts[run.name] = firsts.get(earlier[-1].name, earlier[-1].name) if earlier else run.name
            conversations.setdefault(firsts[run.name], []).append((run, earlier))
    return [turn for turns in conversations.values() for turn in turns]


def batches_of(later: Iterable[tuple[RunFingerprint, list[RunFingerprint]]]) -> list[Batch]:
    batches: list[Batch] = []
    for run, earlier in later:
        if not batches or batches[-1].spans >= BATCH_SPANS:
            batches.append(Batch())
        batch = batches[-1]
        batch.runs[run.name] = [each.name for each in earlier]
        batch.spans += sum(each.spans for each in (run, *earlier) if each.name[0] not in batch.traces)
        batch.traces.update(each.name[0] for each in (run, *earlier))
    return batches


def routes_of(batches: list[Batch]) -> dict[str, list[int]]:
    """By trace, the batches that need it."""
    routes: dict[str, list[int]] = {}
    for number, batch in enumerate(batches):
        for trace in batch.traces:
            routes.setdefault(trace, []).append(number)
    return routes
