"""Amazon Bedrock's Converse."""

from harnesstrace.probe.model.formats.reply_pieces import (
    Event,
    Json,
    Stream,
    cache_tokens,
    embedded,
    pieces,
    signature,
    tokens,
)
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply


def error(_status: int, message: str) -> Json:
    return {"message": message}


OVERFLOW = error(400, "Input is too long for requested model.")


def plain(_request: Request, reply: Reply, _number: int) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append({"reasoningContent": {"reasoningText": {"text": reply.thinking, "signature": signature(reply)}}})
    if reply.text:
        content.append({"text": reply.text})
    content += [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": embedded(call.arguments) or {}}}
        for call in reply.calls
    ]
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": _finish(reply), **_metadata(reply)}


def stream(_request: Request, reply: Reply, _number: int) -> Stream:
    blocks: list[tuple[Json | None, list[Json]]] = []
    if reply.thinking:
        deltas = [*({"text": piece} for piece in pieces(reply.thinking)), {"signature": signature(reply)}]
        blocks.append((None, [{"reasoningContent": delta} for delta in deltas]))
    if reply.text:
        blocks.append((None, [{"text": piece} for piece in pieces(reply.text)]))
    for call in reply.calls:
        opening = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        blocks.append((opening, [{"toolUse": {"input": piece}} for piece in pieces(call.arguments)]))
    events: list[Event] = [{"messageStart": {"role": "assistant"}}]
    closing: list[Event] = []
    for index, (start, pieces_of_it) in enumerate(blocks):
        events += closing
        if start:
            events.append({"contentBlockStart": {"contentBlockIndex": index, "start": start}})
        events += [{"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}} for delta in pieces_of_it]
        closing = [{"contentBlockStop": {"contentBlockIndex": index}}]
    return events, [*closing, {"messageStop": {"stopReason": _finish(reply)}}, {"metadata": _metadata(reply)}]


def _finish(reply: Reply) -> str:
    return {"length": "max_tokens", "filtered": "content_filtered"}.get(
        reply.ending, "tool_use" if reply.calls else "end_turn"
    )


def _metadata(reply: Reply) -> Json:
    (sent, received), (read, written) = tokens(reply), cache_tokens(reply)
    usage = {"inputTokens": max(0, sent - read - written), "outputTokens": received, "totalTokens": sent + received}
    if reply.cache:
        usage |= {"cacheReadInputTokens": read, "cacheWriteInputTokens": written}
    return {"usage": usage, "metrics": {"latencyMs": 1}}
