"""A table of spans as Parquet, which is how Phoenix saves a trace dataset.

Parquet stores a repeated value once, so a small file can stand for any amount of text. Text columns are therefore
read as dictionaries, and measured before they become rows.
"""

import io
from collections.abc import Iterator
from typing import Any, Final

import msgspec

from harnesstrace.ingest.problems import MAX_EXPANSION, MAX_RECORD, MAX_VALUES, MIB, ProblemKind, Refusal, too_large

MAGIC: Final = b"PAR1"
_BYTES_PER_VALUE: Final = 16
"""What a value counts as beside its text, since a run of equal values takes no room in the file."""
_BATCH_BYTES: Final = 8 * MIB
_BATCH_ROWS: Final = 1024


def rows(data: bytes) -> Iterator[Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        message = "reading Parquet needs pyarrow: install harnesstrace[parquet]"
        raise Refusal(message, ProblemKind.UNREADABLE) from None
    try:
        metadata = pyarrow.parquet.read_metadata(io.BytesIO(data))
        leaves = [metadata.schema.column(at) for at in range(metadata.num_columns)]
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data), metadata=metadata, read_dictionary=texts)
        for batch in _batches(file, max(MAX_RECORD, MAX_EXPANSION * len(data))):
            yield from msgspec.to_builtins(_decoded(batch).to_pylist(), enc_hook=str, str_keys=True)
    except (pyarrow.ArrowException, ValueError, OSError):
        raise Refusal("the Parquet file is damaged", ProblemKind.UNREADABLE) from None


def _batches(file: Any, most_bytes: int) -> Iterator[Any]:
    """Yield batches that are small enough to turn into rows. Refuse a file that holds more than `most_bytes`."""
    groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    values = [sum(group.column(at).num_values for at in range(group.num_columns)) for group in groups]
    size = _BYTES_PER_VALUE * sum(values)
    _check_size(size + sum(group.total_byte_size for group in groups), most_bytes)
    for number, (group, count) in enumerate(zip(groups, values, strict=True)):
        row_count = max(1, group.num_rows)
        if count > MAX_VALUES * row_count or group.total_byte_size > MAX_RECORD * row_count:
            raise too_large()
        row_bytes = 1 + (group.total_byte_size + _BYTES_PER_VALUE * count) // row_count
        for batch in file.iter_batches(max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes)), [number]):
            text = _text_bytes(batch)
            size += text
            _check_size(size, most_bytes)
            yield from _halved(batch, text)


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
    import pyarrow
    from pyarrow import compute, types

    kind = array.type
    if isinstance(kind, pyarrow.BaseExtensionType):
        return _text_bytes_in(array.storage)
    if types.is_dictionary(kind):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(kind):
        return sum(map(_text_bytes_in, array.flatten()))
    if types.is_map(kind):
        first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
        return _text_bytes_in(array.values.slice(first, last - first))
    return _text_bytes_in(array.flatten()) if types.is_nested(kind) else int(array.nbytes)


def _decoded(batch: Any) -> Any:
    """Undo the dictionaries of whole columns, which makes them several times faster to convert."""
    import pyarrow

    columns = [each.dictionary_decode() if pyarrow.types.is_dictionary(each.type) else each for each in batch.columns]
    return pyarrow.RecordBatch.from_arrays(columns, batch.schema.names)
