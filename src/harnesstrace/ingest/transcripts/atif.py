"""The Agent Trajectory Interchange Format. Each trajectory, a subagent's too, is a run."""

from typing import Any

from harnesstrace.ingest.coerce import as_dict, as_int, as_list, as_str, as_text, dicts, nanoseconds
from harnesstrace.ingest.transcripts.writer import Writer, Written
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message, Usage

_ROLES = {"agent": "assistant", "system": "system", "user": "user"}


def recognises(record: Any) -> bool:
    return as_str(as_dict(record).get("schema_version")).startswith("ATIF") and isinstance(record.get("steps"), list)


def read(record: dict[str, Any]) -> Written:
    # By its content, since a continuation has the session id of what it continues.
    writer, agent = Writer("atif", as_text(record)), as_dict(record.get("agent"))
    writer.tools = agent.get("tool_definitions")
    for step in map(as_dict, as_list(record.get("steps"))):
        writer.at(None, nanoseconds(step.get("timestamp")))
        source = as_str(step.get("source"))
        if source not in _ROLES:
            writer.unread(source)
        elif source != "agent" or step.get("is_copied_context"):
            writer.end_reply()
            writer.heard(Message(_ROLES[source], tuple(blocks.parts(step.get("message")))))
        else:
            writer.model = as_str(step.get("model_name") or agent.get("model_name"))
            _turn(writer, step)
    writer.label(harness=as_str(agent.get("name")) or writer.source)
    yield from writer.close()
    for child in dicts(record.get("subagent_trajectories")):
        yield from read(child)


def _turn(writer: Writer, step: dict[str, Any]) -> None:
    calls = [
        blocks.tool_call(each.get("function_name"), each.get("arguments"), each.get("tool_call_id"))
        for each in dicts(step.get("tool_calls"))
    ]
    metrics = as_dict(step.get("metrics"))
    given, made, cached = (as_int(metrics.get(f"{name}_tokens")) or 0 for name in ("prompt", "completion", "cached"))
    writer.said([*blocks.parts(step.get("message")), *calls], usage=Usage(given, made, cached))
    results = dicts(as_dict(step.get("observation")).get("results"))
    for index, result in enumerate(results):
        # Without ids, results go with the step's calls in order; the last one stands for those that remain.
        in_order = calls[index:] if result is results[-1] else calls[index : index + 1]
        ids = [result["source_call_id"]] if result.get("source_call_id") else [call.id for call in in_order]
        for call_id in ids:
            writer.answered(call_id, result.get("content"))
        if not ids:
            writer.heard(Message("user", tuple(blocks.parts(result.get("content")))))
