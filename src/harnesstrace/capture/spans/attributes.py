"""A span's name and attributes as they are written: with text, or with nothing that a model or a tool wrote."""

from hashlib import blake2b
from typing import Any

from harnesstrace import semconv
from harnesstrace.capture.spans.content import mapped, rendered
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Kind
from harnesstrace.settings.settings_file import path_matches
from harnesstrace.wire.messages import Part, PartType


def written(span: Span, room: int, *, with_content: bool = True) -> tuple[str, dict[str, Any]]:
    """Return the span's name and attributes, with up to `room` bytes of content. With 0, mask names, ids and paths."""
    content = span.content if with_content else {}
    if room:
        return span.name, rendered(span.attributes, content, span.run.key, room)
    attributes = dict(span.attributes)
    if call_id := attributes.get(semconv.TOOL_CALL_ID):
        attributes[semconv.TOOL_CALL_ID] = _mask(call_id, span)
    if name := attributes.get(semconv.TOOL_NAME):
        attributes[semconv.TOOL_NAME] = _tool_name(name, span)
    if span.kind is Kind.FILE:
        attributes[semconv.FILE_PATH] = attributes[semconv.NAME] = _path(span)
    masked = {name: mapped(payload, str, lambda part: _part(part, span)) for name, payload in content.items()}
    return masked_name(span), rendered(attributes, masked, span.run.key, 0)


def masked_name(span: Span) -> str:
    verb = span.name.partition(" ")[0]
    if span.kind is Kind.FILE:
        return f"{verb} {_path(span)}"
    if span.kind in (Kind.TOOL, Kind.EXECUTION):
        return f"{verb} {_tool_name(span.attributes[semconv.TOOL_NAME], span)}"
    return span.name


def _mask(text: str, span: Span) -> str:
    return semconv.MASK_PREFIX + blake2b(text.encode(errors="replace"), key=span.run.key, digest_size=8).hexdigest()


def _tool_name(name: str, span: Span) -> str:
    return name if name in span.run.session.tool_names else _mask(name, span)


def _part(part: Part, span: Span) -> tuple[str | None, str | None]:
    names_a_tool = part.type in (PartType.TOOL_CALL, PartType.TOOL_RESULT)
    return part.id and _mask(part.id, span), _tool_name(part.name, span) if part.name and names_a_tool else part.name


def _path(span: Span) -> str:
    """Mask a file's path, except for the part that the settings name, which is the user's own text."""
    path, settings = span.subject, span.run.session.settings
    if path in (*settings.watch, *settings.preserved):
        return span.clean(path)
    pattern = next((each.rstrip("/") for each in settings.watch if path_matches(path, [each])), None)
    return f"{pattern}/{_mask(path, span)}" if pattern else _mask(path, span)
