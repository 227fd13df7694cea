"""Codex's rollout files, with the envelope and in the older layout without one."""

from typing import Any

from harnesstrace.ingest.coerce import SPAN_ID, as_dict, as_int, as_str, as_text, derived_id, nanoseconds
from harnesstrace.ingest.loose_messages import unknown_blocks
from harnesstrace.ingest.transcripts.writer import Lines, Writer, Written, parsed_message
from harnesstrace.wire.messages import Usage, text_message

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_BOOKKEEPING = ("ghost_snapshot", "world_state", "session_state")


def opens(record: dict[str, Any]) -> bool:
    if record.get("type") in _ENVELOPES and isinstance(record.get("payload"), dict):
        return True
    return record.get("record_type") == "state" or ({"id", "timestamp", "instructions"} <= record.keys())


def read_session(lines: Lines) -> Written:
    writer: Writer | None = None
    turn = 0
    for line, record in lines:
        kind, payload = record.get("type"), as_dict(record.get("payload"))
        if writer is None:
            writer = Writer("codex", payload.get("id") or record.get("id") or record)
        writer.at(line, nanoseconds(record.get("timestamp")), derived_id(SPAN_ID, as_text(record)))
        item = payload if kind == "response_item" else record if kind and "payload" not in record else None
        if item is not None and item.get("type") not in _BOOKKEEPING:
            message = parsed_message(item, writer)
            if unknown_blocks(message) and "role" not in item:
                writer.unread(item.get("type"))
            elif message.role == "assistant":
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
        elif item is None and kind not in (*_ENVELOPES, *_BOOKKEEPING) and not opens(record):
            writer.unread(kind)
        yield from writer.drain()
    yield from writer.close() if writer else ()
