"""What recording costs, beside the other tracers."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import printed, release_in, row, table
from benchmarks.peers import TRACERS, python_of
from tests.receiver import receiving

US = "harnesstrace"
_SHORT = 10
_ON_OPENAI = {"chat": "Chat Completions", "responses": "Responses", "streams": "streamed"}
_ON_OPENAI |= {"images": "a 100 KB image in each turn", "hundred_tools": "100 tools"}
_OURS_ALONE = {"anthropic_messages": "Anthropic", "found_tools": "a tool's function found and recorded"}
_OURS_ALONE |= {"agents_sdk": "Agents SDK", "langgraph": "LangGraph", "pydantic_ai": "Pydantic AI"}


def _measure(*arguments, peers=TRACERS):
    return {name: printed(python_of(name), "recording", name, *arguments) for name in (US, *peers)}


def _row(title, results, key="ratio", form=".2f"):
    theirs = [each[key] for name, each in results.items() if name != US]
    ours = f"{results[US][key]:{form}}" + (f" (+{results[US]['added_ms']:.1f} ms)" if key == "ratio" else "")
    row(title, ours, f"{min(theirs):{form}} to {max(theirs):{form}}" if theirs else "")


def against_the_release():
    table("CPU of a recorded call over one that 0.2.0 records", US)
    loads = [(load, _SHORT, title) for load, title in (_ON_OPENAI | _OURS_ALONE).items()]
    loads += [("chat", 300, "300 turns"), ("chat_service", 2, "chats of 20 turns, a run for each")]
    with tempfile.TemporaryDirectory() as folder:
        release = release_in(Path(folder, "release"))
        for load, turns, title in loads:
            row(title, f"{printed(sys.executable, 'recording', US, load, turns, '', release)['ratio']:.2f}")


def main():
    table("Recording", US, "Peers")
    for turns in (30, 300):
        _row(f"CPU of a recorded call over a plain one, {turns} turns", results := _measure("chat", turns))
    _row("Bytes written over unique text, 300 turns", results, "bytes", ".1f")
    for load, title in (_ON_OPENAI | _OURS_ALONE).items():
        _row(f"CPU at {_SHORT} turns: {title}", _measure(load, _SHORT, peers=TRACERS if load in _ON_OPENAI else ()))
    with receiving() as (receiver, variables):
        results = {}
        for name in (US, *TRACERS):
            url = variables["OTEL_EXPORTER_OTLP_ENDPOINT"]
            results[name] = printed(python_of(name), "recording", name, "streams", 30, url)
            assert sum(map(len, receiver.bodies)) > 5e5, f"{name} exported no content"
            receiver.bodies.clear()
    _row("CPU with OTLP export of content, streamed, 30 turns", results)
    ours, *theirs = (each["ratio"] - 1 for each in results.values())
    row("What that adds, over what the best peer adds", f"{ours / min(theirs):.2f}", "")
    _row("Import and set-up, ms", _measure("chat", 0), "startup_ms", ".0f")
    first = _measure("found_tools", 2, peers=())[US]["first_ms"]
    row("The first conversation, with the search for its tool, added ms", f"{first:.0f}", "")
    for name, ratio in printed(sys.executable, "other_work").items():
        row(f"CPU of other work while a known tool's call is open: {name.replace('_', ' ')}", f"{ratio:.2f}", "")
    for load, title in (("text", "10 MB of text"), ("rows", "10 MB of rows"), ("workspace", "15,000 files")):
        row(f"The event loop's longest block, ms: {title}", f"{printed(sys.executable, 'blocking', load):.0f}", "")
    against_the_release()
