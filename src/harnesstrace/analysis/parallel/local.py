"""Runs an analysis on this machine. A large dump goes through temporary files, so that memory stays flat."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Final

from harnesstrace.analysis.parallel import partitioning, workers
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.parallel.partitioning import FilePart
from harnesstrace.analysis.parallel.second_pass import Batch, routes_of
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.scorer import Scored, Scorer, by_trace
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
    batches = _batches(sizes)
    jobs = 1 if STDIN in sizes else jobs
    scored, count = Scored(), total // PARTITION_BYTES + 1
    with tempfile.TemporaryDirectory(prefix="harnesstrace-") as folder, workers.mapper(scorer, jobs, total) as each:
        blocks: dict[int, list[_Block]] = {}
        for done, (placed, found) in enumerate(each(partial(_read, folder, count), batches), 1):
            problems += found
            _note(blocks, placed)
            progress(0.3 * done / len(batches))
        for done, part in enumerate(each(_score, blocks.values()), 1):
            scored.merge(part)
            progress(0.3 + 0.6 * done / len(blocks))
        later = scored.second_pass()
        routes = partitioning.routes_by_partition(routes_of(later), count)
        gathered: dict[int, list[_Block]] = {}
        for placed in each(partial(_deal_again, folder), [blocks[number] for number in routes], routes.values()):
            _note(gathered, placed)
        for done, part in enumerate(each(_score, [gathered[number] for number in range(len(later))], later), 1):
            scored.merge(part)
            progress(0.9 + 0.1 * done / len(later))
    return scored, problems


def _note(blocks: dict[int, list[_Block]], placed: list[tuple[int, _Block]]) -> None:
    for partition, block in placed:
        blocks.setdefault(partition, []).append(block)


def _size(path: str) -> int:
    try:
        return 0 if path == STDIN else os.path.getsize(path)
    except OSError:
        return 0


def _open(path: str) -> IO[bytes]:
    return open(path, "rb")


def _batches(sizes: dict[str, int]) -> list[list[FilePart]]:
    """Small files are read together."""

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
    return _spill(folder, partitioning.deal(spans, partitions)), problems


def _deal_again(folder: str, blocks: list[_Block], routes: dict[str, list[int]]) -> list[tuple[int, _Block]]:
    return _spill(folder, partitioning.deal(_stored(blocks), routes))


def _spill(folder: str, dealt: Iterable[tuple[int, bytes]]) -> list[tuple[int, _Block]]:
    placed = []
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for partition, block in dealt:
            placed.append((partition, (file.name, file.tell(), len(block))))
            file.write(block)
    return placed


def _stored(blocks: Iterable[_Block]) -> Iterator[StoredSpan]:
    for path, offset, size in blocks:
        with open(path, "rb") as file:
            file.seek(offset)
            yield from partitioning.gathered([file.read(size)])


def _score(blocks: Iterable[_Block], batch: Batch | None = None) -> Scored:
    scorer, traces = workers.scorer(), by_trace(_stored(blocks))
    return scorer.second_pass(traces, batch) if batch else scorer.first_pass(traces)
