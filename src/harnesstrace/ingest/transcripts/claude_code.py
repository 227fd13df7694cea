"""Claude Code's session files, and those of its subagents."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.spellings import as_dict, as_str, dicts, nanoseconds
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.transcripts.writer import Lines, Writer, parsed_message
from harnesstrace.wire.providers.anthropic_messages import usage_of

_SOURCE = "claude-code"


def opens(record: dict[str, Any]) -> bool:
    return isinstance(record.get("sessionId"), str) and isinstance(record.get("type"), str)


def read_session(lines: Lines) -> Iterator[StoredSpan]:
    writers: dict[str | None, Writer] = {}
    seen: set[str] = set()
    session = None
    for line, record in _results_after_calls(lines):
        session = session or record.get("sessionId")
        # A resumed session writes some of its records again.
        if not (uuid := as_str(record.get("uuid"))) or uuid in seen:
            continue
        seen.add(uuid)
        child = as_str(record.get("agentId")) or "sidechain" if record.get("isSidechain") else None
        writer = writers.get(child) or writers.setdefault(child, Writer(_SOURCE, session, child))
        writer.at(line, nanoseconds(record.get("timestamp")))
        _note(writer, record)
        yield from writer.drain()
    for writer in writers.values():
        yield from writer.close()


def _results_after_calls(lines: Lines) -> Lines:
    """A quick tool's result may be written before the reply that called it."""
    asked: set[Any] = set()
    early: dict[Any, list[tuple[int | None, dict[str, Any]]]] = {}
    for line, record in lines:
        blocks = dicts(as_dict(record.get("message")).get("content"))
        answers = [as_str(each.get("tool_use_id")) for each in blocks if each.get("type") == "tool_result"]
        if answers and answers[0] not in asked:
            early.setdefault(answers[0], []).append((line, record))
            continue
        yield line, record
        for call_id in (as_str(each.get("id")) for each in blocks if each.get("type") == "tool_use"):
            asked.add(call_id)
            yield from early.pop(call_id, ())
    yield from (each for held in early.values() for each in held)


def _note(writer: Writer, record: dict[str, Any]) -> None:
    kind, message, attachment = record.get("type"), as_dict(record.get("message")), as_dict(record.get("attachment"))
    if kind == "assistant" and message.get("model") != "<synthetic>":  # That one is the harness itself.
        writer.model = as_str(message.get("model"))
        writer.said(
            parsed_message({**message, "role": "assistant"}).parts,
            message.get("id"),
            message.get("stop_reason"),
            usage_of(message.get("usage")),
        )
    elif kind == "user":
        details = as_dict(record.get("toolUseResult"))
        # What the tool gave, before it was rendered for the model.
        output = None if details.get("isImage") else as_str(details.get("stdout"))
        call = writer.heard(parsed_message(message), output)
        if call and (child := as_str(details.get("agentId"))):
            writer.link(call, child)
    elif attachment.get("type") == "queued_command":
        writer.heard(parsed_message({"role": "user", "content": attachment.get("prompt")}))
    elif record.get("subtype") == "compact_boundary":
        writer.compacted()
