"""A long history is stored once, and a small file that stands for a huge one is refused."""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harnesstrace import semconv
from harnesstrace.ingest import ProblemKind, coerce, read_stream
from harnesstrace.ingest.containers import csv_table, parquet_table, protobuf, yaml_document
from harnesstrace.ingest.errors import problems
from harnesstrace.ingest.io import records
from harnesstrace.ingest.transcripts import inspect_ai, traffic, writer
from harnesstrace.runs.build.read_requests import Requests
from harnesstrace.wire.genai_json import MessageTable
from harnesstrace.wire.messages import text_in
from tests.ingest import logs

URL = "http://127.0.0.1/v1/chat/completions"
REPLY = json.dumps(logs.completion(logs.ANSWER, "r"))


def read(data):
    found = []
    spans = list(read_stream(io.BytesIO(data if isinstance(data, bytes) else data.encode()), "dump", found.append))
    return spans, found


def refusal(data):
    (problem,) = read(data)[1]
    assert problem.kind is ProblemKind.LIMIT
    return problem.message


def model_calls(data):
    spans, found = read(data)
    assert not found
    requests = Requests(MessageTable())
    return [requests.read(span, None, False) for span in spans if span.attributes[semconv.KIND] == "model"]


def user(text):
    return {"role": "user", "content": str(text)}


def inspect_log(events, pool=(), **attachments):
    sample = {"id": 1, "events": events, "events_data": {"messages": list(pool)}, "attachments": attachments}
    return json.dumps({"eval": {"task": "t"}, "samples": [sample]})


def as_inspect(requests):
    return inspect_log(
        [{"event": "model", "input": list(map(user, texts)), "tools": [{"name": tool}]} for texts, tool in requests]
    )


def as_har(requests):
    def entry(texts, tool):
        tools = [{"type": "function", "function": {"name": tool}}]
        body = json.dumps({"model": "m", "messages": list(map(user, texts)), "tools": tools})
        request = {"method": "POST", "url": URL, "postData": {"text": body}}
        return {"request": request, "response": {"status": 200, "content": {"text": REPLY}}}

    return json.dumps({"log": {"entries": [entry(*each) for each in requests]}})


@pytest.mark.parametrize("write", [as_inspect, as_har])
@given(st.lists(st.tuples(st.text("abcd", min_size=1, max_size=8), st.sampled_from("xy")), min_size=1, max_size=6))
def test_each_request_is_rebuilt_as_it_was_sent(write, requests):
    calls = model_calls(write(requests))
    assert [("".join(text_in([each]) for each in call.history), *call.tools) for call in calls] == requests
    assert not any(call.partial for call in calls)


HISTORIES = {
    "growing": [range(turn + 1) for turn in range(60)],
    "window": [[0, *range(max(1, turn - 20), turn + 1)] for turn in range(60)],
    "interleaved": [range(agent * 100, agent * 100 + turn + 1) for turn in range(10) for agent in range(6)],
}


@pytest.mark.parametrize("write", [as_inspect, as_har])
@pytest.mark.parametrize("shape", HISTORIES)
def test_a_message_is_stored_once_however_many_requests_hold_it(write, shape):
    spans, _ = read(write([(texts, "x") for texts in HISTORIES[shape]]))
    stored = sum(len(json.loads(span.attributes.get(semconv.INPUT_MESSAGES, "[]"))) for span in spans)
    assert stored == 60


def test_the_ranges_of_a_request_have_a_limit(monkeypatch):
    monkeypatch.setattr(inspect_ai, "MAX_MESSAGES", 30)

    def log(times):
        return inspect_log([{"event": "model", "input_refs": [[0, 10]] * times}], map(user, range(10)))

    assert len(model_calls(log(3))[0].history) == 30
    assert "30 messages in one request" in refusal(log(4))


def test_references_to_text_have_a_limit_and_those_to_an_image_do_not(monkeypatch):
    monkeypatch.setattr(writer, "MAX_RECORD", 50_000)

    def log(kind):
        blocks = [{"type": kind, kind: "attachment://a"}] * 100
        return inspect_log([{"event": "model", "input": [{"role": "user", "content": blocks}]}], a="x" * 1000)

    assert "refer to expands past" in refusal(log("text"))
    assert not read(log("image"))[1]


def test_branches_that_each_repeat_a_long_reply_have_a_limit(monkeypatch):
    monkeypatch.setattr(writer, "MAX_RECORD", 50_000)

    def record(kind, uuid, parent, text):
        return {"type": kind, "uuid": uuid, "parentUuid": parent, "message": {"id": uuid, "content": text}}

    start = [record("user", "q", None, "Hi"), record("assistant", "a", "q", "x" * 10_000)]
    retries = [record("assistant", f"r{number}", "a", "No") for number in range(10)]
    assert not read(logs.lines(start + retries[:3]))[1]
    assert "refer to expands past" in refusal(logs.lines(start + retries))


def test_an_archive_in_a_compression_with_no_bound_is_not_unpacked():
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("header.json", "{}")
    assert "Inspect does not use" in read(Path("log.eval").read_bytes())[1][0].message


def test_the_bodies_of_a_cassette_share_one_limit(monkeypatch):
    monkeypatch.setattr(traffic, "MAX_RECORD", 50_000)
    request = {"method": "POST", "uri": URL, "body": json.dumps({"model": "m", "messages": [logs.QUESTION]})}
    response = {"status": {"code": 200}, "body": {"string": gzip.compress(REPLY.encode() + b" " * 20_000)}}

    def cassette(times):
        return yaml.dump({"interactions": [{"request": request, "response": response}] * times})

    assert len(model_calls(cassette(2))) == 2
    assert "bodies expand past" in refusal(cassette(3))


@pytest.mark.parametrize("layout", ['{"a":[%s0]}\n{"a":1}\n', '{\n"a":[%s0]}', '{"resourceSpans":[%s{}]}'])
def test_a_record_has_a_limit_of_values(layout, monkeypatch):
    for module in (records, coerce):
        monkeypatch.setattr(module, "MAX_VALUES", 1000)
    assert "values" in refusal(layout % ("{}," * 400_000))


def test_an_array_of_many_records_has_no_limit_of_values(monkeypatch):
    monkeypatch.setattr(records, "MAX_VALUES", 100_000)
    span = {"trace_id": "ab", "span_id": "cd", "name": "x", "attributes": {"numbers": [0] * 1000}}
    spans, found = read(json.dumps([span] * 400))
    assert (len(spans), found) == (400, [])


def test_a_protobuf_message_has_a_limit_of_values(monkeypatch):
    monkeypatch.setattr(protobuf, "MAX_VALUES", 20)
    assert "values" in refusal(b"\n\x42\x12\x40" + b"\x12\x00" * 32)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
TRICKY = st.text("'\"\\(), 1:\n") | st.sampled_from(["None", "True", "1:30", "<<x", "2026-01-01"])
DATA = st.recursive(
    SCALARS | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=8,
)


@given(DATA)
def test_a_cassette_is_read_as_it_was_written(data):
    assert yaml_document.document(yaml.dump({"interactions": data}).encode()) == {"interactions": data}


def test_yamls_tags_anchors_and_merges():
    text = (
        b"a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: !!binary aGk=\nd: !!python/object:os.system [ls]\n"
        b"e: !!str 5\nf: 1" + b":1" * 100
    )
    expected = {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": b"hi", "d": ["ls"], "e": "5", "f": "1" + ":1" * 100}
    assert yaml_document.document(text) == expected


@pytest.mark.parametrize("value", ["!!bool perhaps", "!!int ''", "&a [*a]", "{[1]: 2}", "{<<: [1]}", "[1"])
def test_broken_yaml_is_told_with_its_line(value):
    (problem,) = read(f"interactions: []\nodd: {value}")[1]
    assert problem.message == "not valid YAML" and problem.line >= 2


@given(DATA)
def test_a_cell_in_pythons_notation_is_read_as_it_was_written(data):
    text = io.StringIO()
    csv.writer(text).writerows([["trace_id", "events"], ["ab", repr({"a": data, "b": (1,), "c": {2: (b"hi", 3)}})]])
    ((_, row),) = csv_table.rows([text.getvalue().encode()], 0, None)
    assert row["events"] == {"a": data, "b": [1], "c": {"2": ["aGk=", 3]}}


def repeated(text, times):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * times), pyarrow.array([text]))


COLUMNS = {
    "text": lambda times: repeated("x" * 100_000, times),
    "list": lambda times: pyarrow.ListArray.from_arrays([0, times], repeated("x" * 100_000, times)),
    "struct": lambda times: pyarrow.StructArray.from_arrays([repeated("x" * 100_000, times)], ["text"]),
    "map": lambda times: pyarrow.MapArray.from_arrays([0, times], ["k"] * times, repeated("x" * 100_000, times)),
}


@pytest.mark.parametrize("store_schema", [True, False])
@pytest.mark.parametrize("shape", COLUMNS)
def test_a_value_that_parquet_stores_once_counts_each_time(shape, store_schema, monkeypatch):
    monkeypatch.setattr(parquet_table, "MAX_RECORD", problems.MIB)

    def table(times):
        stream, columns = io.BytesIO(), pyarrow.table({"value": COLUMNS[shape](times)})
        pyarrow.parquet.write_table(columns, stream, compression="zstd", store_schema=store_schema)
        return stream.getvalue()

    assert json.dumps(list(parquet_table.rows(table(5)))).count("x" * 100_000) == 5
    with pytest.raises(problems.Refusal, match="rows expand past"):
        list(parquet_table.rows(table(50)))
