"""Plain OpenAI or Anthropic message lists, bare or inside a result record whose reward is the outcome."""

from collections.abc import Iterator
from typing import Any

from harnesstrace import semconv
from harnesstrace.ingest.spellings import as_dict, as_str, as_text, first
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.transcripts.writer import Lines, Writer, parsed_message
from harnesstrace.semconv import Kind

_LISTS = ("messages", "traj", "trajectory", "conversation", "history", "input")
_LABELS = {"task_id": "task", "task": "task", "instance_id": "task", "trial": "trial"}
_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "model")


def opens(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and record.get("role") in _ROLES
        and bool(record.keys() & {"content", "tool_calls", "parts"})
    )


def read_session(lines: Lines) -> Iterator[StoredSpan]:
    held = list(lines)
    return _spans(held, {}, [record for _, record in held])


def run_in(record: Any) -> Iterator[StoredSpan] | None:
    for items in (record, *(as_dict(record).get(key) for key in _LISTS)):
        if isinstance(items, list) and items and opens(items[0]):
            return _spans([(None, item) for item in items], as_dict(record), record)
    return None


def _spans(items: list[tuple[int | None, Any]], record: dict[str, Any], whole: Any) -> Iterator[StoredSpan]:
    writer = Writer("messages", as_text(whole))
    writer.model, writer.tools = as_str(record.get("model")), record.get("tools")
    if system := record.get("system"):
        writer.heard(parsed_message({"role": "system", "content": system}))
    turn = 0
    for line, item in items:
        writer.at(line)
        message = parsed_message(item)
        # The Responses API spreads one reply over several items, of which only the text has a role.
        turn += "role" in as_dict(item) or message.role != "assistant"
        if message.role == "assistant":
            writer.said(message.parts, turn)
        else:
            writer.heard(message)
    for key, label in _LABELS.items():
        if isinstance(value := record.get(key), str | int) and len(str(value)) <= 200:
            writer.root.attributes.setdefault(semconv.LABEL_PREFIX + label, str(value))
    reward = first(record, "reward", "success", "resolved", "passed")
    if isinstance(reward, int | float):
        writer.event(Kind.OUTCOME, "", {semconv.OUTCOME_SUCCESS: reward >= 1})
    yield from writer.close()
