"""What a file that no reader takes looks like, and what to do next."""

import re
from typing import Any, Final

_NEXT: Final = "`harnesstrace analyze --help` lists the formats that are read"
_OPENINGS: Final = (
    (rb"SQLite format 3", "a SQLite database; export the traces with the program that wrote it"),
    (rb"BZh[1-9]|\xfd7zXZ|7z\xbc\xaf|Rar!|(?s:.{257})ustar", "an archive; unpack it, and name its files"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is never loaded; save the data as JSON"),
    (rb"%PDF|\x89PNG|\xff\xd8\xff|GIF8", "a document or an image, not a trace"),
    (rb"(?i)\s*<(?:!doctype html|html)", "an HTML page; if it was downloaded, the server may have asked for a login"),
    (rb"\s*```", "Markdown; remove the code fence around the JSON"),
    (rb"\s*\[?\s*\{\s*'", "Python's notation for data; write it with json.dump"),
    (rb"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
)
_NAME: Final = re.compile(r"[A-Za-z_$.-]{1,30}")
"""Another key may be recorded text."""
_MOST_KEYS: Final = 6


def looks_like(head: bytes, record: Any) -> str:
    """`record` is the first that was JSON, if any was."""
    keys = list(record) if isinstance(record, dict) else []
    if "resolved_ids" in keys or (keys and not {"success", "outcome", "resolved"}.isdisjoint(keys)):
        return "task outcomes, not a trace; give it to --outcomes"
    if "schema" in keys and "runs" in keys:
        return "a harnesstrace report, not a trace; give it to `compare` or --baseline"
    if opening := next((what for pattern, what in _OPENINGS if re.match(pattern, head)), None):
        return opening
    if names := [key for key in keys if _NAME.fullmatch(str(key))][:_MOST_KEYS]:
        return f"JSON in no known format, with the keys {', '.join(names)}; {_NEXT}"
    header = head.partition(b"\n")[0]
    if record is None and header.count(b",") > 1 and b" " not in header and b"\0" not in head:
        return "a table with no columns for a trace id and a start time; export the spans or observations"
    kind = "JSON" if record is not None else "binary data" if b"\0" in head else "text"
    return f"{kind} in no known format; {_NEXT}"
