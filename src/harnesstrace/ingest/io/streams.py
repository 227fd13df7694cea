"""A binary stream -> its decompressed bytes, in chunks."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any, Final

import zstandard

from harnesstrace.ingest.errors.problems import MAX_EXPANSION, MAX_RECORD, MIB, ProblemKind, Refusal, too_large

CHUNK: Final = MIB // 4
GZIP: Final = b"\x1f\x8b"
ZSTD: Final = b"\x28\xb5\x2f\xfd"


class ChunkReader(io.RawIOBase):
    """Chunks as a file, counting what it gives."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")
        self.given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(filter(None, self._chunks), b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        self.given += size
        return size


def peek(chunks: Iterator[bytes], size: int = CHUNK) -> tuple[bytes, Iterator[bytes]]:
    """Return at least the first `size` bytes, if there are so many, and all the chunks again."""
    head = bytearray()
    try:
        while len(head) < size and (chunk := next(chunks, None)) is not None:
            head += chunk
    except Refusal as refusal:
        if not head:
            raise
        chunks = _raising(refusal)
    data = bytes(head)
    return data, chain((data[at : at + CHUNK] for at in range(0, len(data), CHUNK)), chunks)


def _raising(refusal: Refusal) -> Iterator[bytes]:
    yield b""
    raise refusal


def chunks_of(stream: IO[bytes], on_read: Callable[[int], None] = lambda size: None) -> Iterator[bytes]:
    """Yield the stream's bytes, decompressing gzip and zstd. `on_read` gets the size of each stored chunk."""

    def stored() -> Iterator[bytes]:
        while chunk := stream.read(CHUNK):
            on_read(len(chunk))
            yield chunk

    head, chunks = peek(stored(), len(ZSTD))
    return _decompressed(head, ChunkReader(chunks)) if head.startswith((GZIP, ZSTD)) else chunks


def _decompressed(head: bytes, source: ChunkReader) -> Iterator[bytes]:
    buffered = io.BufferedReader(source)
    reader: gzip.GzipFile | zstandard.ZstdDecompressionReader
    if head.startswith(GZIP):
        reader = gzip.GzipFile(fileobj=buffered)
    else:
        reader = zstandard.ZstdDecompressor().stream_reader(buffered, read_across_frames=True)
    size = 0
    try:
        while chunk := reader.read1(CHUNK):
            size += len(chunk)
            check_expansion(source.given, size)
            yield chunk
    except EOFError:
        raise Refusal("the compressed data ends early", ProblemKind.CUT) from None
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError):
        raise Refusal("the compressed data is damaged", ProblemKind.UNREADABLE) from None


def check_expansion(stored: int, expanded: int) -> None:
    if expanded > max(MAX_RECORD, MAX_EXPANSION * stored):
        raise Refusal(
            f"expands past the limit of {MAX_RECORD // MIB} MiB and {MAX_EXPANSION} times its size; "
            "if you trust it, decompress it first",
            ProblemKind.LIMIT,
        )


def whole(chunks: Iterable[bytes]) -> bytes:
    """Join the chunks of a file that is one record. Refuse it if that is too large."""
    data = io.BytesIO()
    for chunk in chunks:
        if data.tell() + len(chunk) > MAX_RECORD:
            raise too_large()
        data.write(chunk)
    return data.getvalue()


def as_utf8(head: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Convert JSON text in any of its encodings to UTF-8 with no byte-order mark."""
    encoding = json.detect_encoding(head)
    if encoding == "utf-8":
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
