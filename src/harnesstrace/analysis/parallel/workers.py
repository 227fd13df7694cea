"""The processes of an analysis on this machine."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, Final

from harnesstrace.analysis.scorer import Scorer
from harnesstrace.runs.prices import load_prices

Progress = Callable[[float], object]
_BYTES_PER_JOB: Final = 12 << 20
_scorer: Scorer


def scorer() -> Scorer:
    """In a function that is being mapped."""
    return _scorer


@contextlib.contextmanager
def mapper(given: Scorer, most_jobs: int, size: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` over as many processes as `size` bytes of spans are worth."""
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


def _adopt(given: Scorer) -> None:
    global _scorer
    _scorer = given
