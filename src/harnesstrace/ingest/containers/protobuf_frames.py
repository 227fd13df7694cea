"""Tells OTLP protobuf by its first bytes, and takes the Collector's file of length-prefixed messages apart."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Final

from harnesstrace.ingest.errors.problems import MAX_RECORD, ProblemKind, Refusal, too_large
from harnesstrace.ingest.io import streams

_PREFIX: Final = 4
# Field 1 and its length, then the batch's own field 1 or 2.
_MESSAGE: Final = re.compile(rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]")
# Text that opens with blank lines starts the same way, but has no field 2 anywhere.
_FIELD_2: Final = b"\x12"


def is_message(head: bytes) -> bool:
    return bool(_MESSAGE.match(head)) and _FIELD_2 in head


def is_framed(head: bytes) -> bool:
    body = head[_PREFIX:]
    return head[:1] < b"\t" and (is_message(body) or body.startswith((streams.ZSTD, streams.GZIP, b'{"')))


def frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each message of a length-prefixed file. The Collector compresses them one by one."""
    stream = io.BufferedReader(streams.ChunkReader(chunks))
    stored = expanded = 0
    while prefix := stream.read(_PREFIX):
        size = int.from_bytes(prefix)
        if size > MAX_RECORD:
            raise too_large()
        frame = stream.read(size)
        if len(prefix) < _PREFIX or len(frame) < size:
            raise Refusal("the file ends in the middle of a record", ProblemKind.CUT)
        message = streams.whole(streams.chunks_of(io.BytesIO(frame)))
        stored += size
        expanded += len(message)
        streams.check_expansion(stored, expanded)
        yield message
