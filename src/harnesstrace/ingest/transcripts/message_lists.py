"""Plain lists of messages, bare or inside a result record whose reward is the outcome."""

from typing import Any, Final

from harnesstrace.ingest.coerce import as_dict, as_str, as_text, first, nanoseconds
from harnesstrace.ingest.loose_messages import message_in, role_in
from harnesstrace.ingest.payloads import usage_from
from harnesstrace.ingest.transcripts.writer import Lines, Writer, Written, parsed_message

_LISTS: Final = ("messages", "traj", "trajectory", "conversation", "history", "input")


def opens(record: Any) -> bool:
    return role_in(record) is not None and (
        "role" in record or "lc" in record or "data" in record or "additional_kwargs" in record
    )


def read_session(lines: Lines) -> Written:
    held = list(lines)
    return _spans(held, {}, [record for _, record in held])


def recognises(record: Any) -> bool:
    return bool(_list_in(record))


def read(record: Any) -> Written:
    return _spans([(None, item) for item in _list_in(record)], as_dict(record), record)


def _list_in(record: Any) -> list[Any]:
    lists = (record, *(as_dict(record).get(key) for key in _LISTS))
    return next((items for items in lists if isinstance(items, list) and items and opens(items[0])), [])


def _spans(items: list[tuple[int | None, Any]], record: dict[str, Any], whole: Any) -> Written:
    writer = Writer("messages", as_text(whole))
    writer.model, writer.tools = as_str(record.get("model")), record.get("tools")
    if system := record.get("system"):
        writer.heard(parsed_message({"role": "system", "content": system}, writer))
    turn = 0
    for line, item in items:
        fields = as_dict(item)
        writer.at(line, nanoseconds(fields.get("timestamp")))
        if (message := message_in(item)) is None:
            writer.unread(first(fields, "role", "type"))
            continue
        # The Responses API spreads one reply over several items, of which only the text has a role.
        turn += role_in(item) is not None or message.role != "assistant"
        if message.role == "assistant":
            writer.said(
                message.parts, turn, first(fields, "finish_reason", "stop_reason"), usage_from(fields.get("usage"))
            )
        else:
            writer.heard(message)
    writer.label(task=first(record, "task_id", "instance_id", "task"), trial=record.get("trial"))
    writer.outcome(first(record, "reward", "success", "resolved", "passed"))
    yield from writer.close()
