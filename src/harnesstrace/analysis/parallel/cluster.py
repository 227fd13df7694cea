"""Runs an analysis on Dask: workers read the dumps from any fsspec URL, shuffle by trace, and score."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, Final, Generic, TypeVar, cast

from harnesstrace.analysis.parallel import partitioning
from harnesstrace.analysis.parallel.partitioning import FilePart
from harnesstrace.analysis.parallel.workers import Progress, reporting
from harnesstrace.analysis.pipeline import Batch
from harnesstrace.analysis.scorer import Scorer, by_trace
from harnesstrace.analysis.store.records import Record, Scored
from harnesstrace.ingest import DumpError, Problem

PARTITION_BYTES: Final = 32 << 20
MOST_PARTITIONS: Final = 512
CONNECT_SECONDS: Final = 15
T = TypeVar("T")


def run_on_cluster(
    address: str, paths: Iterable[str], scorer: Scorer, progress: Progress
) -> tuple[Scored, list[Problem], list[str]]:
    try:
        import distributed
        import fsspec  # noqa: F401
    except ImportError:
        raise DumpError("--cluster needs Dask: install harnesstrace with its `cluster` extra") from None
    sizes = {url: size for path in paths for url, size in _files(path).items()}
    pieces = [piece for url, size in sizes.items() for piece in partitioning.pieces_of(url, size, _open)]
    try:
        client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise DumpError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    total = sum(partitioning.weight(url, size) for url, size in sizes.items())
    with client:
        count = min(MOST_PARTITIONS, max(total // PARTITION_BYTES + 1, 2 * len(client.nthreads())))
        # Every task is a pure function of the files, so the scheduler can run again what a lost worker held.
        partitioned = [client.submit(_read, piece, count, pure=False) for piece in pieces]
        found = [client.submit(_problems, each, pure=False) for each in partitioned]
        shares = [
            [client.submit(_share, each, partition, pure=False) for each in partitioned] for partition in range(count)
        ]
        del partitioned

        def source(batches: list[Batch] | None) -> Iterator[list[Record]]:
            if batches is None:
                tasks = [client.submit(_score, _Sealed(scorer), share, _Sealed(None), pure=False) for share in shares]
                return reporting((task.result() for task in tasks), count, progress, 0, 0.9)
            routes = partitioning.routes_by_partition(batches, count)
            again = {
                at: client.submit(_repartition, shares[at], _Sealed(own), pure=False) for at, own in routes.items()
            }
            tasks = []
            for number, batch in enumerate(batches):
                holders = {partitioning.partition_of(trace_id, count) for trace_id in batch.traces}
                share = [client.submit(_share, again[at], number, pure=False) for at in holders]
                tasks.append(client.submit(_score, _Sealed(scorer), share, _Sealed(batch), pure=False))
            return (task.result() for task in tasks)

        return scorer.score_source(source), [problem for each in found for problem in each.result()], list(sizes)


class _Sealed(Generic[T]):
    """Keeps Dask from taking a value apart in search of futures."""

    def __init__(self, value: T) -> None:
        self.value = value


def _files(path: str) -> dict[str, int]:
    import fsspec

    try:
        system, root = fsspec.core.url_to_fs(path)
        tops = system.glob(root) if not system.exists(root) else [root]
        found = {
            name: detail["size"]
            for top in sorted(tops)
            for name, detail in sorted(system.find(top, detail=True).items())
            if "/." not in name.removeprefix(top)
        }
    except (OSError, ValueError, ImportError) as error:
        raise DumpError(f"{path}: {error}") from None
    if not found:
        raise DumpError(f"{path}: no such file or folder")
    outer = "".join(path.partition("::")[1:])  # In a chained URL, what the files lie in.
    return {system.unstrip_protocol(name) + outer if "://" in path else name: size for name, size in found.items()}


def _open(url: str) -> IO[bytes]:
    import fsspec

    system, path = fsspec.core.url_to_fs(url)
    stream = system.open(path, "rb")
    stream.its_system = system  # An archive closes its members when it is let go.
    return cast(IO[bytes], stream)


_Partitioned = tuple[dict[int, list[bytes]], list[Problem]]


def _read(piece: FilePart, partitions: int) -> _Partitioned:
    problems: list[Problem] = []
    spans = partitioning.read_piece(FilePart(*piece), _open, problems)
    return partitioning.by_partition(partitioning.partition(spans, partitions)), problems


def _repartition(shares: list[list[bytes]], routes: _Sealed[dict[str, list[int]]]) -> _Partitioned:
    spans = partitioning.decode_blocks(chain(*shares))
    return partitioning.by_partition(partitioning.partition(spans, routes.value)), []


def _problems(partitioned: _Partitioned) -> list[Problem]:
    return partitioned[1]


def _share(partitioned: _Partitioned, partition: int) -> list[bytes]:
    return partitioned[0].get(partition, [])


def _score(scorer: _Sealed[Scorer], shares: list[list[bytes]], batch: _Sealed[Batch | None]) -> list[Record]:
    return scorer.value.score_batch(by_trace(partitioning.decode_blocks(chain(*shares))), batch.value)
