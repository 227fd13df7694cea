"""Runs an analysis on this machine. A large dump goes through temporary files, so that memory stays flat."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from typing import IO, Final

from harnesstrace.analysis.parallel import partitioning, workers
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.parallel.partitioning import FilePart
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.pipeline import Batch
from harnesstrace.analysis.scorer import Scorer, by_trace
from harnesstrace.analysis.store.records import Record, Scored
from harnesstrace.ingest import Problem, StoredSpan, read_file
from harnesstrace.ingest.io.paths import STDIN
from harnesstrace.ingest.stored_span import request_size

PARTITION_BYTES: Final = 6 << 20
IN_MEMORY_BYTES: Final = 16 << 20
_STDIN_WEIGHT: Final = 512 << 20

_Block = tuple[str, int, int]


def run_locally(files: list[str], scorer: Scorer, jobs: int, progress: Progress) -> tuple[Scored, list[Problem]]:
    sizes = {path: _size(path) for path in files}
    total = sum(_STDIN_WEIGHT if path == STDIN else partitioning.weight(path, size) for path, size in sizes.items())
    problems: list[Problem] = []
    count = total // PARTITION_BYTES + 1
    spans: Iterable[StoredSpan] = (span for path in files for span in read_file(path, problems.append))
    if is_small := total <= IN_MEMORY_BYTES:
        # A small journal may hold far more text, once its shared messages are restored.
        groups = grouped(spans, request_size, IN_MEMORY_BYTES)
        if len(held := list(islice(groups, 2))) < 2:
            return scorer.score(chain(*held)), problems
        spans = chain(held.pop(0), held.pop(), chain.from_iterable(groups))
    with tempfile.TemporaryDirectory(prefix="harnesstrace-") as folder, workers.mapper(scorer, jobs, total) as each:
        if is_small or STDIN in sizes:
            placed = _spill(folder, partitioning.partition(spans, count))
        else:
            placed, reads = [], _reads(sizes)
            results = each(partial(_read, folder, count), reads)
            for more, found in workers.reporting(results, len(reads), progress, 0, 0.3):
                placed += more
                problems += found
        blocks = _by_partition([placed])
        needed = sum(size for _, (_, _, size) in placed) // PARTITION_BYTES + 1
        if needed > 2 * count:  # The files' sizes understated their spans.
            count = needed
            blocks = _by_partition(each(partial(_repartition, folder), blocks.values(), repeat(count)))

        def source(batches: list[Batch] | None) -> Iterator[list[Record]]:
            if batches is None:
                return workers.reporting(each(_score, blocks.values()), len(blocks), progress, 0.3, 0.9)
            routes = partitioning.routes_by_partition(batches, count)
            by_batch = _by_partition(each(partial(_repartition, folder), map(blocks.get, routes), routes.values()))
            shares = (by_batch.get(number, []) for number in range(len(batches)))
            return workers.reporting(each(_score, shares, batches), len(batches), progress, 0.9, 1)

        return scorer.score_source(source), problems


def _by_partition(spills: Iterable[list[tuple[int, _Block]]]) -> dict[int, list[_Block]]:
    return partitioning.by_partition(chain.from_iterable(spills))


def _size(path: str) -> int:
    try:
        return 0 if path == STDIN else os.path.getsize(path)
    except OSError:
        return 0


def _open(path: str) -> IO[bytes]:
    return open(path, "rb")


def _reads(sizes: dict[str, int]) -> list[list[FilePart]]:
    """Divide the files into tasks of about one size: small files together, large ones in parts."""

    def weight(piece: FilePart) -> int:
        return partitioning.weight(piece.path, (piece.end or sizes[piece.path]) - piece.start)

    pieces = (piece for path, size in sizes.items() for piece in partitioning.pieces_of(path, size, _open))
    return list(grouped(pieces, weight, partitioning.PIECE_BYTES))


def _read(folder: str, partitions: int, pieces: list[FilePart]) -> tuple[list[tuple[int, _Block]], list[Problem]]:
    problems: list[Problem] = []
    spans = (span for piece in pieces for span in partitioning.read_piece(piece, _open, problems))
    return _spill(folder, partitioning.partition(spans, partitions)), problems


def _repartition(folder: str, blocks: list[_Block], where: int | dict[str, list[int]]) -> list[tuple[int, _Block]]:
    return _spill(folder, partitioning.partition(_stored(blocks), where))


def _spill(folder: str, blocks: Iterable[tuple[int, bytes]]) -> list[tuple[int, _Block]]:
    placed = []
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for partition, block in blocks:
            placed.append((partition, (file.name, file.tell(), len(block))))
            file.write(block)
    return placed


def _stored(blocks: Iterable[_Block]) -> Iterator[StoredSpan]:
    for path, offset, size in blocks:
        with open(path, "rb") as file:
            file.seek(offset)
            yield from partitioning.decode_blocks([file.read(size)])


def _score(blocks: Iterable[_Block], batch: Batch | None = None) -> list[Record]:
    return workers.scorer().score_batch(by_trace(_stored(blocks)), batch)
