"""A span as a backend gets it. `ingest/from_backends.py` turns it back into the span that was recorded.

Hooks, context steps and a tool's inner execution would be most of a trace. So nothing hangs from them there, and one
that went quietly is an event on the span around it.
"""

from typing import Any, Final, NamedTuple

from harnesstrace import semconv
from harnesstrace.capture.spans.attributes import written
from harnesstrace.capture.spans.content import byte_size
from harnesstrace.capture.spans.labels import with_pseudonyms
from harnesstrace.capture.spans.live_span import SCOPES, Span
from harnesstrace.semconv import Decision, HookKind, Kind, Status
from harnesstrace.wire import genai_json
from harnesstrace.wire.messages import text_in, text_message
from harnesstrace.wire.providers import traits_of

ROOM: Final = 3 << 20
"""The most content in one exported span. Past it, digests stand in."""
MAX_REQUEST: Final = (4 << 20) - (256 << 10)
_MOST_EVENTS: Final = 1000
_MOST_EVENTS_IN_THE_SDK: Final = 120
"""By default it keeps 128 of a span's."""
_EVENT_BYTES: Final = 512 << 10
"""Of all the events on one span."""
_LONGEST_REPEATED: Final = 50_000
"""Characters of an agent's input or output, which its span then holds thrice."""
_ABOUT: Final = {
    name: semconv.ABOUT_PREFIX + name
    for name in (semconv.TOOL_NAME, semconv.TOOL_CALL_ID, semconv.TOOL_ARGUMENTS, semconv.TOOL_RESULT)
}


class StepEvent(NamedTuple):
    name: str
    time: int
    attributes: dict[str, Any]


def shown_parent(span: Span) -> Span | None:
    parent = span.parent
    while parent is not None and parent.is_minor:
        parent = parent.parent
    return parent


def fold(span: Span, is_mirrored: bool) -> bool:
    """Turn a minor span that ended without incident into an event on its parent. Return whether that was done."""
    host, most_events = shown_parent(span), _MOST_EVENTS_IN_THE_SDK if is_mirrored else _MOST_EVENTS
    if host is None or host.ended or len(host.events) >= most_events or not _is_quiet(span):
        return False
    name, attributes = outgoing(span)
    if host.event_bytes + (size := size_of(attributes)) > _EVENT_BYTES:
        return False
    facts = {semconv.EVENT_SPAN: span.id, semconv.EVENT_END: str(span.end_time)}
    host.event_bytes += size
    host.events = (*host.events, StepEvent(name, span.start_time, attributes | facts))
    return True


def _is_quiet(span: Span) -> bool:
    attributes = span.attributes
    if attributes[semconv.STATUS] != Status.OK or attributes.get(semconv.HOOK_CHANGED):
        return False
    if semconv.MCP_METHOD in attributes or span.is_handed_on:
        return False
    if span.kind is Kind.CONTEXT:
        return attributes.get(semconv.CONTEXT_BEFORE) == attributes.get(semconv.CONTEXT_AFTER)
    is_an_approval = attributes.get(semconv.HOOK_KIND) == HookKind.APPROVAL
    return not is_an_approval and attributes.get(semconv.HOOK_DECISION) in (None, Decision.ALLOW)


def outgoing(span: Span) -> tuple[str, dict[str, Any]]:
    """Return the name and the attributes of a span as they may leave the process."""
    has_text = span.run.session.settings.content
    name, recorded = written(span, ROOM if has_text else 0)
    attributes = dict(recorded)
    if span.is_minor and semconv.MCP_METHOD not in attributes:
        attributes = {_ABOUT.get(key, key): value for key, value in attributes.items()}
    if span.parent is not None and (span.is_minor or span.parent.is_minor):
        attributes[semconv.REAL_PARENT] = span.parent_id
    if attributes.get(semconv.STATUS) == Status.ERROR:
        unnamed = semconv.MCP_ERROR if semconv.MCP_METHOD in attributes else semconv.UNNAMED_ERROR
        attributes.setdefault(semconv.ERROR_TYPE, unnamed)
    if has_text and span.kind is Kind.MODEL:
        _note_dialogue(span)
        _take_instructions_apart(span, attributes)
    elif has_text and span.kind in SCOPES:
        _add_dialogue(span, attributes)
    elif span.kind in SCOPES:
        name, attributes = with_pseudonyms(span, name, attributes)
    if size_of(attributes) + span.event_bytes > MAX_REQUEST:  # Even the digests of so many messages are too much.
        large = [key for key, value in attributes.items() if isinstance(value, str) and len(value) > 100_000]
        attributes = {key: value for key, value in attributes.items() if key not in large}
        attributes[semconv.OMITTED] = [key.removeprefix(semconv.DIGEST_PREFIX) for key in large]
    return name, attributes


def size_of(attributes: dict[str, Any]) -> int:
    texts = byte_size("".join(map(str, attributes.values())))
    return 200 + texts + 16 * len(attributes) + sum(map(len, attributes))


def _take_instructions_apart(span: Span, attributes: dict[str, Any]) -> None:
    if not traits_of(attributes.get(semconv.API)).system_prompt_apart or semconv.INPUT_MESSAGES not in attributes:
        return
    messages: Any = span.content[semconv.INPUT_MESSAGES]
    if messages and messages[0].role == "system":
        attributes[semconv.SYSTEM_INSTRUCTIONS] = genai_json.encode_parts(messages[0].parts)
        attributes[semconv.INPUT_MESSAGES] = genai_json.encode_messages(messages[1:])


def _note_dialogue(request: Span) -> None:
    """Keep an agent's first question and last answer, for when its own input and output are not seen."""
    given: Any = request.content.get(semconv.INPUT_MESSAGES, ())
    reply: Any = request.content.get(semconv.OUTPUT_MESSAGES, ())
    answer = str(text_in(reply))
    for span in request.lineage():
        if span.kind in SCOPES and not span.ended:
            question, earlier = span.dialogue
            question = question or str(text_in([each for each in given if each.role == "user"][-1:]))
            span.dialogue = question, answer or earlier
        if span.kind in (Kind.TOOL, Kind.EXECUTION, Kind.SUBAGENT):
            return


def _add_dialogue(span: Span, attributes: dict[str, Any]) -> None:
    """Add the attributes from which backends show an agent's input and output."""
    question, answer = span.dialogue
    question, answer = question or attributes.get(semconv.INPUT, ""), attributes.get(semconv.RETURNED) or answer
    if question:
        attributes[semconv.INPUT_VALUE] = question = question[:_LONGEST_REPEATED]
        attributes[semconv.INPUT_MESSAGES] = genai_json.encode_messages([text_message("user", question)])
    if answer:
        attributes[semconv.OUTPUT_VALUE] = answer = answer[:_LONGEST_REPEATED]
        attributes[semconv.OUTPUT_MESSAGES] = genai_json.encode_messages([text_message("assistant", answer)], "stop")
