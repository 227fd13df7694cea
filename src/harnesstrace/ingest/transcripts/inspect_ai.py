"""Inspect AI's logs: a run for each sample, from its model and tool events, with its first score as the outcome."""

from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.ingest.spellings import as_dict, as_int, as_list, as_str, as_text, dicts, first, nanoseconds
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.token_counts import token_attributes
from harnesstrace.ingest.transcripts.writer import Writer, Written
from harnesstrace.semconv import Kind, Status
from harnesstrace.wire import blocks, genai_json
from harnesstrace.wire.messages import Message, Part, PartType, Usage
from harnesstrace.wire.providers import finish_of

_ATTACHMENT: Final = "attachment://"
_GRADES: Final = {"C": 1, "I": 0, "N": 0, "P": 0}
_BOOKKEEPING: Final = (
    *("sample_init", "sample_limit", "state", "store", "score", "score_edit", "logger", "info", "error", "input"),
    *("sandbox", "approval", "span_end", "subtask", "branch", "anchor", "checkpoint"),
)


def recognises(record: Any) -> bool:
    return "task" in as_dict(as_dict(record).get("eval")) and ("samples" in record or "status" in record)


def read(record: dict[str, Any]) -> Written:
    about = record["eval"]
    for sample in as_list(record.get("samples")):
        if not isinstance(sample, dict):
            yield ValueError("a sample is no JSON object")
            continue
        writer = Writer(
            "inspect", as_text([about.get("task_id"), about.get("run_id"), sample.get("id"), sample.get("epoch")])
        )
        writer.at(None, nanoseconds(sample.get("started_at") or about.get("created")))
        writer.label(
            task=f"{about['task']}/{sample.get('id')}", trial=sample.get("epoch"), instance_id=sample.get("id")
        )
        if sample.get("events"):
            _Sample(writer, sample).read(dicts(sample["events"]), None)
        else:
            _Sample(writer, sample).read_messages(dicts(sample.get("messages")))
        grade = as_dict(next(iter(as_dict(sample.get("scores")).values()), None)).get("value")
        writer.outcome(_GRADES.get(grade) if isinstance(grade, str) else grade if grade in (0, 1) else None)
        yield from writer.close()


class _Sample:
    def __init__(self, writer: Writer, sample: dict[str, Any]) -> None:
        self._writer, self._attachments = writer, as_dict(sample.get("attachments"))
        self._pool = [self._message(each) for each in dicts(as_dict(sample.get("events_data")).get("messages"))]
        self._graders: set[str] = set()
        """The spans in which a scorer works. A model that it calls is not the agent's."""
        self._is_grading = False

    def read(self, events: list[dict[str, Any]], inside: StoredSpan | None) -> None:
        for event in events:
            kind, span = event.get("event"), as_str(event.get("span_id"))
            is_a_scorer = event.get("type") in ("scorer", "scorers")
            if kind == "span_begin" and (is_a_scorer or as_str(event.get("parent_id")) in self._graders):
                self._graders.add(as_str(event.get("id")))
            elif kind == "step" and is_a_scorer:
                self._is_grading = event.get("action") == "begin"
            if kind in ("span_begin", "step") or span in self._graders or self._is_grading:
                continue
            self._writer.at(None, nanoseconds(event.get("timestamp")))
            if kind == "model":
                self._model(event, inside)
            elif kind == "tool":
                self.read(dicts(event.get("events")), self._tool(event, inside))
            elif kind == "compaction":
                self._writer.compacted()
            elif kind == "subtask":
                self.read(dicts(event.get("events")), inside)
            elif kind not in _BOOKKEEPING:
                self._writer.unread(kind)

    def read_messages(self, messages: list[dict[str, Any]]) -> None:
        for message in map(self._message, messages):
            self._writer.said(message.parts) if message.role == "assistant" else self._writer.heard(message)

    def _model(self, event: dict[str, Any], inside: StoredSpan | None) -> None:
        sent = [self._message(each) for each in dicts(event.get("input"))]
        for pair in map(as_list, as_list(event.get("input_refs"))):
            sent += self._pool[slice(*map(as_int, pair[:2]))] if len(pair) == 2 else []
        output = as_dict(event.get("output"))
        choice = next(iter(dicts(output.get("choices"))), {})
        facts: dict[str, Any] = {
            semconv.REQUEST_MODEL: as_str(output.get("model") or event.get("model")),
            semconv.INPUT_MESSAGES: sent,
            semconv.TOOL_DEFINITIONS: [
                {"type": "function", "function": self._whole(each)} for each in dicts(event.get("tools"))
            ],
            **token_attributes(_usage(as_dict(output.get("usage")))),
        }
        if error := event.get("error"):
            facts |= {
                semconv.STATUS: Status.ERROR.value,
                semconv.ERROR_TYPE: "error",
                semconv.ERROR_MESSAGE: as_text(error),
            }
        elif choice:
            facts[semconv.OUTPUT_MESSAGES] = [self._message(as_dict(choice.get("message")))]
            facts[semconv.FINISH_REASONS] = [finish_of(choice.get("stop_reason") or "unknown")]
        for name in (semconv.INPUT_MESSAGES, semconv.OUTPUT_MESSAGES):
            facts[name] = genai_json.encode_messages(facts.get(name, ()))
        span = self._writer.step(Kind.MODEL, f"chat {facts[semconv.REQUEST_MODEL]}", facts, inside)
        span.end = max(span.end, nanoseconds(event.get("completed")))

    def _tool(self, event: dict[str, Any], inside: StoredSpan | None) -> StoredSpan:
        """Its `result` is already as the model gets it, so it is no second view."""
        facts = {
            semconv.TOOL_NAME: event.get("function"),
            semconv.TOOL_CALL_ID: event.get("id"),
            semconv.TOOL_ARGUMENTS: as_text(self._whole(event.get("arguments"))),
            semconv.STATUS: (Status.ERROR if event.get("error") else Status.OK).value,
        }
        return self._writer.step(Kind.TOOL, f"execute_tool {event.get('function')}", facts, inside)

    def _message(self, stored: dict[str, Any]) -> Message:
        item = self._whole(stored)
        content, role = item.get("content"), blocks.role_of(item.get("role"))
        parts = [part for block in dicts(content) for part in _block(block)] or list(blocks.parts(content))
        if role == "tool":
            error = as_dict(item.get("error"))
            text = (
                f"Error: {error.get('message')}"
                if error
                else "\n".join(str(each.content) for each in parts if each.type is PartType.TEXT)
            )
            result = blocks.result(text, item.get("tool_call_id"), item.get("function"), bool(error))
            return Message(role, (*result, *(each for each in parts if each.type is PartType.BLOB)))
        calls = [
            blocks.tool_call(each.get("function"), each.get("arguments"), each.get("id"))
            for each in dicts(item.get("tool_calls"))
        ]
        return Message(role, (*parts, *calls))

    def _whole(self, value: Any) -> Any:
        """A long text is stored once, and named where it stands."""
        if isinstance(value, str):
            return (
                self._attachments.get(value.removeprefix(_ATTACHMENT), value)
                if value.startswith(_ATTACHMENT)
                else value
            )
        if isinstance(value, dict):
            return {name: self._whole(item) for name, item in value.items() if item is not None}
        return list(map(self._whole, value)) if isinstance(value, list) else value


def _block(block: dict[str, Any]) -> list[Part]:
    if block.get("type") == "reasoning":
        return [Part(PartType.REASONING, as_str(first(block, "reasoning", "summary")))]
    if block.get("type") in ("tool_use", "data"):  # What the provider ran or keeps.
        return [Part(PartType.OTHER, name="server_tool_use")]
    return list(blocks.parts(block))


def _usage(usage: dict[str, Any]) -> Usage | None:
    names = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write", "total_tokens")
    given, made, read, written, total = (as_int(usage.get(name)) or 0 for name in names)
    # Whether the input includes what was cached depends on the version and the provider.
    return Usage(max(given, min(total - made, given + read + written)), made, read, written) if usage else None
