"""The processes of an analysis on this machine."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, TypeVar

from harnesstrace.analysis.scorer import Scorer
from harnesstrace.runs.prices import load_prices

T = TypeVar("T")
Progress = Callable[[float], object]
_BYTES_PER_JOB: Final = 12 << 20
_scorer: Scorer


def scorer() -> Scorer:
    """Return this worker's scorer. Call it from a function that is being mapped."""
    return _scorer


@contextlib.contextmanager
def mapper(given: Scorer, most_jobs: int, size: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Provide a `map` over as many processes as `size` bytes of spans are worth."""
    jobs = min(most_jobs, size // _BYTES_PER_JOB)
    if jobs <= 1:
        _adopt(given)
        yield map
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    forks = sys.platform == "linux"
    if forks:
        load_prices()
    context = multiprocessing.get_context("fork" if forks else "spawn")
    pool = ProcessPoolExecutor(jobs, context, _adopt, (given,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def reporting(results: Iterable[T], count: int, progress: Progress, start: float, end: float) -> Iterator[T]:
    """Yield `count` results, and move the progress from `start` to `end` as they come."""
    for done, result in enumerate(results, 1):
        yield result
        progress(start + (end - start) * done / count)


def _adopt(given: Scorer) -> None:
    global _scorer
    _scorer = given
