"""Plays VCR cassettes through the recorder: `python -m benchmarks.cassettes FOLDER` counts what it makes of them."""

import collections
import gzip
import json
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import yaml

import harnesstrace
from harnesstrace import recording, semconv


def _bytes(side):
    if "parsed_body" in side:
        return json.dumps(side["parsed_body"]).encode()
    body = side.get("body", side.get("content"))
    if isinstance(body, dict):
        body = body["string"] if "string" in body else json.dumps(body)
    body = body.encode() if isinstance(body, str) else body or b""
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body


def play(cassette, counts):
    for each in yaml.load(cassette.read_text(), yaml.CSafeLoader)["interactions"]:
        request, response = each["request"], each["response"]
        url = urlsplit(request["uri"])
        if request["method"] != "POST":
            continue
        exchange = recording.model_exchange(url.path, _bytes(request), url.hostname)
        if exchange is None:
            counts[f"not a model call: {url.hostname} {url.path.rpartition('/')[2].rpartition(':')[2]}"] += 1
            continue
        exchange.finish(response.get("status_code") or response["status"]["code"], _bytes(response))
        said = exchange.span.attributes
        counts[f"read: {said[semconv.API]}"] += 1
        finish = said.get(semconv.FINISH_REASONS, ["no finish reason"])[0]
        if said[semconv.HTTP_STATUS] < 400 and finish not in set(semconv.Finish):
            counts[f"unclear: {finish} in {cassette.name}"] += 1


def main(folder):
    counts = collections.Counter()
    for cassette in sorted(Path(folder).rglob("*.yaml")):
        with tempfile.TemporaryDirectory() as journal:
            harnesstrace.instrument(dir=journal, find_tools=False)
            try:
                play(cassette, counts)
            except KeyError:
                counts["not of HTTP"] += 1
            harnesstrace.uninstrument()
            counts["cassettes"] += 1
            for run in harnesstrace.analyze(journal).runs if any(Path(journal).glob("*.jsonl")) else ():
                for each in run.verdicts:
                    if each.layer == "harness" and (each.verdict == "fail" or "crashed" in each.message):
                        print(cassette, each.criterion, each.message)
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")


if __name__ == "__main__":
    main(sys.argv[1])
