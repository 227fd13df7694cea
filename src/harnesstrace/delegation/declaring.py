"""Puts a contract into the run's spans, so that a dump can be scored with no settings."""

from harnesstrace import semconv
from harnesstrace.capture.errors import guarded
from harnesstrace.capture.spans import tracer
from harnesstrace.semconv import Kind
from harnesstrace.settings.contracts import Contract


@guarded
def declare(*contracts: Contract) -> None:
    """Bind the current run to these contracts. Call it before the events."""
    for contract in contracts:
        if span := tracer.step(Kind.CONTRACT, contract.event):
            text = contract.model_dump_json(exclude_defaults=True, exclude={"version"})
            span.attributes[semconv.CONTRACT] = span.run.session.redactor(
                f'{{"version":{contract.version},{text[1:]}', span.run.key
            )
            span.start(announce=False).end()
            tracer.note_files(span.parent or span, [item.state for item in contract.preserve])
