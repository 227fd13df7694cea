"""Makes large dumps of small spans, from runs that the real recorder recorded."""

import json
import random
import re
import tempfile
from pathlib import Path

import harnesstrace
from harnesstrace.testing import Chat, offer, run_tool

_ID = re.compile(r'"(?:[0-9a-f]{32}|[0-9a-f]{16})"')


def recorded(tell):
    """The finished spans of one run, as OTLP/JSON."""
    with tempfile.TemporaryDirectory() as folder:
        harnesstrace.instrument(dir=folder)
        with harnesstrace.run("reader") as run:
            run.returned(tell())
        harnesstrace.uninstrument()
        lines = [line for file in sorted(Path(folder).glob("*.jsonl")) for line in file.read_text().splitlines()]
    return [
        json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        for line in lines
        if "harness.unfinished" not in line
    ]


def turns(count, window=None):
    chat, words = Chat(tools=[offer("read", page="integer")]), random.Random(count)
    for page in range(count):
        chat.call(" ".join(f"w{words.randrange(10**5)}" for _ in range(40))[:200], page=page)
        if window and len(chat.messages) > window:
            chat.messages[2 : 5 if page > window // 2 else 4] = [
                {"role": "user", "content": "[earlier messages were removed]"}
            ]
    return chat.say()


def children(count):
    chat = Chat()
    for number in range(count):

        def work(number=number):
            with harnesstrace.subagent("helper", f"Count pond {number}.") as child:
                own = Chat(f"Count pond {number}.")
                own.call(f"pond {number} has {number * 7} herons")
                child.returned(answer := own.say(f"There are {number * 7} herons at pond {number}."))
            return answer

        chat.ask("delegate", {"task": f"Count pond {number}."})
        chat.show(run_tool("delegate", work, task=f"Count pond {number}."))
    return chat.say()


def line_of(spans):
    return (
        json.dumps(
            {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "harnesstrace"}, "spans": spans}]}]},
            separators=(",", ":"),
        )
        + "\n"
    )


def write_runs(folder, megabytes, files=1):
    """Runs of 30 turns. With several files, each run is spread over all of them. Gives the number of spans."""
    spans = recorded(lambda: turns(30))
    lines = [line_of(spans[part::files]) for part in range(files)]
    runs = int(megabytes * 1e6 / sum(map(len, lines)))
    folder.mkdir()
    for part, line in enumerate(lines):
        pieces, ids = _ID.split(line), _ID.findall(line)
        with (folder / f"{part}.jsonl").open("w") as file:
            for run in range(runs):
                fresh = [f'"{run + 1:08x}{each[9:]}' for each in ids]
                file.write("".join(piece + each for piece, each in zip(pieces, [*fresh, ""], strict=True)))
    return runs * len(spans)


def write_chats(folder, conversations, turns):
    """A journal of a service: a run for each turn, with a call in it, and a window of five turns."""
    harnesstrace.instrument(dir=folder)
    chats = [Chat(f"Where is parcel {number}?") for number in range(conversations)]
    for turn in range(turns):
        for number, chat in enumerate(chats):
            with harnesstrace.run("turn", session=f"s{number}", user=f"u{number}") as run:
                chat.call(f"parcel {number}-{turn} lies in the depot", parcel=turn)
                run.returned(chat.say(f"Parcel {number}-{turn} is on its way."))
            chat.messages[1:] = chat.messages[1:][-20:]
            chat.tell(f"And parcel {number}-{turn + 1}?")
    harnesstrace.uninstrument()
