"""One of our spans as a backend holds it -> the spans that were recorded. It undoes `sinks/for_backends.py`."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.coerce import as_int, as_list, as_text, parsed
from harnesstrace.ingest.containers.attributes import flattened, retyped
from harnesstrace.ingest.stored_span import Event, StoredSpan


def as_recorded(span: StoredSpan) -> Iterator[StoredSpan]:
    others: list[Event] = []
    for event in span.events:
        facts = _renamed(retyped(flattened(event.attributes)))
        if semconv.EVENT_SPAN in facts:
            span_id, end = str(facts.pop(semconv.EVENT_SPAN)), as_int(facts.pop(semconv.EVENT_END, None)) or event.time
            parent_id = str(facts.pop(semconv.REAL_PARENT, span.span_id))
            yield StoredSpan(span.trace_id, span_id, parent_id, event.name, event.time, end, facts)
        else:
            others.append(event)
    attributes = _renamed(span.attributes)
    parent = attributes.pop(semconv.REAL_PARENT, None)
    if (instructions := attributes.pop(semconv.SYSTEM_INSTRUCTIONS, None)) is not None:
        first: dict[str, Any] = {"role": "system", "parts": parsed(instructions)}
        attributes[semconv.INPUT_MESSAGES] = as_text([first, *as_list(parsed(attributes.get(semconv.INPUT_MESSAGES)))])
    yield replace(span, parent_id=str(parent) if parent else span.parent_id, attributes=attributes, events=others)


def _renamed(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(semconv.ABOUT_PREFIX): value for name, value in attributes.items()}
