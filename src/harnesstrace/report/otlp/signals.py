"""Bare verdicts and counters, in the forms that the stock exporters take."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Final

from opentelemetry import trace
from opentelemetry._logs import LogRecord
from opentelemetry.sdk._logs import ReadableLogRecord
from opentelemetry.sdk.metrics import export as metrics
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from harnesstrace import semconv
from harnesstrace._version import __version__
from harnesstrace.capture.sinks.app_provider import span_context
from harnesstrace.capture.sinks.otlp_variables import wants_deltas
from harnesstrace.report.otlp.bare_verdicts import DESCRIPTIONS, BareVerdict, Series

BATCH: Final = 500
_SCOPE: Final = InstrumentationScope(semconv.SCOPE, __version__)


def as_spans(findings: Iterable[BareVerdict]) -> list[ReadableSpan]:
    return [_as_span(each) for each in findings]


def _as_span(finding: BareVerdict) -> ReadableSpan:
    """Make a span under the run's root, with a link to the step at fault. Only a failure's has an error status."""
    criterion = finding.attributes[semconv.EVALUATION_NAME]
    attributes = {**finding.attributes, semconv.KIND: semconv.Kind.FINDING.value}
    name, status = f"unexplained {criterion}", trace.Status()
    if not finding.is_unexplained:
        attributes[semconv.ERROR_TYPE] = criterion
        explanation = str(attributes.get(semconv.EVALUATION_EXPLANATION, ""))
        name, status = f"finding {criterion}", trace.Status(trace.StatusCode.ERROR, explanation)
    return ReadableSpan(
        name,
        span_context(finding.trace_id, finding.id),
        span_context(finding.trace_id, finding.root_id),
        Resource(finding.resource),
        attributes,
        links=[trace.Link(span_context(finding.trace_id, finding.step_id))],
        status=status,
        start_time=finding.time,
        end_time=finding.time,
        instrumentation_scope=_SCOPE,
    )


def as_events(verdicts: Iterable[BareVerdict]) -> list[ReadableLogRecord]:
    def record(each: BareVerdict) -> Any:
        context = trace.set_span_in_context(trace.NonRecordingSpan(span_context(each.trace_id, each.step_id)))
        attributes = {**each.attributes, "log.record.uid": each.id}
        return LogRecord(
            timestamp=time.time_ns(), context=context, event_name=semconv.EVALUATION_EVENT, attributes=attributes
        )

    return [ReadableLogRecord(record(each), Resource(each.resource), _SCOPE) for each in verdicts]


def as_metrics(counts: Mapping[Series, int], since: int, now: int, instance: str) -> metrics.MetricsData:
    """Build sums of what was counted between the two times, with the temporality that the variables ask for."""
    temporality = metrics.AggregationTemporality["DELTA" if wants_deltas() else "CUMULATIVE"]
    found = []
    for name, description in DESCRIPTIONS.items():
        own = [
            metrics.NumberDataPoint(each.labels(), since, now, counts[each]) for each in counts if each.metric == name
        ]
        if own:
            found.append(metrics.Metric(name, description, "", metrics.Sum(own, temporality, True)))
    given = OTELResourceDetector().detect().attributes
    resource = Resource({semconv.SERVICE_NAME: semconv.SCOPE, **given, "service.instance.id": instance})
    return metrics.MetricsData([metrics.ResourceMetrics(resource, [metrics.ScopeMetrics(_SCOPE, found, "")], "")])
