"""Every container, dialect and transcript, with no word on which it is."""

import contextlib
import gzip
import io
import json
import random
from pathlib import Path

import pytest
import zstandard
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits

import harnesstrace
from harnesstrace.ingest import DumpError
from harnesstrace.ingest.errors import problems
from tests.ingest.samples import DIALECTS, sdk_spans, transcripts
from tests.story import LOG
from tests.support import KEY, cli, failures, verdicts

CUT = {"context/truncation-disclosed"}


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def otlp(spans):
    return MessageToDict(encode_spans(spans))


def rows(spans):
    for span in spans:
        parent = f"{span.parent.span_id:016x}" if span.parent else ""
        yield f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}", parent, span, dict(span.attributes)


def jaeger(spans):
    made = [
        {
            "traceID": trace,
            "spanID": id,
            "operationName": span.name,
            "startTime": span.start_time // 1000,
            "duration": 1,
            "references": [{"refType": "CHILD_OF", "spanID": parent}] * bool(parent),
            "tags": [{"key": key, "type": "string", "value": value} for key, value in facts.items()],
        }
        for trace, id, parent, span, facts in rows(spans)
    ]
    return json.dumps({"data": [{"traceID": made[0]["traceID"], "spans": made, "processes": {}}]})


def framed(spans):
    return b"".join(
        len(body).to_bytes(4, "big") + body for span in spans for body in [encode_spans([span]).SerializeToString()]
    )


CONTAINERS = {
    "otlp document": lambda spans: json.dumps(otlp(spans), indent=2),
    "otlp array": lambda spans: json.dumps([otlp([span]) for span in spans]),
    "otlp lines": lambda spans: lines(otlp([span]) for span in spans),
    "otlp wrapped": lambda spans: lines({"timestamp": 1, "data": otlp([span])} for span in spans),
    "protobuf": lambda spans: encode_spans(spans).SerializeToString(),
    "protobuf frames": framed,
    "tempo": lambda spans: (
        json.dumps(otlp(spans)).replace("resourceSpans", "batches").replace("scopeSpans", "instrumentationLibrarySpans")
    ),
    "console": lambda spans: "\n".join(span.to_json() for span in spans),
    "console array": lambda spans: f"[{','.join(span.to_json() for span in spans)}]",
    "jaeger": jaeger,
    "zipkin": lambda spans: json.dumps(
        [
            {
                "traceId": t,
                "id": i,
                "parentId": p or None,
                "name": s.name,
                "timestamp": s.start_time // 1000,
                "duration": 1,
                "tags": a,
            }
            for t, i, p, s, a in rows(spans)
        ]
    ),
    "flat": lambda spans: json.dumps(
        {
            "spans": [
                {
                    "trace_id": t,
                    "span_id": i,
                    "parent_span_id": p,
                    "name": s.name,
                    "start_time": s.start_time,
                    "end_time": s.end_time,
                    "attributes": a,
                }
                for t, i, p, s, a in rows(spans)
            ]
        }
    ),
    "phoenix": lambda spans: lines(
        {
            "context.trace_id": t,
            "context.span_id": i,
            "parent_id": p,
            "name": s.name,
            "start_time": s.start_time,
            "end_time": s.end_time,
            **{f"attributes.{k}": v for k, v in a.items()},
        }
        for t, i, p, s, a in rows(spans)
    ),
    "clickhouse": lambda spans: lines(
        {
            "TraceId": t,
            "SpanId": i,
            "ParentSpanId": p,
            "SpanName": s.name,
            "Timestamp": s.start_time,
            "Duration": 1,
            "SpanAttributes": a,
        }
        for t, i, p, s, a in rows(spans)
    ),
}


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def analyzed(data, name="dump"):
    Path(name).write_bytes(as_bytes(data))
    return harnesstrace.analyze(name)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container(container, pack):
    report = analyzed(pack(as_bytes(CONTAINERS[container](sdk_spans()))))
    assert (report.summary.spans, report.summary.model_calls, report.summary.tool_calls) == (4, 2, 1)
    assert (failures(report), report.notices) == (CUT, [])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect(dialect):
    def read(**options):
        return analyzed(json.dumps(otlp(sdk_spans(dialect, **options))))

    assert failures(read()) == CUT
    whole = read(shown=LOG, layers=3)
    assert (whole.summary.model_calls, failures(whole), verdicts(whole.runs[0])["tools/result-faithful"]) == (
        2,
        set(),
        "pass",
    )
    assert verdicts(whole.runs[0])["tools/arguments-faithful"] == "unknown"
    newest = read(shown=LOG, keep=slice(2, None))
    assert not failures(newest) and verdicts(newest.runs[0])["context/history-valid"] == "unknown"
    assert not failures(read(shown=LOG, limits=SpanLimits(max_attribute_length=1000)))


@pytest.mark.parametrize("name", transcripts(""))
def test_a_transcript(name):
    (run,) = analyzed(lines(transcripts(LOG)[name])).runs
    found = verdicts(run)
    assert (run.model_calls, run.tool_calls, run.failures, found["tools/call-answered"]) == (2, 1, [], "pass")
    assert found["tools/result-faithful"] == found["context/history-retained"] == "unknown"
    assert run.outcome == ("success" if name == "result record" else "unknown")
    miscounted = analyzed(lines(transcripts(f"{LOG[:300]}\n[... omitted 0 of 301 lines ...]\n{LOG[-300:]}")[name]))
    assert failures(miscounted) == {"context/truncation-accurate"}


def test_a_trace_may_be_spread_over_files_in_any_order_with_duplicates():
    spans = sdk_spans()
    Path("more").mkdir()
    Path("more/a").write_text(CONTAINERS["console"](spans[2:]))
    Path("more/b").write_bytes(framed(spans[:3]))
    Path("more/notes.txt").write_text("not a dump")
    for paths in ("more", "more/*", ["more/b", "more/a", "more/notes.txt", "more/b"]):
        report = harnesstrace.analyze(paths)
        assert (report.summary.spans, failures(report), len(report.notices)) == (
            4,
            CUT,
            1,
        ) and "notes.txt" in report.notices[0]


def test_standard_input():
    done = cli("analyze", "-", "--format", "json", input=CONTAINERS["otlp lines"](sdk_spans()))
    assert json.loads(done.stdout)["findings"][0]["criterion"] in CUT


@pytest.mark.parametrize(
    "text", [CONTAINERS["otlp lines"](sdk_spans()), lines(transcripts(LOG)["codex"])], ids=["spans", "transcript"]
)
def test_untidy_lines_change_nothing_else(text):
    clean = verdicts(analyzed(text).runs[0])
    for untidy in ("\ufeff" + text, text.replace("\n", "\r\n"), "\n" + text.replace("\n", "\n \n"), text.rstrip()):
        report = analyzed(untidy)
        assert (verdicts(report.runs[0]), report.notices) == (clean, [])
    first, rest = text.split("\n", 1)
    for damaged, notice in (
        (text + first[:30], "ends in the middle"),
        (f"{first}\n{first[:30]}\n{rest}", "dump:2: not valid JSON"),
    ):
        report = analyzed(damaged)
        changed = {name for name, verdict in verdicts(report.runs[0]).items() if verdict != clean[name]}
        assert changed <= {"observability/trace-complete"} and notice in report.notices[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"hello\n", "not a trace dump"),
        (b'{"a": 1}', "not a trace dump"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a trace dump"),
        (b"[" * 100_000, "nested deeper"),
    ],
    ids=range(6),
)
def test_nothing_readable_is_one_line_and_status_2(data, cause):
    if data is not None:
        Path("dump").write_bytes(data)
    done = cli("analyze", "dump")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and cause in done.stderr


def test_a_compression_bomb_is_refused():
    packed = io.BytesIO()
    with zstandard.ZstdCompressor().stream_writer(packed, closefd=False) as writer:
        for _ in range(problems.MAX_RECORD // problems.MIB + 8):
            writer.write(b" " * problems.MIB)
    with pytest.raises(DumpError, match="limit"):
        analyzed(packed.getvalue())


@pytest.mark.parametrize("format", ["text", "json", "html", "markdown", "junit", "sarif"])
def test_a_secret_in_a_foreign_dump_is_in_no_report(format):
    Path("dump").write_text(json.dumps(otlp(sdk_spans())).replace("step 0000", KEY))
    report = cli("analyze", "dump", "--format", format).stdout
    assert "redacted:openai-key" in report and KEY[8:24] not in report


SEEDS = [
    as_bytes(make(sdk_spans(shown="ok"))).replace(json.dumps(LOG)[1:-1].encode(), b"ok") for make in CONTAINERS.values()
]
SEEDS += [lines(records).encode() for records in transcripts("ok").values()]


@settings(max_examples=400)
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=False))
def test_damaged_bytes_give_a_report_or_a_clear_error(seed, random):
    data = bytearray(seed)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(data))
        data[at : at + random.randint(0, 12)] = random.choice(
            [b"", b"\0", b'"', b"{", b"]", b"\n", b"\xff", b"null", b"-1"]
        )
    with contextlib.suppress(DumpError):
        assert analyzed(bytes(data)).summary.spans > 0


def retyped(value, random):
    if random.random() < 0.04:
        return random.choice([None, 7, -1.5, True, "", "text", [], [1], [{}], {}, {"a": []}])
    if isinstance(value, str) and value[:2] in ("[{", '{"'):
        with contextlib.suppress(ValueError):
            return json.dumps(retyped(json.loads(value), random))
    if isinstance(value, dict):
        return {key: retyped(item, random) for key, item in value.items()}
    return [retyped(item, random) for item in value] if isinstance(value, list) else value


RECORDS = [[json.loads(span.to_json()) for span in sdk_spans(dialect)] for dialect in DIALECTS] + list(
    transcripts("ok").values()
)


@settings(max_examples=600)
@given(st.sampled_from(range(len(RECORDS))), st.integers())
def test_values_of_the_wrong_type_give_a_report_or_a_clear_error(index, seed):
    with contextlib.suppress(DumpError):
        report = analyzed(lines(retyped(record, random.Random(seed + at)) for at, record in enumerate(RECORDS[index])))
        assert not [verdict.message for run in report.runs for verdict in run.verdicts if "crashed" in verdict.message]


def test_a_transcripts_cached_tokens_cost_what_cached_tokens_cost():
    def cost(**usage):
        reply = {
            "id": "m",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": "Hi."}],
        }
        messages = [{"role": "user", "content": "Hello."}, {**reply, "usage": {"output_tokens": 0, **usage}}]
        lines = [{"type": each["role"], "sessionId": "s", "uuid": each["role"], "message": each} for each in messages]
        Path("session.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return harnesstrace.analyze("session.jsonl").runs[0].cost

    assert cost(input_tokens=0, cache_read_input_tokens=100_000) == pytest.approx(cost(input_tokens=100_000) / 10)
