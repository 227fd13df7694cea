"""Makes the spans of earlier runs comparable with a run's own, though placeholders and digests are keyed by run."""

from collections.abc import Iterable, Iterator
from typing import Final

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.redaction import PLACEHOLDER
from harnesstrace.runs.build import read_steps

_CONTEXT: Final = 24
_HIDDEN_REQUEST: Final = semconv.DIGEST_PREFIX + semconv.INPUT_MESSAGES


def comparable(earlier: list[list[StoredSpan]], own: list[StoredSpan]) -> list[list[StoredSpan]]:
    """Give earlier runs this run's placeholders. Leave out those whose digests cannot be compared."""
    same_key, found = _resumed_by(own), []
    for spans in reversed(earlier):
        if read_steps.text(spans[0].attributes, semconv.RUN_ID) in same_key:
            same_key |= _resumed_by(spans)
            found.append(spans)
        elif not _is_hidden(spans) and not _is_hidden(own):
            found.append(_with_placeholders_of(own, spans))
    return found[::-1]


def _resumed_by(spans: list[StoredSpan]) -> set[str | None]:
    return {read_steps.text(span.attributes, semconv.RESUMES_RUN) for span in spans} - {None}


def _is_hidden(spans: list[StoredSpan]) -> bool:
    return any(_HIDDEN_REQUEST in span.attributes for span in spans)


def _with_placeholders_of(own: list[StoredSpan], spans: list[StoredSpan]) -> list[StoredSpan]:
    """Rename placeholders to ours. Two of one kind after the same text stand for the same secret."""
    theirs = list(_placeholders(spans))
    ours = dict(_placeholders(own)) if theirs else {}
    twins = {placeholder: ours[place] for place, placeholder in theirs if place in ours}

    def renamed(value: object) -> object:
        return PLACEHOLDER.sub(lambda found: twins.get(found[0], found[0]), value) if isinstance(value, str) else value

    return [
        replace(span, attributes={name: renamed(value) for name, value in span.attributes.items()})
        if twins and semconv.SECRETS in span.attributes
        else span
        for span in spans
    ]


def _placeholders(spans: Iterable[StoredSpan]) -> Iterator[tuple[tuple[str, str], str]]:
    for span in spans:
        for text in span.attributes.values() if semconv.SECRETS in span.attributes else ():
            start = 0
            for found in PLACEHOLDER.finditer(text) if isinstance(text, str) else ():
                yield (text[max(start, found.start() - _CONTEXT) : found.start()], found[1]), found[0]
                start = found.end()
