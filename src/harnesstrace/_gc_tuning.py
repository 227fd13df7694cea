"""The garbage collector's pace during an analysis."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Make garbage collection rare meanwhile.

    By default, the many objects of an analysis are scanned again and again.
    """
    before = gc.get_threshold()
    gc.set_threshold(before[0] and 20_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*before)
