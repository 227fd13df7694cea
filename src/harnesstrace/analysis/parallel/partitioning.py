"""Cuts a dump into pieces to read, and sorts their spans into partitions that each hold whole traces."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Final, NamedTuple, TypeVar

from msgspec import Raw, msgpack

from harnesstrace.analysis.pipeline import Batch
from harnesstrace.ingest import Problem, ProblemKind, StoredSpan, read_range, read_stream, splittable

PIECE_BYTES: Final = 16 << 20
_BUFFER_BYTES: Final = 4 << 20
_COMPRESSED: Final = (".gz", ".zst", ".zstd", ".eval", ".parquet")
_BLOCK: Final = msgpack.Decoder(list[StoredSpan | bytes])

T = TypeVar("T")
Opener = Callable[[str], IO[bytes]]


class FilePart(NamedTuple):
    path: str
    start: int = 0
    end: int | None = None
    """None for the whole file."""


def weight(path: str, size: int) -> int:
    """Estimate how many bytes of spans the file holds."""
    return size * 12 if path.endswith(_COMPRESSED) else size


def pieces_of(path: str, size: int, opener: Opener) -> list[FilePart]:
    try:
        if size > PIECE_BYTES:
            with opener(path) as stream:
                if splittable(stream):
                    return [
                        FilePart(path, start, min(start + PIECE_BYTES, size)) for start in range(0, size, PIECE_BYTES)
                    ]
    except OSError:
        pass  # Reading it will say so.
    return [FilePart(path)]


def read_piece(piece: FilePart, opener: Opener, problems: list[Problem]) -> Iterator[StoredSpan]:
    try:
        with opener(piece.path) as stream:
            if piece.end is None:
                yield from read_stream(stream, piece.path, problems.append)
            else:
                yield from read_range(stream, piece.path, piece.start, piece.end, problems.append)
    except OSError as error:
        problems.append(Problem(piece.path, None, error.strerror or str(error), ProblemKind.UNREADABLE))


def partition_of(trace_id: str, partitions: int) -> int:
    return zlib.crc32(trace_id.encode()) % partitions


def partition(spans: Iterable[StoredSpan], where: int | Mapping[str, list[int]]) -> Iterator[tuple[int, bytes]]:
    """Yield blocks of spans, each with its partition. Only a few megabytes are held at a time.

    `where` is the number of partitions, or those that each trace goes to.
    """
    held: defaultdict[int, list[Raw]] = defaultdict(list)
    encode, size = msgpack.Encoder().encode, 0
    for span in spans:
        partitions = (partition_of(span.trace_id, where),) if isinstance(where, int) else where.get(span.trace_id)
        if not partitions:
            continue
        try:
            packed = encode(span)
        except (ValueError, OverflowError, TypeError):  # MessagePack has no lone surrogates and no huge integers.
            packed = encode(pickle.dumps(span))
        for number in partitions:
            held[number].append(Raw(packed))
            size += len(packed)
        if size > _BUFFER_BYTES:
            yield from _blocks(held)
            size = 0
    yield from _blocks(held)


def _blocks(held: dict[int, list[Raw]]) -> Iterator[tuple[int, bytes]]:
    while held:
        number, spans = held.popitem()
        yield number, msgpack.encode(spans)


def by_partition(blocks: Iterable[tuple[int, T]]) -> dict[int, list[T]]:
    found: dict[int, list[T]] = {}
    for number, block in blocks:
        found.setdefault(number, []).append(block)
    return found


def routes_by_partition(batches: list[Batch], partitions: int) -> dict[int, dict[str, list[int]]]:
    """List, for each partition of the first pass and each of its traces, the batches that need the trace."""
    routes: dict[int, dict[str, list[int]]] = {}
    for number, batch in enumerate(batches):
        for trace_id in batch.traces:
            routes.setdefault(partition_of(trace_id, partitions), {}).setdefault(trace_id, []).append(number)
    return routes


def decode_blocks(blocks: Iterable[bytes]) -> Iterator[StoredSpan]:
    """Decode the spans of blocks. Pass only blocks that `partition` made in this analysis: they may hold pickles."""
    for block in blocks:
        for span in _BLOCK.decode(block):
            yield pickle.loads(span) if isinstance(span, bytes) else span
