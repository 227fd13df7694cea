"""Codex's rollout files, with the envelope and in the older layout without one."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.spellings import as_dict, as_int, as_str, nanoseconds
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.transcripts.writer import Lines, Writer, parsed_message
from harnesstrace.wire.messages import Usage, text_message

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")


def opens(record: dict[str, Any]) -> bool:
    if record.get("type") in _ENVELOPES and isinstance(record.get("payload"), dict):
        return True
    return record.get("record_type") == "state" or ({"id", "timestamp", "instructions"} <= record.keys())


def read_session(lines: Lines) -> Iterator[StoredSpan]:
    writer: Writer | None = None
    turn = 0
    for line, record in lines:
        kind, payload = record.get("type"), as_dict(record.get("payload"))
        if writer is None:
            writer = Writer("codex", payload.get("id") or record.get("id") or record)
        writer.at(line, nanoseconds(record.get("timestamp")))
        item = payload if kind == "response_item" else record if kind and "payload" not in record else None
        if item is not None:
            message = parsed_message(item)
            if message.role == "assistant":
                writer.said(message.parts, turn)
            else:
                writer.heard(message)
                turn += 1
        elif kind == "turn_context":
            writer.model = as_str(payload.get("model"))
        elif kind == "compacted":
            writer.compacted()
            writer.heard(text_message("user", as_str(payload.get("message"))))
        elif used := as_dict(as_dict(payload.get("info")).get("last_token_usage")):
            given, made, cached = (
                as_int(used.get(f"{name}_tokens")) or 0 for name in ("input", "output", "cached_input")
            )
            writer.used(Usage(given, made, cached))
        yield from writer.drain()
    yield from writer.close() if writer else ()
