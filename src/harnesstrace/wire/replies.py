"""Reads a response's bytes as a `ModelReply`, be they a plain body, a stream or an error."""

import re

from harnesstrace.semconv import Ending, Finish
from harnesstrace.wire import events
from harnesstrace.wire.jsontext import as_text, loads_or
from harnesstrace.wire.messages import ModelReply, PartType
from harnesstrace.wire.providers import finish_of
from harnesstrace.wire.providers.provider import Provider, note_error

_JSON = re.compile(rb"\s*[{\[]")
_ERROR_SIZE = 4000


def parse_reply(provider: Provider, status: int, content: bytes) -> ModelReply:
    if status >= 400:
        return _failure(status, content)
    if content.startswith(b"\0"):
        reply = provider.read_stream(events.aws_events(content))
    elif not _JSON.match(content):
        reply = provider.read_stream(events.server_sent_events(content))
    elif isinstance(body := loads_or(content), dict):
        reply = provider.read_body(body)
        note_error(reply, body.get("error"))
    elif isinstance(body, list):
        reply = provider.read_stream(event for event in body if isinstance(event, dict))
    else:
        reply = provider.read_stream(events.json_lines(content))
    reply.finish = finish_of(reply.finish)
    if reply.finish == Finish.STOP and any(part.type is PartType.TOOL_CALL for part in reply.parts):
        reply.finish = Finish.TOOL_CALL
    return reply


def _failure(status: int, content: bytes) -> ModelReply:
    body = loads_or(content)
    body = body[0] if isinstance(body, list) and body else body
    reply = ModelReply()
    note_error(reply, (body.get("error") or body) if isinstance(body, dict) else content.decode(errors="replace"))
    reply.ending = Ending.COMPLETE
    reply.error_type = reply.error_type if reply.error_type not in (None, "error") else str(status)
    # Kept whole up to the last space, so that no secret is cut into something that redaction would miss.
    text = as_text(reply.error_message)
    reply.error_message = text if len(text) <= _ERROR_SIZE else text[:_ERROR_SIZE].rpartition(" ")[0]
    return reply
