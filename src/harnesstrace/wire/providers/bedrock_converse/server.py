"""How Amazon Bedrock's Converse answers, and what it refuses."""

import re

from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent
from harnesstrace.wire.serving.framing import AWS_EVENTS, Event, Stream
from harnesstrace.wire.serving.refusals import Rules
from harnesstrace.wire.serving.server import Server


def _write_error(_status: int, message: str) -> Json:
    return {"message": message}


def _write_body(_request: ReceivedRequest, reply: ReplyContent, _number: int) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append({"reasoningContent": {"reasoningText": {"text": reply.thinking, "signature": reply.signature}}})
    if reply.text:
        content.append({"text": reply.text})
    content += [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.raw_object or {}}} for call in reply.calls
    ]
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": _finish(reply), **_metadata(reply)}


def _write_stream(_request: ReceivedRequest, reply: ReplyContent, _number: int) -> Stream:
    blocks: list[tuple[Json | None, list[Json]]] = []
    if reply.thinking:
        deltas = [*({"text": piece} for piece in reply.deltas(reply.thinking)), {"signature": reply.signature}]
        blocks.append((None, [{"reasoningContent": delta} for delta in deltas]))
    if reply.text:
        blocks.append((None, [{"text": piece} for piece in reply.deltas(reply.text)]))
    for call in reply.calls:
        opening = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        blocks.append((opening, [{"toolUse": {"input": piece}} for piece in reply.deltas(call.arguments)]))
    events: list[Event] = [{"messageStart": {"role": "assistant"}}]
    closing: list[Event] = []
    for index, (start, deltas) in enumerate(blocks):
        events += closing
        if start:
            events.append({"contentBlockStart": {"contentBlockIndex": index, "start": start}})
        events += [{"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}} for delta in deltas]
        closing = [{"contentBlockStop": {"contentBlockIndex": index}}]
    return events, [*closing, {"messageStop": {"stopReason": _finish(reply)}}, {"metadata": _metadata(reply)}]


def _finish(reply: ReplyContent) -> str:
    return reply.finish_reason(stop="end_turn", tool_call="tool_use", length="max_tokens", filtered="content_filtered")


def _metadata(reply: ReplyContent) -> Json:
    (sent, received), (read, written) = reply.tokens, reply.cache_tokens
    usage = {"inputTokens": max(0, sent - read - written), "outputTokens": received, "totalTokens": sent + received}
    if reply.cache:
        usage |= {"cacheReadInputTokens": read, "cacheWriteInputTokens": written}
    return {"usage": usage, "metrics": {"latencyMs": 1}}


def _check_blocks(body: Json) -> str | None:
    for number, message in enumerate(body.get("messages") or ()):
        for block in message.get("content") or ():
            result = block.get("toolResult") or {}
            if "text" in block and not str(block["text"]).strip():
                return f"messages.{number}: a text block must not be blank."
            if result.get("status") == "error" and not result.get("content"):
                return f"messages.{number}: the content of a tool result with the status error must not be empty."
            if (result or "toolUse" in block) and not body.get("toolConfig"):
                return "toolConfig is required where the messages hold tool calls or results."
    return None


SERVER = Server(
    _write_body,
    _write_stream,
    _write_error,
    overflow=_write_error(400, "Input is too long for requested model."),
    variables={
        **dict.fromkeys(("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"), "{url}"),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "{key}"),
        **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
    },
    rules=Rules(
        tool_name=re.compile(r"[\w-]{1,64}", re.ASCII),
        unique_tool_names=True,
        unique_call_ids=True,
        check_body=_check_blocks,
    ),
    framing=AWS_EVENTS,
)
