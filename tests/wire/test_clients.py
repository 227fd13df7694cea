"""Each provider's own client, against the scripted model or a server that plays its documented bytes."""

import contextlib
import http.server
import json
import os
import sys
import threading
import urllib.error
import urllib.request

import boto3
import botocore.exceptions
import pytest
import urllib3

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import call, error, overflow, say, think
from harnesstrace.testing import offer
from tests.support import cli, failures, spans, verdicts

pytestmark = pytest.mark.usefixtures("recording")
HI = [{"role": "user", "content": "Hi"}]
TOOL = offer("weather", city="string")
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def weather(city):
    return f"It is sunny in {city}, and the wind is light."


def the_run():
    (run,) = harnesstrace.analyze().runs
    return run


def converse(stream, shown=str):
    client, messages = boto3.client("bedrock-runtime"), [{"role": "user", "content": [{"text": "Hi"}]}]
    spec = {"name": "weather", "inputSchema": {"json": TOOL["function"]["parameters"]}}
    given = {"modelId": CLAUDE, "system": [{"text": "Be brief."}], "toolConfig": {"tools": [{"toolSpec": spec}]}}
    if stream:
        return list(client.converse_stream(messages=messages, **given)["stream"])
    messages.append(client.converse(messages=messages, **given)["output"]["message"])
    use = messages[-1]["content"][-1]["toolUse"]
    result = {"toolUseId": use["toolUseId"], "content": [{"text": shown(weather(**use["input"]))}]}
    messages.append({"role": "user", "content": [{"toolResult": result}, {"cachePoint": {"type": "default"}}]})
    return client.converse(messages=messages, **given)["output"]["message"]


@pytest.mark.parametrize(("shown", "found"), [(str, set()), (lambda text: text[:20], {"context/truncation-disclosed"})])
def test_bedrock_converse(shown, found, model):
    model.play([think("Look first.") + call("weather", {"city": "Oslo"}), say("Sunny.").using(100, 7).cached(60)])
    assert converse(False, shown)["content"] == [{"text": "Sunny."}]
    assert (failures(), the_run().tool_calls, verdicts()["context/reasoning-returned"]) == (found, 1, "pass")
    last = spans("model")[-1].attributes
    assert [last[name] for name in (semconv.REQUEST_MODEL, semconv.INPUT_TOKENS, semconv.CACHE_READ_TOKENS)] == [
        CLAUDE,
        100,
        60,
    ]


@pytest.mark.parametrize(
    ("change", "finish", "ending"),
    [
        (lambda r: r, ["tool_call"], "complete"),
        (lambda r: r.cut_off(), ["length"], "complete"),
        (lambda r: r.ended_early(), None, "cut"),
    ],
)
def test_bedrock_converse_stream(change, finish, ending, model):
    reply = change(think("Hm.") + say("Let me look.") + call("weather", {"city": "Oslo"}))
    model.play([reply])
    assert converse(True)[0] == {"messageStart": {"role": "assistant"}}
    said = spans("model")[0].attributes
    assert (said.get(semconv.FINISH_REASONS), said[semconv.ENDING]) == (finish, ending)
    parts = json.loads(said[semconv.OUTPUT_MESSAGES])[0]["parts"]
    assert [part.get("content", part.get("arguments")) for part in parts] == [
        "Hm.",
        "Let me look.",
        reply.calls[0].arguments,
    ]


def test_a_bedrock_error_is_the_clients_own(model):
    model.play([overflow()])
    with pytest.raises(botocore.exceptions.ClientError, match="ValidationException"):
        converse(False)
    assert "too long" in spans("model")[0].attributes[semconv.ERROR_MESSAGE]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "api"),
    [
        ({"anthropic_version": "bedrock-2023-05-31", "messages": HI}, "messages"),
        ({"messages": HI}, "chat"),
        ({"messages": [{"role": "user", "content": [{"text": "Hi"}]}], "inferenceConfig": {}}, "converse"),
    ],
)
def test_bedrock_invoke_model(body, api, stream, model):
    model.play(["Hello there."])
    client, given = (
        boto3.client("bedrock-runtime"),
        {"modelId": "arn:aws:bedrock:x:1:profile/a", "body": json.dumps(body)},
    )
    if stream:
        assert list(client.invoke_model_with_response_stream(**given)["body"])
    else:
        assert b"Hello there." in client.invoke_model(**given)["body"].read()
    said = spans("model")[0].attributes
    assert (said[semconv.API], said[semconv.REQUEST_MODEL], said[semconv.FINISH_REASONS]) == (
        api,
        given["modelId"],
        ["stop"],
    )
    assert "Hello there." in said[semconv.OUTPUT_MESSAGES]


def test_anthropics_client_for_bedrock(model):
    import anthropic

    model.play(["Hello there."])
    with anthropic.AnthropicBedrock().messages.stream(model=CLAUDE, max_tokens=9, messages=HI) as stream:
        assert stream.get_final_text() == "Hello there."
    assert spans("model")[0].attributes[semconv.PROVIDER] == "aws.bedrock"


def test_azure_names_the_model_in_its_path(model):
    from langchain_openai import AzureChatOpenAI

    model.play(["Hello."])
    AzureChatOpenAI(azure_deployment="prod", azure_endpoint=model.url, api_version="2024-10-21", base_url=None).invoke(
        "Hi"
    )
    assert spans("model")[0].attributes[semconv.REQUEST_MODEL] == "prod"


@pytest.mark.parametrize("stream", [False, True])
def test_ollama_has_no_call_ids(stream, model):
    import ollama

    model.play([think("Hm.") + call("weather", {"city": "Oslo"}) + call("weather", {"city": "Bergen"}), "Sunny."])
    client, messages = ollama.Client(model.url), list(HI)
    for _ in range(2):
        reply = client.chat("qwen3", messages, tools=[TOOL], stream=stream)
        calls = [each for chunk in (reply if stream else [reply]) for each in chunk.message.tool_calls or ()]
        messages.append({"role": "assistant", "tool_calls": calls})
        messages += [
            {"role": "tool", "tool_name": "weather", "content": weather(**each.function.arguments)} for each in calls
        ]
    assert (the_run().model_calls, the_run().tool_calls, failures()) == (2, 2, set())
    assert verdicts()["tools/result-faithful"] == "pass"


def test_ollama_generate(model):
    import ollama

    model.play([say("The number is fort").cut_off()])
    assert ollama.Client(model.url).generate("qwen3", "Count.").response == "The number is fort"
    assert spans("model")[0].attributes[semconv.FINISH_REASONS] == ["length"]


@pytest.mark.parametrize(
    "read", [lambda reply: reply.read(), lambda reply: b"".join(reply), json.load], ids=["read", "lines", "json"]
)
def test_the_standard_library_alone(read, model):
    model.play([error(429), "Hello."])
    request = urllib.request.Request(f"{model.openai_url}/chat/completions", json.dumps({"messages": HI}).encode())
    with pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.urlopen(request)
    assert b"rate_limit" in raised.value.read()
    with urllib.request.urlopen(request) as reply:
        assert "Hello." in str(read(reply))
    assert [(s.attributes[semconv.ATTEMPT], s.attributes[semconv.ENDING]) for s in spans("model")] == [
        (1, "complete"),
        (2, "complete"),
    ]


def test_urllib3_alone(model):
    model.play(["Hello."])
    urllib3.request("POST", f"{model.openai_url}/chat/completions", json={"model": "m", "messages": HI})
    assert "Hello." in spans("model")[0].attributes[semconv.OUTPUT_MESSAGES]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/chat", {"messages": HI}),
        ("/agent/invoke", {"messages": HI}),
        ("/model/titan/invoke", {"inputText": "x"}),
        ("/interactions", {"input": "click"}),
    ],
)
def test_other_services_are_left_alone(path, body):
    with serving({}) as url, harnesstrace.run("r"):
        urllib3.request("POST", url + path, json=body)
    assert not spans("model")


def test_any_program_is_recorded_through_a_proxy_with_no_preset(model):
    model.play(["Hello."])
    source = (
        "import os, openai; openai.OpenAI(base_url=os.environ['LLM']).chat.completions.create(model='m', messages=[])"
    )
    done = cli(
        "run", "--upstream", model.openai_url, "--variable", "LLM", "--", sys.executable, "-c", source, env=os.environ
    )
    assert (done.returncode, done.stderr, the_run().model_calls) == (0, "", 1)


@contextlib.contextmanager
def serving(*replies):
    """A reply is a body, or a list of events."""
    waiting = list(replies)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            reply = waiting.pop(0)
            is_stream = isinstance(reply, list)
            self.send_response_only(200)
            self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
            self.end_headers()
            self.wfile.write(
                ("".join(f"data: {json.dumps(e)}\n\n" for e in reply) if is_stream else json.dumps(reply)).encode()
            )

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_cohere():
    import cohere

    def event(kind, **message):
        return {"type": kind, "index": 0, "delta": {"message": message}}

    asked = {"id": "w1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    stream = [
        event("tool-plan-delta", tool_plan="I will look."),
        event("tool-call-start", tool_calls={**asked, "function": {"name": "weather", "arguments": ""}}),
        *(
            event("tool-call-delta", tool_calls={"function": {"arguments": piece}})
            for piece in ('{"city": ', '"Oslo"}')
        ),
        {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL"}},
    ]
    answer = {
        "id": "2",
        "finish_reason": "MAX_TOKENS",
        "message": {"role": "assistant", "content": [{"type": "text", "text": "It is sun"}]},
    }
    with (
        serving(stream, {**answer, "usage": {"tokens": {"input_tokens": 12.0, "output_tokens": 3.0}}}) as url,
        harnesstrace.run("r") as run,
    ):
        client = cohere.ClientV2("dummy", base_url=url)
        list(client.chat_stream(model="command-a", messages=HI, tools=[TOOL]))
        result = {
            "role": "tool",
            "tool_call_id": "w1",
            "content": [{"type": "document", "document": {"data": weather("Oslo")}}],
        }
        reply = client.chat(
            model="command-a", messages=[*HI, {"role": "assistant", "tool_calls": [asked]}, result], tools=[TOOL]
        )
        run.returned(reply.message.content[0].text)
    assert (failures(), verdicts()["tools/result-faithful"], the_run().tokens) == (
        {"lifecycle/stop-reason-surfaced"},
        "pass",
        15,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("again", "found"), [("Be brief.", set()), (None, {"context/instructions-retained"})])
def test_gemini_interactions_do_not_carry_the_prompt_over(again, found):
    from google import genai

    stream = [
        {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}},
        {
            "event_type": "step.start",
            "index": 0,
            "step": {"type": "function_call", "id": "w1", "name": "weather", "arguments": {}},
        },
        {"event_type": "step.delta", "index": 0, "delta": {"type": "arguments_delta", "arguments": '{"city": "Oslo"}'}},
        {"event_type": "interaction.completed", "interaction": {"id": "i1", "status": "requires_action"}},
    ]
    answer = {
        "id": "i2",
        "status": "completed",
        "steps": [{"type": "model_output", "content": [{"type": "text", "text": "Sunny."}]}],
    }
    given = {"model": "gemini-3-flash", "tools": [{"type": "function", **TOOL["function"]}]}
    with serving(stream, answer) as url:
        client = genai.Client(api_key="dummy", http_options={"base_url": url})
        list(client.interactions.create(**given, input="Hi", system_instruction="Be brief.", stream=True))
        result = {"type": "function_result", "call_id": "w1", "result": weather("Oslo")}
        client.interactions.create(
            **given, input=[result], previous_interaction_id="i1", **{"system_instruction": again} if again else {}
        )
    assert (failures(), verdicts()["tools/result-faithful"], the_run().model_calls) == (found, "pass", 2)
