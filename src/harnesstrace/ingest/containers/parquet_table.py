"""A table of spans as Parquet, which is how Phoenix saves a trace dataset."""

import io
from collections.abc import Iterator
from typing import Any, Final

import msgspec

from harnesstrace.ingest.problems import ProblemKind, Refusal
from harnesstrace.ingest.streams import check_expansion

MAGIC: Final = b"PAR1"


def rows(data: bytes) -> Iterator[Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        message = "reading Parquet needs pyarrow: install harnesstrace[parquet]"
        raise Refusal(message, ProblemKind.UNREADABLE) from None
    expanded = 0
    try:
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches(batch_size=64):
            expanded += batch.nbytes
            check_expansion(len(data), expanded)
            yield from msgspec.to_builtins(batch.to_pylist(), enc_hook=str, str_keys=True)
    except (pyarrow.ArrowException, ValueError):
        raise Refusal("the Parquet file is damaged", ProblemKind.UNREADABLE) from None
