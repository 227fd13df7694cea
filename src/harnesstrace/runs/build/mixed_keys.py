"""Makes the texts of one run comparable where its processes redacted them under different keys.

A run's key never leaves its process tree, so one secret has another placeholder on each side of a hop, and one text has
another digest. Left as they are, those would look like changes.
"""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.redaction import PLACEHOLDER


def under_one_key(spans: list[StoredSpan]) -> list[StoredSpan]:
    """Take spans that each come after their parent. Keep the digests of the key that most model calls have."""
    keys: dict[str | None, str] = {}
    for span in spans:
        keys[span.span_id] = str(span.attributes.get(semconv.KEY_ID) or keys.get(span.parent_id, ""))
    if len(set(keys.values())) < 2:
        return spans
    requests = Counter(keys[span.span_id] for span in spans if span.attributes.get(semconv.KIND) == semconv.Kind.MODEL)
    main = max(requests, key=requests.__getitem__, default="")
    first_of_kind: dict[str, str] = {}
    return [
        _one_placeholder_for_each_kind(span if keys[span.span_id] == main else _without_digests(span), first_of_kind)
        for span in spans
    ]


def _without_digests(span: StoredSpan) -> StoredSpan:
    attributes = {name: value for name, value in span.attributes.items() if not _is_keyed(name, value)}
    if len(attributes) == len(span.attributes):
        return span
    if semconv.DIGEST_PREFIX + semconv.INPUT_MESSAGES in span.attributes:
        attributes[semconv.INPUT_PARTIAL] = True
    return replace(span, attributes=attributes)


def _is_keyed(name: str, value: Any) -> bool:
    if name == semconv.TOOL_CALL_ID:
        return str(value).startswith(semconv.MASK_PREFIX)
    return name.startswith(semconv.DIGEST_PREFIX)


def _one_placeholder_for_each_kind(span: StoredSpan, first_of_kind: dict[str, str]) -> StoredSpan:
    """Rename the placeholders in texts. The list of secrets stays, so two secrets are never taken for one route."""
    if semconv.SECRETS not in span.attributes:
        return span

    def renamed(value: object) -> object:
        if not isinstance(value, str):
            return value
        return PLACEHOLDER.sub(lambda found: first_of_kind.setdefault(found[1], found[0]), value)

    return replace(span, attributes={name: renamed(value) for name, value in span.attributes.items()})
