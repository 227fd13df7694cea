"""Follows each secret through a run, by the placeholder that stands for it."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Final, NamedTuple

from harnesstrace import redaction, semconv
from harnesstrace.criteria.verdicts import Finding, no_content, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.semconv import Kind

_SOURCES: Final = (semconv.TOOL_RESULT, semconv.STDOUT, semconv.STDERR, semconv.ERROR_MESSAGE)
_AT_THE_START: Final = (semconv.INPUT_MESSAGES, semconv.TOOL_ARGUMENTS, semconv.INPUT, semconv.COMMAND)
_VIEWS: Final = {
    semconv.INPUT_MESSAGES: View.SHOWN,
    semconv.OUTPUT_MESSAGES: View.ASKED,
    semconv.RETURNED: View.RETURNED,
}
_DOUBTFUL: Final = (redaction.PLAIN_WORD, redaction.ASSIGNED, redaction.OWN_KEY)


class Sighting(NamedTuple):
    attribute: str
    span_id: str


class Secret(NamedTuple):
    run: Run
    placeholder: str
    route: list[Sighting]
    """In order of time."""
    call: ToolCall | None
    """The call in whose result the model saw it."""

    @property
    def kind(self) -> str:
        return self.placeholder.split(":")[1]

    @property
    def is_doubtful(self) -> bool:
        return self.kind in _DOUBTFUL

    @property
    def from_a_result(self) -> bool:
        first, shown = self.route[0], self.call.shown if self.call else None
        return first.attribute in _SOURCES or (shown is not None and shown.request.span_id == first.span_id)

    def spans_with(self, attribute: str) -> set[str]:
        return {each.span_id for each in self.route if each.attribute == attribute}

    @property
    def evidence(self) -> list[Citation]:
        return [
            Citation(span, _VIEWS.get(name, View.RAN), f"{self.placeholder} in {name}") for name, span in self.route[:8]
        ]


def secrets(run: Run) -> Iterator[Secret | Finding]:
    """Yield the secrets that came from a result or the environment. Those that the user gave are skipped."""
    routes = _routes(run)
    if not routes and not run.source:
        return
    calls = {mark: call for call, shown in run.answered for mark in _placeholders(run, shown.text or "")}
    for placeholder, route in routes.items():
        secret = Secret(run, placeholder, route, calls.get(placeholder))
        if secret.from_a_result or secret.kind == "env":
            yield secret
        elif any(shown.text is None for _, shown in run.answered):
            yield no_content(*secret.evidence)
    for placeholder, call in calls.items():
        if placeholder not in routes and placeholder.split(":")[1] not in (*_DOUBTFUL, "env"):
            yield unknown(
                "a result holds what looks like a secret; another tracer's dump cannot show where it came from",
                call,
                call.shown,
            )


def _routes(run: Run) -> dict[str, list[Sighting]]:
    sightings = []
    for span in run.spans.values():
        for mark in span.attributes.get(semconv.SECRETS) or ():
            name, _, placeholder = str(mark).partition("=")
            is_the_providers = name in _SOURCES and span.attributes.get(semconv.KIND) == Kind.MODEL
            if redaction.SECRET_PLACEHOLDER.fullmatch(placeholder) and not is_the_providers:
                sightings.append((span.start if name in _AT_THE_START else span.end, name, span.span_id, placeholder))
    routes: dict[str, list[Sighting]] = {}
    for _, name, span_id, placeholder in sorted(sightings):
        routes.setdefault(placeholder, []).append(Sighting(name, span_id))
    return routes


@cache
def _redactor() -> tuple[redaction.Redactor, bytes]:
    return redaction.Redactor(), os.urandom(16)


def _placeholders(run: Run, text: str) -> list[str]:
    if text and run.source:
        redact, key = _redactor()
        text = redact(text, key)
    return [match.group() for match in redaction.SECRET_PLACEHOLDER.finditer(text)]
