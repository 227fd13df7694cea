"""A thread of Amp's. It holds each tool's own result, and not the text that the model was given for it."""

from typing import Any

from harnesstrace.ingest.coerce import as_dict, as_int, as_list, as_str, as_text, dicts, first, nanoseconds
from harnesstrace.ingest.transcripts.writer import Writer, Written, parsed_message
from harnesstrace.wire.messages import Usage


def recognises(record: Any) -> bool:
    messages = dicts(as_dict(record).get("messages"))
    return bool(messages) and "messageId" in messages[0] and as_str(record.get("id")).startswith("T-")


def read(record: dict[str, Any]) -> Written:
    writer = Writer("amp", record["id"])
    for message in map(as_dict, as_list(record["messages"])):
        usage, content = as_dict(message.get("usage")), dicts(message.get("content"))
        time = usage.get("timestamp") or as_dict(message.get("meta")).get("sentAt")
        writer.at(None, nanoseconds(time), as_text(message.get("messageId")))
        if message.get("role") == "assistant":
            writer.model = as_str(usage.get("model"))
            names = ("totalInputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
            given, made, read, written = (as_int(usage.get(name)) or 0 for name in names)
            finish = as_dict(message.get("state")).get("stopReason")
            writer.said(parsed_message(message, writer).parts, None, finish, Usage(given, made, read, written))
        elif message.get("role") in ("user", "info"):
            for block in (each for each in content if each.get("type") == "tool_result"):
                run = as_dict(block.get("run"))
                writer.answered_unseen(
                    as_str(block.get("toolUseID")),
                    as_text(first(run, "result", "error", "reason")),
                    run.get("status") != "done",
                )
            if others := [each for each in content if each.get("type") != "tool_result"]:
                writer.heard(parsed_message({"role": "user", "content": others}, writer))
        else:
            writer.unread(message.get("role"))
    yield from writer.close()
