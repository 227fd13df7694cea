"""Verdicts back to a backend, as `gen_ai.evaluation.result` events tied to the spans that they judge."""

import time
from typing import Any

from harnesstrace import semconv
from harnesstrace.capture.sinks.otlp_export import speaks_grpc
from harnesstrace.ingest import DumpError
from harnesstrace.scoring.report_model import Report, RunReport, RunVerdict

_BATCH = 1000


def export_verdicts(report: Report) -> int:
    """To the endpoint that `OTEL_EXPORTER_OTLP_*` names. No recorded text goes with them. Gives their number."""
    from opentelemetry._logs import LogRecord
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

    # Built by a provider and sent by hand, since a batch processor would not tell of a failure.
    held = InMemoryLogRecordExporter()  # type: ignore[no-untyped-call]
    provider = LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(SimpleLogRecordProcessor(held))
    logger, exporter = provider.get_logger(semconv.SCOPE), _exporter()
    pairs = [
        (run, verdict)
        for run in report.runs
        for verdict in (*run.verdicts, *run.others)
        if verdict.verdict != "n/a" and verdict.layer != "advice"
    ]
    for start in range(0, len(pairs), _BATCH):
        for run, verdict in pairs[start : start + _BATCH]:
            context, attributes = _about(run, verdict), _attributes(run, verdict)
            logger.emit(
                LogRecord(
                    timestamp=time.time_ns(),
                    context=context,
                    event_name=semconv.EVALUATION_EVENT,
                    attributes=attributes,
                )
            )
        if exporter.export(held.get_finished_logs()).name != "SUCCESS":
            raise DumpError("the OTLP backend did not take the verdicts: check OTEL_EXPORTER_OTLP_ENDPOINT")
        held.clear()
    return len(pairs)


def _about(run: RunReport, verdict: RunVerdict) -> Any:
    from opentelemetry import trace

    span_id = verdict.evidence[0].span_id if verdict.evidence else run.root_span_id
    ids = trace.SpanContext(
        int(run.trace_id, 16), int(span_id or run.root_span_id, 16), True, trace.TraceFlags(trace.TraceFlags.SAMPLED)
    )
    return trace.set_span_in_context(trace.NonRecordingSpan(ids))


def _attributes(run: RunReport, verdict: RunVerdict) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        semconv.EVALUATION_NAME: verdict.criterion,
        semconv.EVALUATION_LABEL: verdict.verdict,
        semconv.RUN_ID: run.id,
    }
    if verdict.verdict != "unknown":
        attributes[semconv.EVALUATION_SCORE] = float(verdict.verdict == "pass")
    if verdict.message and not verdict.judged:  # A judge's reason quotes the evidence.
        attributes[semconv.EVALUATION_EXPLANATION] = verdict.message
    return attributes


def _exporter() -> Any:
    if speaks_grpc("LOGS"):
        from opentelemetry.exporter.otlp.proto.grpc._log_exporter import OTLPLogExporter as Grpc

        return Grpc()
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter

    return OTLPLogExporter()
