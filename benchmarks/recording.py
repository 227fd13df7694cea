"""One tracer's cost, in its own environment: recording.py TRACER TURNS [OTLP_URL]. Prints JSON.

An agent loop runs on the real openai client over an in-process transport. Each turn goes through a plain client
and an instrumented one, in alternating order. The plain side is its thread's CPU; the instrumented side is all the
rest of the process's, so background export counts. With a URL, replies are streamed and spans are sent there.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

import httpx2
import openai
from openai.resources.chat.completions import Completions

RESULT_BYTES = 4096
TOOLS = [
    {
        "type": "function",
        "function": {"name": "read", "parameters": {"type": "object", "properties": {"page": {"type": "integer"}}}},
    }
]
WORDS = (  # noqa: SIM905
    "def return self value: error import class the a of log line_count = 12 (x) test passed file.py config key "
    "/src/app if for"
).split()


class PlainHttp(httpx2.Client):
    send = httpx2.Client.send


class PlainClient(openai.OpenAI):
    request = openai.OpenAI.request


class PlainCompletions(Completions):
    create = Completions.create


def respond(request):
    turn = int(request.headers["turn"])
    call = {
        "index": 0,
        "id": f"call_{request.headers['run']}_{turn}",
        "type": "function",
        "function": {"name": "read", "arguments": f'{{"page": {turn}}}'},
    }
    head = {
        "id": f"r{turn}",
        "model": "m",
        "created": 1,
        "usage": {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18},
    }
    if request.headers["streamed"] == "no":
        choice = {
            "index": 0,
            "finish_reason": "tool_calls",
            "message": {"role": "assistant", "content": "I read on. " * 4, "tool_calls": [call]},
        }
        return httpx2.Response(200, json={**head, "object": "chat.completion", "choices": [choice]})
    deltas = [
        {"role": "assistant"},
        *[{"content": word} for word in ("I ", "read ", "on. ") * 4],
        {"tool_calls": [call]},
        {},
    ]
    events = [
        {
            **head,
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "tool_calls"}],
        }
        for delta in deltas
    ]
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return httpx2.Response(
        200, content=iter([*chunks, b"data: [DONE]\n\n"]), headers={"content-type": "text/event-stream"}
    )


def processor(url, written):
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Encoding(SpanExporter):
        def export(self, spans):
            from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

            written.append(len(encode_spans(spans).SerializeToString()))
            return SpanExportResult.SUCCESS

    if not url:
        return BatchSpanProcessor(Encoding())
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces"))


def set_up(tracer, client, url, written):
    """Gives the function that flushes."""
    if tracer == "harnesstrace":
        os.environ.update({"OTEL_EXPORTER_OTLP_ENDPOINT": url} if url else {})
        import harnesstrace

        harnesstrace.instrument(content=bool(url) or None)
        return harnesstrace.uninstrument
    if tracer == "logfire":
        import logfire

        logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[processor(url, written)])
        logfire.instrument_openai(client)
        return logfire.force_flush
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    provider.add_span_processor(processor(url, written))
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    module = {
        "otel-genai": "opentelemetry.instrumentation.genai.openai",
        "openllmetry": "opentelemetry.instrumentation.openai",
        "openinference": "openinference.instrumentation.openai",
    }.get(tracer)
    if module:
        __import__(module, fromlist=["*"]).OpenAIInstrumentor().instrument(tracer_provider=provider)
    return provider.force_flush


def loop(clients, number, turns, streamed):
    """Gives the plain side's CPU with the loop's own, the plain side's alone, and the size of the unique text."""
    words = random.Random(number)
    messages = [{"role": "system", "content": "Read every page."}, {"role": "user", "content": f"Read book {number}."}]
    began, spent = time.thread_time(), [0.0, 0.0]
    for turn in range(turns):
        headers = {"turn": str(turn), "run": str(number), "streamed": "yes" if streamed else "no"}
        for side in (0, 1) if turn % 2 else (1, 0):
            start = time.thread_time()
            reply = clients[side].create(
                model="m", messages=messages, tools=TOOLS, stream=streamed, extra_headers=headers
            )
            list(reply if streamed else ())
            spent[side] += time.thread_time() - start
        call = {
            "id": f"call_{number}_{turn}",
            "type": "function",
            "function": {"name": "read", "arguments": f'{{"page": {turn}}}'},
        }
        result = "\n".join(" ".join(words.choices(WORDS, k=12)) for _ in range(100))[:RESULT_BYTES]
        messages += [
            {"role": "assistant", "content": "I read on. " * 4, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
    return time.thread_time() - began - spent[1], spent[0], sum(len(message["content"]) for message in messages[:-2])


def main(tracer, turns, url=""):
    transport, written, turns = httpx2.MockTransport(respond), [], int(turns)
    plain = PlainCompletions(PlainClient(api_key="none", http_client=PlainHttp(transport=transport)))
    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))
    start = time.process_time()
    flush = set_up(tracer, client, url, written)
    result = {"startup_ms": 1000 * (time.process_time() - start)}
    if turns:
        clients = (plain, client.chat.completions)
        unique = loop(clients, 0, 5, bool(url))[2]
        start = time.process_time()
        loops = [loop(clients, number + 1, turns, bool(url)) for number in range(max(1, 300 // turns))]
        flush()
        outside, alone, text = map(sum, zip(*loops, strict=True))
        size = sum(written) or sum(file.stat().st_size for file in Path.home().rglob("*.jsonl"))
        result |= {"ratio": (time.process_time() - start - outside) / alone, "bytes": size / (unique + text)}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
