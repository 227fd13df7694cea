"""Inspect AI's `.eval` file: a zip archive with a header, and a member for each sample."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, Final

from harnesstrace.ingest.coerce import as_dict, check_values, parsed
from harnesstrace.ingest.errors.problems import MAX_RECORD, ProblemKind, Refusal, too_large
from harnesstrace.ingest.io import streams

MAGIC: Final = b"PK\x03\x04"
_ZSTD: Final = 93
_HEADERS: Final = ("header.json", "_journal/start.json")
_LOCAL_HEADER: Final = struct.Struct("<26xHH")


def logs(data: bytes) -> Iterator[Any]:
    """For each sample, a log that holds it alone."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = {member.filename: member for member in archive.infolist()}
        header = next((members[name] for name in _HEADERS if name in members), None)
        if header is None:
            raise Refusal(
                "a zip archive that is not an Inspect log; unpack it, and name its files", ProblemKind.FOREIGN
            )
        streams.check_expansion(len(data), sum(member.file_size for member in members.values()))
        about = as_dict(_member(archive, data, header)).get("eval")
        samples = [member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json")]
        if not samples:
            yield {"eval": about, "samples": []}
        for member in samples:
            yield {"eval": about, "samples": [_member(archive, data, member)]}
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, RuntimeError, ValueError):
        raise Refusal("the zip archive is cut off or damaged", ProblemKind.UNREADABLE) from None


def _member(archive: zipfile.ZipFile, data: bytes, member: zipfile.ZipInfo) -> Any:
    if member.file_size > MAX_RECORD:
        raise too_large()
    if member.compress_type == _ZSTD:  # `zipfile` knows it from Python 3.14 on.
        start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(data, member.header_offset))
        chunks = streams.chunks_of(io.BytesIO(data[start : start + member.compress_size]))
        text = streams.peek(chunks, member.file_size)[0]
    elif member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as stream:
            text = stream.read(member.file_size)
    else:  # `zipfile` sets no bound on what bzip2 and LZMA give.
        raise Refusal("a zip archive compressed in a way that Inspect does not use", ProblemKind.UNREADABLE)
    check_values(text)
    return parsed(text.decode(errors="replace"))
