"""Runs an analysis on Dask: workers read the dumps from any fsspec URL, shuffle by trace, and score."""

from collections.abc import Iterable
from itertools import chain
from typing import IO, Any, Final, Generic, TypeVar, cast

from harnesstrace.analysis.parallel import partitioning
from harnesstrace.analysis.parallel.partitioning import FilePart
from harnesstrace.analysis.parallel.second_pass import Batch, routes_of
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.scorer import Scored, Scorer, by_trace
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
        dealt = [client.submit(_deal, piece, count, pure=False) for piece in pieces]
        found = [client.submit(_problems, each, pure=False) for each in dealt]
        shares = [[client.submit(_share, each, partition, pure=False) for each in dealt] for partition in range(count)]
        parts = [client.submit(_score, _Sealed(scorer), share, pure=False) for share in shares]
        del dealt
        scored = Scored()
        for done, part in enumerate(parts, 1):
            scored.merge(part.result())
            progress(0.9 * done / count)
        later = scored.second_pass()
        routes = partitioning.routes_by_partition(routes_of(later), count)
        again = {at: client.submit(_deal_again, shares[at], _Sealed(own), pure=False) for at, own in routes.items()}
        parts = []
        for number, batch in enumerate(later):
            sources = {partitioning.partition_of(trace_id, count) for trace_id in batch.traces}
            share = [client.submit(_share, again[at], number, pure=False) for at in sources]
            parts.append(client.submit(_score, _Sealed(scorer), share, _Sealed(batch), pure=False))
        for part in parts:
            scored.merge(part.result())
        return scored, [problem for each in found for problem in each.result()], list(sizes)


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


_Dealt = tuple[dict[int, list[bytes]], list[Problem]]


def _deal(piece: FilePart, partitions: int) -> _Dealt:
    problems: list[Problem] = []
    return _by_partition(
        partitioning.deal(partitioning.read_piece(FilePart(*piece), _open, problems), partitions)
    ), problems


def _deal_again(shares: list[list[bytes]], routes: _Sealed[dict[str, list[int]]]) -> _Dealt:
    return _by_partition(partitioning.deal(partitioning.gathered(chain(*shares)), routes.value)), []


def _by_partition(dealt: Iterable[tuple[int, bytes]]) -> dict[int, list[bytes]]:
    blocks: dict[int, list[bytes]] = {}
    for partition, block in dealt:
        blocks.setdefault(partition, []).append(block)
    return blocks


def _problems(dealt: _Dealt) -> list[Problem]:
    return dealt[1]


def _share(dealt: _Dealt, partition: int) -> list[bytes]:
    return dealt[0].get(partition, [])


def _score(scorer: _Sealed[Scorer], shares: list[list[bytes]], batch: _Sealed[Batch] | None = None) -> Scored:
    traces = by_trace(partitioning.gathered(chain(*shares)))
    return scorer.value.second_pass(traces, batch.value) if batch else scorer.value.first_pass(traces)
