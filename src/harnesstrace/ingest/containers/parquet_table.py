"""A table of spans as Parquet, which is how Phoenix saves a trace dataset.

Parquet stores a repeated value once, so a small file can stand for any amount of text. Rows are therefore read
in small batches, and measured before they become Python objects.
"""

import io
from collections.abc import Iterator
from typing import Any, Final

import msgspec

from harnesstrace.ingest.errors.problems import (
    MAX_EXPANSION,
    MAX_RECORD,
    MAX_VALUES,
    MIB,
    ProblemKind,
    Refusal,
    too_large,
    too_many_values,
)

MAGIC: Final = b"PAR1"
_BYTES_PER_VALUE: Final = 16
"""What a value counts as beside its text, since a run of equal values takes no room in the file."""
_BYTES_PER_ROW: Final = 512
"""What a row counts as beside its values: about the memory of a span."""
_BATCH_BYTES: Final = 32 * MIB
_BATCH_ROWS: Final = 64
_MOST_BATCHES: Final = 1024
"""Batches are not made smaller than `_BATCH_ROWS` where a row group would then take more than this many."""
_LARGEST_DICTIONARY: Final = 4 * MIB
"""Arrow copies a column's whole dictionary into each batch."""


def rows(data: bytes) -> Iterator[Any]:
    try:
        import pyarrow
    except ImportError:
        message = "reading Parquet needs pyarrow: install harnesstrace[parquet]"
        raise Refusal(message, ProblemKind.UNREADABLE) from None
    try:
        for batch in _batches(data):
            yield from msgspec.to_builtins(batch.to_pylist(), enc_hook=str, str_keys=True)
    except (pyarrow.ArrowException, ValueError, OSError):
        raise Refusal("the Parquet file is damaged", ProblemKind.UNREADABLE) from None


def _batches(data: bytes) -> Iterator[Any]:
    """Yield batches that are small enough to turn into rows. Refuse a file that expands past the limit."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(io.BytesIO(data))
    most_bytes = max(MAX_RECORD, MAX_EXPANSION * len(data))
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    chunks = [[group.column(at) for at in range(group.num_columns)] for group in groups]
    size = _BYTES_PER_ROW * metadata.num_rows + _BYTES_PER_VALUE * sum(
        each.num_values for own in chunks for each in own
    )
    _check_size(size + sum(group.total_byte_size for group in groups), most_bytes)
    for number, (group, own) in enumerate(zip(groups, chunks, strict=True)):
        row_count = max(1, group.num_rows)
        if sum(each.num_values for each in own) > MAX_VALUES * row_count:
            raise too_many_values()
        lists = [each.path_in_schema for each in own if _needs_a_dictionary(each, row_count)]
        file = parquet.ParquetFile(io.BytesIO(data), metadata=metadata, read_dictionary=lists)
        for batch in file.iter_batches(_batch_rows(own, row_count), [number]):
            text = _text_bytes(batch)
            size += text
            _check_size(size, most_bytes)
            yield from _halved(batch, text)


def _batch_rows(chunks: list[Any], row_count: int) -> int:
    """Return how many rows to read at once. Any one value may be as large as its column's whole chunk."""
    largest = max((each.total_uncompressed_size for each in chunks), default=0)
    return min(_BATCH_ROWS, max(1, MAX_RECORD // (largest + 1), row_count // _MOST_BATCHES))


def _needs_a_dictionary(chunk: Any, row_count: int) -> bool:
    """Tell whether a chunk holds lists of text that could be huge, and is cheap to read as a dictionary."""
    if chunk.physical_type != "BYTE_ARRAY" or chunk.num_values <= row_count:
        return False
    is_cheap = chunk.total_uncompressed_size <= _LARGEST_DICTIONARY or row_count <= _BATCH_ROWS
    return bool(is_cheap and chunk.total_uncompressed_size * chunk.num_values > MAX_RECORD)


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        limit = f"the limit of {MAX_RECORD // MIB} MiB and {MAX_EXPANSION} times its size"
        raise Refusal(f"its rows expand past {limit}; export them as JSON lines", ProblemKind.LIMIT)


def _halved(batch: Any, text_bytes: int) -> Iterator[Any]:
    """Split a batch until each part has little text, or is one row."""
    if text_bytes > _BATCH_BYTES and len(batch) > 1:
        for half in (batch.slice(0, len(batch) // 2), batch.slice(len(batch) // 2)):
            yield from _halved(half, _text_bytes(half))
    elif text_bytes > MAX_RECORD:
        raise too_large()
    else:
        yield batch


def _text_bytes(batch: Any) -> int:
    return sum(map(_text_bytes_in, batch.columns))


def _text_bytes_in(array: Any) -> int:
    """Return the size of the text in a column, with each repeat counted."""
    from pyarrow import types

    kind = array.type
    if not types.is_nested(kind) and not types.is_dictionary(kind):
        return int(array.nbytes)
    if types.is_dictionary(kind):
        from pyarrow import compute  # It is slow to import, and few files need it.

        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(kind):
        return sum(map(_text_bytes_in, array.flatten()))
    if types.is_map(kind):
        first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
        return _text_bytes_in(array.values.slice(first, last - first))
    return _text_bytes_in(array.flatten())
