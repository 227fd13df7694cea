"""The garbage collector's pace during an analysis."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Imports and replays make many objects that last a while, and by default they would be scanned again and again."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and 20_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*before)
