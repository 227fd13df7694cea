"""The Agent Trajectory Interchange Format. Each trajectory, a subagent's too, is a run."""

from collections.abc import Iterator
from typing import Any

from harnesstrace import semconv
from harnesstrace.ingest.spellings import as_dict, as_int, as_str, as_text, dicts, nanoseconds
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.transcripts.writer import Writer
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message, Usage


def recognises(record: Any) -> bool:
    return as_str(as_dict(record).get("schema_version")).startswith("ATIF") and isinstance(record.get("steps"), list)


def read(record: dict[str, Any]) -> Iterator[StoredSpan]:
    # By its content, since a continuation has the session id of what it continues.
    writer, agent = Writer("atif", as_text(record)), as_dict(record.get("agent"))
    writer.tools = agent.get("tool_definitions")
    for step in dicts(record["steps"]):
        writer.at(None, nanoseconds(step.get("timestamp")))
        text = tuple(blocks.parts(step.get("message")))
        if step.get("source") != "agent" or step.get("is_copied_context"):
            writer.end_reply()
            writer.heard(
                Message({"agent": "assistant", "system": "system"}.get(as_str(step.get("source")), "user"), text)
            )
            continue
        calls = [
            blocks.tool_call(each.get("function_name"), each.get("arguments"), each.get("tool_call_id"))
            for each in dicts(step.get("tool_calls"))
        ]
        metrics = as_dict(step.get("metrics"))
        writer.model = as_str(step.get("model_name") or agent.get("model_name"))
        writer.said(
            [*text, *calls],
            usage=Usage(
                as_int(metrics.get("prompt_tokens")) or 0,
                as_int(metrics.get("completion_tokens")) or 0,
                as_int(metrics.get("cached_tokens")) or 0,
            ),
        )
        results = dicts(as_dict(step.get("observation")).get("results"))
        for index, result in enumerate(results):
            # Without ids, results go with the step's calls in order; the last one stands for those that remain.
            ids = (
                [result["source_call_id"]]
                if result.get("source_call_id")
                else [call.id for call in calls[index : index + 1 if result is not results[-1] else None]]
            )
            for call_id in ids:
                writer.heard(Message("tool", tuple(blocks.result(result.get("content"), call_id))))
            if not ids:
                writer.heard(Message("user", tuple(blocks.parts(result.get("content")))))
    writer.root.attributes[f"{semconv.LABEL_PREFIX}harness"] = as_str(agent.get("name")) or writer.source
    yield from writer.close()
