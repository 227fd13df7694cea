"""Runs an analysis on this machine. A large dump goes through temporary files, so that memory stays flat."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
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

PARTITION_BYTES: Final = 6 << 20
IN_MEMORY_BYTES: Final = 16 << 20
_STDIN_WEIGHT: Final = 512 << 20

_Block = tuple[str, int, int]


def run_locally(files: list[str], scorer: Scorer, jobs: int, progress: Progress) -> tuple[Scored, list[Problem]]:
    sizes = {path: _size(path) for path in files}
    total = sum(_STDIN_WEIGHT if path == STDIN else partitioning.weight(path, size) for path, size in sizes.items())
    problems: list[Problem] = []
    if total <= IN_MEMORY_BYTES:
        return scorer.score(span for path in files for span in read_file(path, problems.append)), problems
    jobs, count = 1 if STDIN in sizes else jobs, total // PARTITION_BYTES + 1
    with tempfile.TemporaryDirectory(prefix="harnesstrace-") as folder, workers.mapper(scorer, jobs, total) as each:
        blocks: dict[int, list[_Block]] = {}
        for placed, found in workers.reporting(
            each(partial(_read, folder, count), reads := _reads(sizes)), len(reads), progress, 0, 0.3
        ):
            problems += found
            _add_blocks(blocks, placed)

        def source(batches: list[Batch] | None) -> Iterator[list[Record]]:
            if batches is None:
                return workers.reporting(each(_score, blocks.values()), len(blocks), progress, 0.3, 0.9)
            routes = partitioning.routes_by_partition(batches, count)
            by_batch: dict[int, list[_Block]] = {number: [] for number in range(len(batches))}
            for placed in each(partial(_repartition, folder), [blocks[number] for number in routes], routes.values()):
                _add_blocks(by_batch, placed)
            return workers.reporting(each(_score, by_batch.values(), batches), len(batches), progress, 0.9, 1)

        return scorer.score_source(source), problems


def _add_blocks(blocks: dict[int, list[_Block]], placed: list[tuple[int, _Block]]) -> None:
    for partition, block in placed:
        blocks.setdefault(partition, []).append(block)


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
    spans = (
        span
        for piece in pieces
        for span in (
            read_file(STDIN, problems.append)
            if piece.path == STDIN
            else partitioning.read_piece(piece, _open, problems)
        )
    )
    return _spill(folder, partitioning.partition(spans, partitions)), problems


def _repartition(folder: str, blocks: list[_Block], routes: dict[str, list[int]]) -> list[tuple[int, _Block]]:
    return _spill(folder, partitioning.partition(_stored(blocks), routes))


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
