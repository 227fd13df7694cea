"""One tracer's cost, in its own environment: python -m benchmarks.recording TRACER LOAD TURNS [OTLP_URL [SOURCE]].

The process forks into a plain agent and a traced one, which hold a conversation each in turn, on one core. All of a
process's CPU counts, and so does background export. With SOURCE, the folder of another harnesstrace, that one records
the first agent. The result is printed as JSON.
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks import loads
from benchmarks.replies import TEXT, CannedModel

SECONDS = 3
_CALLS_IN_A_ROUND = 60
_FEWEST_ROUNDS = 7
"""Our cost on a long run is smaller than the noise of one round. The peers' is not."""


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
    if tracer == "none":
        return bool
    if tracer == "harnesstrace":
        os.environ.update({"OTEL_EXPORTER_OTLP_ENDPOINT": url} if url else {})
        import harnesstrace

        harnesstrace.instrument(content=bool(url) or None)
        return harnesstrace.flush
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


def serve(pipe, tracer, load, turns, url, source):
    """Answers each number of conversations with their CPU, and None with the bytes written."""
    sys.path[:0] = [f"{source}/src", f"{source}/instrumentations"] if source else []
    client, converse = getattr(loads, load)(CannedModel(turns or 1).transport)
    written, start = [], time.process_time()
    flush = set_up(tracer, client, url, written)
    while True:
        start, spent = time.process_time(), time.process_time() - start
        pipe.send(spent)
        if (count := pipe.recv()) is None:
            break
        for _ in range(count):
            converse()
        flush()
    pipe.send(sum(written) or sum(file.stat().st_size for file in Path.home().rglob("*.jsonl")))


def main(tracer, load, turns, url="", source=""):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    turns = int(turns)
    sides = []
    for name, folder in ((tracer if source else "none", source), (tracer, "")):
        ours, theirs = multiprocessing.Pipe()
        arguments = (theirs, name, load, turns, url, folder)
        multiprocessing.get_context("fork").Process(target=serve, args=arguments, daemon=True).start()
        theirs.close()
        sides.append(ours)
    _, startup = (side.recv() for side in sides)
    if not turns:
        return {"startup_ms": 1000 * startup}

    def spent(side, count):
        side.send(count)
        return side.recv()

    count, rounds = max(1, _CALLS_IN_A_ROUND // turns), []
    first = [spent(side, 1) for side in sides]
    end = time.monotonic() + SECONDS
    while len(rounds) < (_FEWEST_ROUNDS if tracer == "harnesstrace" else 1) or time.monotonic() < end:
        rounds.append([spent(side, count) for side in sides])
    unique = (len(rounds) * count + 1) * (turns - 1) * (loads.RESULT_BYTES + len(TEXT))
    return {
        "ratio": median(traced / plain for plain, traced in rounds),
        "added_ms": 1000 * median(traced - plain for plain, traced in rounds) / count / turns,
        "first_ms": 1000 * (first[1] - first[0]),
        "bytes": spent(sides[1], None) / unique,
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
