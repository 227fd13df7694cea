"""What is dropped, what is kept and when it is sent again, for each answer of a backend."""

import contextlib
import threading
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.trace import ReadableSpan

import harnesstrace
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.watch import exporter
from harnesstrace.analysis.watch.watch_loop import WatchLoop
from harnesstrace.capture.sinks.app_provider import span_context
from harnesstrace.capture.sinks.otlp_channel import Channel
from harnesstrace.ingest import DumpError
from harnesstrace.settings.project import load_project
from tests.receiver import receiving
from tests.watch.test_delivery import counters, events, received, record


@pytest.fixture
def backend(request, monkeypatch):
    with receiving(getattr(request, "param", "http/protobuf")) as (receiver, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield receiver


def watch_once(state="state.sqlite", is_ours=True):
    """Return all that it printed, with its error last."""
    said = []
    loop = WatchLoop([".harnesstrace"], Scorer(load_project()), 60, None, True, threading.Event(), *[said.append] * 2)
    try:
        loop.run(Path(state), is_ours=is_ours)
    except DumpError as error:
        said.append(f"error: {error}")
    return "\n".join(said)


def retry_info(seconds):
    status = status_pb2.Status()
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": seconds}))
    return {"grpc-status-details-bin": status.SerializeToString()}


def over(protocol, statuses):
    return [(protocol, status) for status in statuses]


@pytest.mark.parametrize(
    ("backend", "status"),
    over("http/protobuf", [400, 413, 500]) + over("grpc", ["INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "INTERNAL"]),
    indirect=["backend"],
)
def test_rejected_data_is_sent_once_and_blocks_nothing(backend, status):
    backend.refusals = [(status, {})]
    record(1)
    said = watch_once()
    assert f"{status}), which is not sent again" in said and "error: the backend rejected" in said
    record(1)
    assert "error" not in watch_once()
    assert [span.trace_id for span in received(backend)] == [harnesstrace.analyze().runs[1].trace_id]
    assert len(backend.times) == 2


@pytest.mark.parametrize(
    ("backend", "status"),
    over("http/protobuf", [308, 401, 404]) + over("grpc", ["UNAUTHENTICATED", "UNIMPLEMENTED"]),
    indirect=["backend"],
)
def test_a_wrong_route_or_key_loses_nothing(backend, status):
    backend.refusals = [(status, {})] * 2
    record(1)
    assert "the next `watch` sends the rest" in watch_once()
    backend.refusals = []
    assert "error" not in watch_once() and len(received(backend)) == 1


def test_the_newest_events_wait_for_a_backend_that_takes_no_logs(backend, monkeypatch):
    monkeypatch.setattr(exporter, "MOST_UNWANTED", 2)
    backend.paths = ("traces",)
    record(3)
    assert "error" not in watch_once()
    backend.paths = ("traces", "logs")
    watch_once()
    assert [each.trace_id.hex() for each in events(backend)] == [span.trace_id for span in received(backend)[1:]]


@pytest.mark.parametrize(
    ("backend", "refusal"),
    [
        ("http/protobuf", (429, {"Retry-After": "20"})),
        ("http/protobuf", (503, {"Retry-After": formatdate(time.time() + 3000, usegmt=True)})),
        ("grpc", ("RESOURCE_EXHAUSTED", retry_info(20))),
        ("grpc", ("UNAVAILABLE", retry_info(20))),
    ],
    indirect=["backend"],
)
def test_a_delay_that_the_backend_names_outlasts_a_restart(backend, refusal, monkeypatch):
    backend.refusals = [refusal]
    record(1)
    assert "sends the rest" in watch_once() and "sends the rest" in watch_once() and len(backend.times) == 1
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "error" not in watch_once() and len(received(backend)) == 1


def test_the_recorder_waits_out_a_delay_that_is_longer_than_its_timeout(backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.8")
    backend.refusals = [(429, {"Retry-After": "1"})]
    harnesstrace.instrument()
    with harnesstrace.run("short"):
        pass
    assert harnesstrace.flush() and len(received(backend)) == 1
    assert backend.times[1] - backend.times[0] >= 1


def test_data_that_cannot_be_encoded_is_not_tried_for_ever(backend):
    receipt = Channel("traces").send([ReadableSpan("old", span_context("1" * 32, "1" * 16), start_time=-1)])
    assert (receipt.status.name, backend.times) == ("REJECTED", [])


def test_deltas_add_up_across_restarts_and_outages(backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging")
    sent = []
    for runs, backend.status in ((2, 200), (1, 401), (2, 200), (0, 200)):
        record(runs)
        watch_once()
        with contextlib.suppress(IndexError):
            sent.append((counters(backend)["harnesstrace.runs"], backend.metrics.pop()))
    assert [count for count, _ in sent] == [2, 3, 0]
    first, second, _ = (ExportMetricsServiceRequest.FromString(body).resource_metrics[0] for _, body in sent)
    old, new = (each.scope_metrics[0].metrics[0].sum for each in (first, second))
    assert new.aggregation_temporality == 1
    assert new.data_points[0].start_time_unix_nano == old.data_points[0].time_unix_nano
    assert "deployment.environment.name" in [each.key for each in first.resource.attributes]
