"""Keeps some runs as a small journal of their own."""

from collections.abc import Iterable

from harnesstrace import semconv
from harnesstrace.capture.sinks.otlp_lines import opening, span_line
from harnesstrace.redaction import Redactor
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.excerpts import Excerpter


def save(runs: Iterable[Run], path: str, redactor: Redactor) -> None:
    """Write the runs to a file. Redact them again: settings may be stricter now, and other tracers do not redact."""
    quote, head = Excerpter(redactor), opening({semconv.VERSION: semconv.FORMAT})
    lines = []
    for run in runs:
        for span in run.spans.values():
            attributes = quote.whole({**span.attributes, semconv.RUN_ID: run.id})
            ids = span.trace_id, span.span_id, span.parent_id
            lines.append(span_line(head, ids, quote(span.name), (span.start, span.end), attributes))
    with open(path, "wb") as file:
        file.writelines(lines)
