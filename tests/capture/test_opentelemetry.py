"""Export follows OpenTelemetry's variables and conventions, and what a backend holds reads back as it was recorded."""

import json

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import harnesstrace
from harnesstrace import semconv
from harnesstrace.capture import errors
from harnesstrace.capture.sinks import otlp_export
from harnesstrace.capture.spans import tracer
from harnesstrace.ingest import read_spans
from harnesstrace.testing import Chat, run_tool
from tests.receiver import receiving
from tests.support import python, spans


@pytest.fixture
def exported(monkeypatch):
    monkeypatch.setattr(otlp_export, "EXIT_SECONDS", 60)
    monkeypatch.setattr(errors, "_warned", set())

    def export(tell=lambda: None, protocol="http/protobuf", answer=b"", runs=1, **variables):
        with receiving(protocol) as (receiver, own):
            receiver.answer = answer
            for name, value in (own | variables).items():
                monkeypatch.setenv(name, value)
            harnesstrace.instrument(content=True)
            for _ in range(runs):
                with harnesstrace.run("r"):
                    tell()
            harnesstrace.uninstrument()
        return list(read_spans([receiver.dump()])) if receiver.bodies else []

    return export


@pytest.mark.parametrize(
    ("variables", "count", "warning"),
    [
        ({"OTEL_TRACES_EXPORTER": " None"}, 0, ""),
        ({"OTEL_TRACES_EXPORTER": "console"}, 0, "names console"),
        ({"OTEL_TRACES_EXPORTER": "zipkin,OTLP"}, 1, "names zipkin"),
        ({"OTEL_TRACES_SAMPLER": "parentbased_always_off"}, 0, ""),
        ({"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/json"}, 1, "'http/json' is not supported"),
    ],
)
def test_a_variable_is_honoured_or_named(variables, count, warning, exported, caplog):
    assert len(exported(**variables)) == count and len(spans()) == 1
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_a_ratio_keeps_or_drops_whole_runs(exported):
    kept = exported(lambda: Chat().say(), runs=60, OTEL_TRACES_SAMPLER="traceidratio", OTEL_TRACES_SAMPLER_ARG="0.5")
    assert 0 < len(kept) < 120 and len(kept) == 2 * len({span.trace_id for span in kept})


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_partial_success_is_a_loss(protocol, exported):
    exported(
        protocol=protocol, answer=ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    )
    assert harnesstrace.analyze().notices[0] == "the recorder counted 1 spans that did not reach the OTLP backend"


def a_cut_stream():
    events = b'data: {"type":"message_start","message":{"id":"m"}}\n\n'
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=iter([events]))))
    request = {"model": "m", "stream": True, "system": "Be brief.", "max_tokens": 9, "temperature": 0}
    messages = [{"role": "user", "content": "Hello."}]
    with client.stream("POST", "https://model.invalid/v1/messages", json={**request, "messages": messages}) as reply:
        reply.read()


def test_a_model_span_has_what_the_conventions_ask_for(exported):
    request, root = (span.attributes for span in exported(a_cut_stream))
    wanted = {
        "server.port": 443,
        "error.type": "_OTHER",
        "gen_ai.request.max_tokens": 9,
        "gen_ai.request.temperature": 0,
    }
    assert wanted.items() <= request.items() and request["gen_ai.response.time_to_first_chunk"] > 0
    assert json.loads(request["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert "Be brief." not in request["gen_ai.input.messages"] and root["input.value"] == "Hello."
    assert (
        spans("model", "received.pb")[0].attributes[semconv.INPUT_MESSAGES]
        == spans("model")[0].attributes[semconv.INPUT_MESSAGES]
    )


def hooked():
    chat = Chat()
    with tracer.hook("timing", "around_model"):
        chat.ask()
    with tracer.hook("policy", "before_tool", tool="read", call_id=chat.id) as hook:
        hook.decide("modify")
    with tracer.tool_call("read", chat.id):
        chat.show(run_tool("read", "fine"))
    with tracer.context("window"):
        chat.say()


def test_quiet_steps_are_events_and_come_back_as_spans(exported):
    shown = exported(hooked)
    assert [span.name for span in shown] == [
        "chat test",
        "hook policy",
        "execute_tool read",
        "chat test",
        "invoke_agent r",
    ]
    assert {span.parent_id for span in shown[:-1]} == {shown[-1].span_id}
    assert [span.name for span in shown if semconv.TOOL_NAME in span.attributes] == ["execute_tool read"]
    assert [event.name for span in shown for event in span.events] == ["run read", "hook timing", "context window"]

    def steps(path):
        return [(s.span_id, s.parent_id, s.name, s.start, s.end, s.attributes) for s in spans(None, path)][1:]

    assert steps("received.pb") == steps(".harnesstrace")


def test_the_applications_provider_gets_the_same_and_names_the_service():
    done = python("""
        import harnesstrace
        from opentelemetry import trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider, export
        from tests.capture.test_opentelemetry import hooked
        provider = TracerProvider(resource=Resource({"service.version": "7", "process.command_line": "--key abc"}))
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(out=open("app.json", "w"))))
        trace.set_tracer_provider(provider)
        harnesstrace.instrument(content=True)
        with harnesstrace.run("r"):
            hooked()
    """)
    assert done.stderr == "" and len(list(read_spans(["app.json"]))) == 5
    assert {(s.span_id, s.parent_id) for s in spans(None, "app.json")} == {(s.span_id, s.parent_id) for s in spans()}
    assert harnesstrace.analyze().runs[0].resource == {"service.name": "unknown_service", "service.version": "7"}
