"""The asked and shown views, on the real clients."""

import asyncio
import gc
import gzip
import json

import httpx
import httpx2
import openai
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace import semconv
from harnesstrace.ingest import distinct, read_spans
from harnesstrace.probe import Gate, call, rate_limited, say
from harnesstrace.runs import build_run
from harnesstrace.settings.policy import Policy
from tests import loops
from tests.story import Story
from tests.support import failures, journal_text, spans, verdicts

pytestmark = pytest.mark.usefixtures("recording")
SCRIPT = [call("read", {"page": 1}), call("read", {"page": 2}), call("read", {"page": 3}), say("Three pages.")]
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
LOOPS = {
    "chat": lambda stream: loops.chat(stream=stream),
    "responses": lambda stream: asyncio.run(loops.responses(stream=stream)),
    "responses with history on the server": lambda stream: asyncio.run(loops.responses(stream=stream, on_server=True)),
    "messages": loops.anthropic,
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", LOOPS)
def test_a_bare_loop_is_one_run_and_each_message_is_written_once(api, stream, model):
    model.play(SCRIPT)
    assert LOOPS[api](stream) == "Three pages."
    harnesstrace.outcome(True)
    (run,) = harnesstrace.analyze().runs
    assert (run.model_calls, run.tool_calls, run.outcome, run.failures) == (4, 3, "success", [])
    assert {verdicts(run)[name] for name in ("tools/call-answered", "context/history-valid")} == {"pass"}
    requests = str([each.attributes for each in spans("model")])
    assert [requests.count(text) for text in ("Read it.", "the text of page 1", "the text of page 3")] == [1, 1, 1]
    assert run.tokens == sum(sum(reply.usage) for reply in model.replies) or (api == "chat" and stream)


def test_full_history_is_a_setting(model):
    harnesstrace.uninstrument()
    harnesstrace.instrument(full_history=True)
    model.play(SCRIPT)
    loops.chat()
    assert journal_text().count("Read it.") == 4 and not failures()


def test_a_bare_loop_gives_findings_from_the_two_lines_alone(model):
    model.play([call("read", {"page": 1}) + call("read", {"page": 2}), "Done."])
    client, messages = openai.OpenAI(), list(HELLO["messages"])
    reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
    messages += [
        reply.model_dump(exclude_none=True),
        {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "one"},
    ]
    client.chat.completions.create(model="m", messages=messages)
    assert failures() == {"tools/call-answered"}


def test_retries_are_attempts(model):
    model.play([rate_limited(), rate_limited(), "Hello."])
    loops.chat()
    assert [(s.attributes[semconv.ATTEMPT], s.attributes[semconv.HTTP_STATUS]) for s in spans("model")] == [
        (1, 429),
        (2, 429),
        (3, 200),
    ]
    assert verdicts()["lifecycle/transient-retried"] == "pass"


def test_a_stream_is_not_held_back_and_keeps_its_type(model):
    gate = Gate()
    model.play([say("Hello there.").after(gate, midway=True)])
    stream = openai.OpenAI().chat.completions.create(**HELLO, stream=True)
    assert type(stream) is openai.Stream
    next(chunk for chunk in stream if chunk.choices[0].delta.content)
    gate.release()
    list(stream)
    assert spans("model")[0].attributes[semconv.ENDING] in ("complete", "abandoned")


@pytest.mark.parametrize(
    ("reply", "ending"), [(say("Hello.").ended_early(), "cut"), (say("Hello.").dropped(), "dropped")]
)
def test_how_a_stream_ended_is_recorded_and_its_error_is_the_clients_own(reply, ending, model):
    def read():
        model.play([reply])
        try:
            return len(list(openai.OpenAI(max_retries=0).chat.completions.create(**HELLO, stream=True)))
        except Exception as error:
            return type(error)

    recorded = read()
    assert spans("model")[0].attributes[semconv.ENDING] == ending
    harnesstrace.uninstrument()
    assert read() == recorded


def test_a_stream_that_the_client_gives_up_is_not_the_models_fault(model):
    gate = Gate()
    model.play([say("Hello there.").after(gate, midway=True)])
    with harnesstrace.run("r") as run, openai.OpenAI().chat.completions.create(**HELLO, stream=True) as stream:
        run.returned(str(next(iter(stream))))
    gate.release()
    assert spans("model")[0].attributes[semconv.ENDING] == "abandoned" and not failures()


def test_raw_responses_still_parse(model):
    model.play(["One.", "Two."])
    client = openai.OpenAI()
    assert client.chat.completions.with_raw_response.create(**HELLO).parse().choices[0].message.content == "One."
    with client.chat.completions.with_streaming_response.create(**HELLO) as response:
        assert response.parse().choices[0].message.content == "Two."
    assert "One." in journal_text() and "Two." in journal_text()


@pytest.mark.parametrize("package", [httpx, httpx2])
def test_any_transport_and_base_url_and_a_compressed_stream(package):
    events = (
        b'data: {"choices": [{"delta": {"content": "Zipped."}, "finish_reason": "stop"}]}\r\n\r\ndata: [DONE]\r\n\r\n'
    )
    packed = gzip.compress(events)
    transport = package.MockTransport(
        lambda _: package.Response(200, content=iter([packed[:9], packed[9:]]), headers={"content-encoding": "gzip"})
    )
    url = "https://gateway.invalid/team/deployments/x/chat/completions?key=in-the-query"
    with package.Client(transport=transport).stream(
        "POST", url, json=HELLO, headers={"authorization": "in-a-header"}
    ) as response:
        assert response.read() == events
    assert "Zipped." in journal_text() and "in-a-header" not in journal_text() and "in-the-query" not in journal_text()


@pytest.mark.parametrize("body", [b'{"text": "a chat message"}', b"[1]", b"\xff", b'{"model": 1, "messages": 2}'])
def test_other_requests_are_left_alone(body, tmp_path):
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200)))
    assert client.post("https://chat.invalid/channels/1/messages", content=body).status_code == 200
    assert not (tmp_path / ".harnesstrace").exists()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                [
                    "choices",
                    "message",
                    "delta",
                    "content",
                    "tool_calls",
                    "output",
                    "usage",
                    "type",
                    "error",
                    "id",
                    "model",
                    "function",
                    "role",
                    "candidates",
                    "parts",
                ]
            ),
            inner,
            max_size=3,
        )
    ),
    max_leaves=8,
)


@given(
    st.sampled_from(["chat/completions", "responses", "messages", "m:generateContent"]),
    JSON,
    st.booleans(),
    st.sampled_from([200, 500]),
)
def test_no_response_can_make_the_recorder_fail(path, answer, streamed, status):
    body = f"data: {json.dumps(answer)}\n\n" if streamed else json.dumps(answer)
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(status, text=body)))
    assert client.post(f"https://model.invalid/{path}", json={**HELLO, "input": "Hi", "contents": []}).text == body


def test_anthropics_cached_tokens_are_counted_once():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 7}
    client = httpx.Client(
        transport=httpx.MockTransport(lambda _: httpx.Response(200, json={"content": [], "usage": usage}))
    )
    with harnesstrace.run("r"):
        client.post("https://model.invalid/v1/messages", json=HELLO)
    assert harnesstrace.analyze().summary.tokens == 132
    assert sum(semconv.INPUT_TOKENS in span.attributes for span in spans()) == 1


@pytest.mark.parametrize("same_task", [False, True])
def test_200_concurrent_agents_never_mix_their_histories(same_task, model):
    model.play(lambda request: call("read", {"page": request.index}) if len(request.results) < 2 else "Done.")

    async def all_at_once():
        client = openai.AsyncOpenAI()
        await asyncio.gather(
            *(loops.responses("Read." if same_task else f"Read book {number}.", client=client) for number in range(200))
        )

    asyncio.run(all_at_once())
    report = harnesstrace.analyze()
    assert [(run.model_calls, run.tool_calls) for run in report.runs] == [(3, 2)] * 200
    assert not report.findings


def test_the_same_task_twice_is_two_runs_each_with_its_own_outcome(model):
    for success in (True, False):
        model.play(SCRIPT)
        loops.chat()
        harnesstrace.outcome(success)
    assert [(run.model_calls, run.outcome) for run in harnesstrace.analyze().runs] == [(4, "success"), (4, "failure")]


@given(st.lists(st.lists(st.sampled_from("abcdef"), max_size=8), min_size=1, max_size=6))
def test_any_sequence_of_requests_is_rebuilt_exactly_from_its_deltas(requests):
    story = Story(journal=False)
    with story.told():
        for texts in requests:
            story.messages = [{"role": "user", "content": text} for text in texts]
            story.say()
    run = build_run("a run", story.spans(), Policy()).run
    assert [[message.parts[0].content for message in each.history] for each in run.model_calls] == requests


def test_a_lost_span_makes_what_depends_on_it_unknown(model):
    model.play(SCRIPT)
    loops.chat()
    kept = [
        span
        for span in distinct(read_spans([".harnesstrace"]))
        if "page 1" not in str(span.attributes.get(semconv.INPUT_MESSAGES))
    ]
    run = Story().report(kept)
    assert not run.failures and verdicts(run)["observability/trace-complete"] == "unknown"


@pytest.mark.parametrize("reading", ["plain", "lines", "text", "closed", "dropped"])
def test_requests(reading, model, recording):
    model.play([say("There are eleven herons.")])
    body = {"model": "m", "messages": [{"role": "user", "content": "Count."}], "stream": reading != "plain"}
    response = requests.post(f"{model.openai_url}/chat/completions", json=body, stream=body["stream"])
    assert type(response) is requests.Response
    if reading in ("closed", "dropped"):
        response.close() if reading == "closed" else None
        del response
        gc.collect()
    else:
        assert "herons" in (b"".join(response.iter_lines()).decode() if reading == "lines" else response.text)
    (span,) = spans("model")
    read = reading not in ("closed", "dropped")
    assert span.attributes["harness.response.ending"] == ("complete" if read else "abandoned")
    assert ("There are eleven herons." in span.attributes.get("gen_ai.output.messages", "")) == read


def test_requests_where_the_caller_stops_at_the_last_event(model, recording):
    model.play([say("Eleven.")])
    body = {"model": "m", "messages": [{"role": "user", "content": "Count."}], "stream": True}

    def ask():
        for line in requests.post(f"{model.openai_url}/chat/completions", json=body, stream=True).iter_lines():
            if line == b"data: [DONE]":
                break

    ask()
    assert [span.attributes.get("harness.response.ending") for span in spans("model")] == ["complete"]


def test_a_run_with_no_model_call_gets_a_notice(recording):
    with harnesstrace.run("blind"):
        pass
    assert "no run holds a model call" in harnesstrace.analyze().notices[0]
