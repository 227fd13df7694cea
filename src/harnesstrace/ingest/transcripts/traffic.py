"""Recorded HTTP traffic, as a HAR file or a VCR cassette: the requests as they were really sent."""

import base64
import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from harnesstrace import semconv
from harnesstrace.ingest.coerce import (
    TRACE_ID,
    as_dict,
    as_int,
    as_list,
    as_str,
    as_text,
    check_values,
    derived_id_of_list,
    first,
    nanoseconds,
    parsed,
)
from harnesstrace.ingest.errors.problems import MAX_RECORD, MIB, ProblemKind, Refusal
from harnesstrace.ingest.io import streams
from harnesstrace.ingest.transcripts.request_histories import RequestHistories
from harnesstrace.ingest.transcripts.writer import Writer, Written
from harnesstrace.semconv import Ending, Kind, Status
from harnesstrace.wire import genai_json
from harnesstrace.wire.jsontext import dumps
from harnesstrace.wire.messages import Message, ModelReply
from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers import providers_at, recognise
from harnesstrace.wire.providers.provider import Provider
from harnesstrace.wire.replies import parse_reply


class _Post(NamedTuple):
    url: SplitResult
    sent: bytes
    status: int
    received: bytes
    start: int = 0
    milliseconds: float = 0


def recognises(record: Any) -> bool:
    return isinstance(_entries(as_dict(record)), list)


def _entries(record: dict[str, Any]) -> Any:
    if "log" in record:
        return as_dict(record["log"]).get("entries")
    listed = first(record, "interactions", "http_interactions")
    return listed if "version" in record or all("request" in as_dict(each) for each in as_list(listed)[:1]) else None


def read(record: dict[str, Any]) -> Written:
    """Read the requests to models in recorded traffic, and skip all others."""
    entries = [each for each in map(as_dict, _entries(record)) if _is_to_a_model(as_dict(each.get("request")))]
    if not entries:
        raise Refusal("recorded traffic with no HTTP request to a model API that harnesstrace knows", ProblemKind.EMPTY)
    source = "har" if "log" in record else "vcr"
    posts = sorted(_bounded(map(_from_har if source == "har" else _from_vcr, entries)), key=lambda post: post.start)
    writer, histories = Writer(source, None), RequestHistories()
    writer.trace_id = derived_id_of_list(TRACE_ID, source, ((each.start, each.sent, each.received) for each in posts))
    for post in posts:
        writer.at(None, post.start)
        check_values(post.sent)
        check_values(post.received)
        try:
            found = recognise(post.url.path, post.sent)
            facts = _facts(post, *found, histories) if found and found[1].model is not None else None
        except (AttributeError, TypeError, LookupError, ValueError):
            facts = None
        if facts is None:
            writer.unread("request")
            continue
        span = writer.step(Kind.MODEL, f"chat {facts[semconv.REQUEST_MODEL]}", facts)
        histories.stored_as(span.span_id)
        span.end += int(max(0, post.milliseconds) * 10**6)
        del span.attributes[semconv.SOURCE]  # It is no other tracer's account.
    yield from writer.close()


def _bounded(posts: Iterable[_Post]) -> Iterator[_Post]:
    """Refuse a file whose bodies, once decompressed, are larger together than a record may be."""
    size = 0
    for post in posts:
        size += len(post.sent) + len(post.received)
        if size > MAX_RECORD:
            raise _bodies_too_large()
        yield post


def _bodies_too_large() -> Refusal:
    return Refusal(f"its bodies expand past the limit of {MAX_RECORD // MIB} MiB; split the file", ProblemKind.LIMIT)


def _url(request: dict[str, Any]) -> SplitResult:
    return urlsplit(as_str(first(request, "url", "uri")))


def _is_to_a_model(request: dict[str, Any]) -> bool:
    return as_str(request.get("method")).upper() not in ("GET", "HEAD", "OPTIONS", "DELETE") and bool(
        providers_at(_url(request).path)
    )


def _from_har(entry: dict[str, Any]) -> _Post:
    request, response = entry["request"], as_dict(entry.get("response"))
    content, took = as_dict(response.get("content")), entry.get("time")
    text = as_str(content.get("text"))
    # Polly.js writes a binary body as a list of chunks, in base64 or in hex.
    chunks = as_list(parsed(text)) if text.startswith('["') else []
    if content.get("encoding") == "base64" or content.get("_isBinary"):
        decode = base64.b64decode if content.get("encoding") == "base64" else bytes.fromhex
        received = b"".join(decode(str(each)) for each in chunks or [text])
    else:
        received = text.encode()
    sent, status = _bytes(as_dict(request.get("postData")).get("text")), as_int(response.get("status")) or 0
    start, milliseconds = nanoseconds(entry.get("startedDateTime")), took if isinstance(took, int | float) else 0
    return _Post(_url(request), sent, status, _bytes(received), start, milliseconds)


def _from_vcr(entry: dict[str, Any]) -> _Post:
    request, response = entry["request"], as_dict(entry.get("response"))
    status = as_dict(response.get("status")).get("code") or first(response, "status_code", "code", "status")
    return _Post(_url(request), _body(request), as_int(status) or 0, _body(response))


def _body(message: dict[str, Any]) -> bytes:
    body = first(message, "parsed_body", "body", "content")
    if "parsed_body" in message or not isinstance(body, dict):
        return _bytes(body)
    return _bytes(base64.b64decode(str(body["base64_string"])) if body.get("base64_string") else body.get("string"))


def _bytes(body: Any) -> bytes:
    if not isinstance(body, bytes):
        return b"" if body is None else as_text(body).encode(errors="replace")
    try:
        return streams.whole(streams.chunks_of(io.BytesIO(body)))
    except Refusal as refusal:
        if refusal.kind is ProblemKind.LIMIT:
            raise _bodies_too_large() from None
        return b""


def _facts(
    post: _Post, provider: Provider, request: ModelRequest, histories: RequestHistories
) -> dict[str, Any] | None:
    reply = parse_reply(provider, post.status, post.received) if post.status else ModelReply(ending=Ending.DROPPED)
    facts = {semconv.API: provider.api, semconv.REQUEST_BYTES: len(post.sent), **dict(_of_the_request(request))}
    # A recorder may leave a body out, or keep it in an encoding that we cannot read.
    if post.status and reply.ending is Ending.CUT and not (reply.parts or reply.id):
        return None
    facts |= {
        semconv.SERVER_ADDRESS: post.url.hostname,
        semconv.HTTP_STATUS: post.status,
        semconv.ENDING: reply.ending.value,
        semconv.IS_REFUSAL: reply.is_refusal or None,
        semconv.RESPONSE_ID: reply.id,
        semconv.RESPONSE_MODEL: reply.model,
        semconv.FINISH_REASONS: reply.finish and [reply.finish],
        semconv.OUTPUT_MESSAGES: genai_json.encode_messages([Message("assistant", tuple(reply.parts))]),
        semconv.ERROR_TYPE: reply.error_type,
        semconv.ERROR_PARAMETER: reply.error_parameter,
        semconv.ERROR_MESSAGE: reply.error_message,
        semconv.STATUS: Status.ERROR.value if reply.error_type or reply.ending is not Ending.COMPLETE else None,
        **(reply.usage.facts() if reply.usage else {}),
    }
    facts |= histories.facts(list(map(bytes, request.items)), request.message, dumps(request.tool_definitions()))
    return {name: value for name, value in facts.items() if value is not None}


def _of_the_request(request: ModelRequest) -> Iterator[tuple[str, Any]]:
    yield semconv.REQUEST_MODEL, request.model
    yield semconv.OUTPUT_SCHEMA, request.output_schema and dumps(request.output_schema)
    yield from request.facts().items()
