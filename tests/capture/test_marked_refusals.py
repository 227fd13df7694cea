"""A reply that the API marks as a refusal is not held to the output schema, in whatever language it is."""

import json

import httpx2
import openai
import pytest

import harnesstrace

pytestmark = pytest.mark.usefixtures("recording")
SAID = "Dabei kann ich leider nicht helfen."
FORMAT = {"name": "day", "schema": {"type": "object", "required": ["sky"]}}
QUESTION = [{"role": "user", "content": "Wie wird das Wetter?"}]


def client_that_gets(body, stream):
    def answer(request):
        if stream:
            return httpx2.Response(
                200, text=f"data: {json.dumps(body)}\n\n", headers={"content-type": "text/event-stream"}
            )
        return httpx2.Response(200, json=body)

    transport = httpx2.Client(transport=httpx2.MockTransport(answer))
    return openai.OpenAI(api_key="dummy", base_url="http://127.0.0.1:9/v1", http_client=transport)


def chat(is_refusal, stream):
    message = {"role": "assistant", "refusal" if is_refusal else "content": SAID}
    body = {"choices": [{"index": 0, "delta" if stream else "message": message, "finish_reason": "stop"}]}
    wanted = {"type": "json_schema", "json_schema": FORMAT}
    create = client_that_gets(body, stream).chat.completions.create
    return create(model="m", messages=QUESTION, response_format=wanted, stream=stream)


def responses(is_refusal, stream):
    block = {"type": "refusal", "refusal": SAID} if is_refusal else {"type": "output_text", "text": SAID}
    body = {"status": "completed", "output": [{"type": "message", "role": "assistant", "content": [block]}]}
    client = client_that_gets({"type": "response.completed", "response": body} if stream else body, stream)
    return client.responses.create(
        model="m", input=QUESTION, text={"format": {"type": "json_schema", **FORMAT}}, stream=stream
    )


@pytest.mark.parametrize("is_refusal", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [chat, responses])
def test_only_an_unmarked_reply_breaks_the_schema(ask, stream, is_refusal):
    with harnesstrace.run("forecast") as run:
        list(ask(is_refusal, stream))
        run.returned(SAID)
    found = {finding.criterion for finding in harnesstrace.analyze().findings}
    assert found == (set() if is_refusal else {"agent/format-kept", "verification/output-contract"})
