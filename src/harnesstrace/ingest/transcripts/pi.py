"""pi's session files, whose message format is OpenClaw's too."""

from collections.abc import Iterator
from typing import Any

from harnesstrace import semconv
from harnesstrace.ingest.spellings import as_dict, as_int, as_str, dicts, nanoseconds
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.transcripts.writer import Lines, Writer, parsed_message
from harnesstrace.semconv import Ending, Status
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message, Usage, text_message


def opens(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    return "id" in record and (kind == "session" or (kind == "message" and "parentId" in record))


def read_session(lines: Lines) -> Iterator[StoredSpan]:
    writer: Writer | None = None
    for line, record in lines:
        writer = writer or Writer("pi", record.get("id"))
        writer.at(line, nanoseconds(record.get("timestamp")))
        message = as_dict(record.get("message"))
        if record.get("type") == "compaction":
            writer.compacted()
            writer.heard(text_message("user", as_str(record.get("summary"))))
        elif message.get("role") == "assistant":
            _reply(writer, message)
        elif message.get("role") == "toolResult":
            found = blocks.result(
                message.get("content"), message.get("toolCallId"), message.get("toolName"), bool(message.get("isError"))
            )
            writer.heard(Message("tool", tuple(found)))
        elif message.get("role") == "user":
            writer.heard(parsed_message(message))
        yield from writer.drain()
    yield from writer.close() if writer else ()


def _reply(writer: Writer, message: dict[str, Any]) -> None:
    listed = [
        {**block, "type": "tool_use"} if block.get("type") == "toolCall" else block
        for block in dicts(message.get("content"))
    ]
    used, reason = as_dict(message.get("usage")), message.get("stopReason")
    given = sum(as_int(used.get(key)) or 0 for key in ("input", "cacheRead", "cacheWrite"))
    writer.model = as_str(message.get("model"))
    span = writer.said(
        blocks.parts(listed),
        None,
        None if reason in ("aborted", "error") else reason,
        Usage(
            given,
            as_int(used.get("output")) or 0,
            as_int(used.get("cacheRead")) or 0,
            as_int(used.get("cacheWrite")) or 0,
        ),
    )
    if reason == "aborted":
        span.attributes |= {semconv.STATUS: Status.CANCELLED.value, semconv.ENDING: Ending.ABANDONED.value}
    elif reason == "error":
        span.attributes |= {
            semconv.STATUS: Status.ERROR.value,
            semconv.ERROR_TYPE: "error",
            semconv.ERROR_MESSAGE: as_str(message.get("errorMessage")),
        }
