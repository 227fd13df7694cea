"""Runs an analysis on Dask: workers read the dumps from any fsspec URL, shuffle by trace, and score."""

from collections.abc import Iterable
from typing import IO, Any, Final

from harnesstrace.analysis import shuffle
from harnesstrace.analysis.local import Progress
from harnesstrace.analysis.scorer import Scored, Scorer
from harnesstrace.analysis.shuffle import Piece
from harnesstrace.ingest import DumpError, Problem

PARTITION_BYTES: Final = 32 << 20
MOST_PARTITIONS: Final = 512
CONNECT_SECONDS: Final = 15


def run_on_cluster(
    address: str, paths: Iterable[str], scorer: Scorer, progress: Progress
) -> tuple[Scored, list[Problem], list[str]]:
    try:
        import distributed
        import fsspec  # noqa: F401
    except ImportError:
        raise DumpError("--cluster needs Dask: install harnesstrace with its `cluster` extra") from None
    sizes = {url: size for path in paths for url, size in _files(path).items()}
    pieces = [piece for url, size in sizes.items() for piece in shuffle.pieces_of(url, size, _open)]
    try:
        client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise DumpError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    total = sum(shuffle.weight(url, size) for url, size in sizes.items())
    with client:
        count = min(MOST_PARTITIONS, max(total // PARTITION_BYTES + 1, 2 * len(client.nthreads())))
        # Every task is a pure function of the files, so the scheduler can run again what a lost worker held.
        dealt = [client.submit(_deal, piece, count, pure=False) for piece in pieces]
        found = [client.submit(_problems, each, pure=False) for each in dealt]
        shares = ([client.submit(_share, each, partition, pure=False) for each in dealt] for partition in range(count))
        parts = [client.submit(_score, _Sealed(scorer), share, pure=False) for share in shares]
        del dealt
        scored = Scored()
        for done, part in enumerate(parts, 1):
            scored.merge(part.result())
            progress(done / count)
        return scored, [problem for each in found for problem in each.result()], list(sizes)


class _Sealed:
    """Keeps Dask from taking the scorer apart in search of futures."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer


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
    return {system.unstrip_protocol(name) if "://" in path else name: size for name, size in found.items()}


def _open(url: str) -> IO[bytes]:
    import fsspec

    system, path = fsspec.core.url_to_fs(url)
    stream: IO[bytes] = system.open(path, "rb")
    return stream


_Dealt = tuple[dict[int, list[bytes]], list[Problem]]


def _deal(piece: Piece, partitions: int) -> _Dealt:
    problems: list[Problem] = []
    blocks: dict[int, list[bytes]] = {}
    for partition, block in shuffle.deal(shuffle.read_piece(Piece(*piece), _open, problems), partitions):
        blocks.setdefault(partition, []).append(block)
    return blocks, problems


def _problems(dealt: _Dealt) -> list[Problem]:
    return dealt[1]


def _share(dealt: _Dealt, partition: int) -> list[bytes]:
    return dealt[0].get(partition, [])


def _score(sealed: _Sealed, shares: list[list[bytes]]) -> Scored:
    return sealed.scorer.score(shuffle.gathered(block for share in shares for block in share))
