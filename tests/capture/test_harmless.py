"""A program does the same with the two lines as without them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.probe import call
from tests.receiver import receiving
from tests.support import cli, failures, python, spans

OPENING = """
import asyncio, contextlib, copy, gc, os, pickle, subprocess, sys, threading, types, weakref
tool, run = (lambda function: function), contextlib.nullcontext
if sys.argv[1:]:
    import harnesstrace
    harnesstrace.instrument()
    tool, run = harnesstrace.tool, harnesstrace.run
"""
PROGRAMS = {
    "patched methods are real ones": """
import httpx
class Client(httpx.Client):
    def __reduce__(self): return Client, ()
client = Client()
for method in (copy.deepcopy(client.send), pickle.loads(pickle.dumps(client.send)), weakref.WeakMethod(client.send)()):
    print(type(method), method.__name__, type(method.__self__))
print(pickle.loads(pickle.dumps(subprocess.Popen.wait)) is subprocess.Popen.wait, type(threading.Thread.start))
""",
    "a generator that others hold": """
rows = iter(row for row in range(5))
cursor = tool(lambda: rows)
with run("r"):
    print(cursor() is rows, next(cursor()), next(cursor()), list(rows))
""",
    "lazy values": """
import dataclasses
class Rows(list):
    def __iter__(self): print("read"); return iter(())
class Proxy:
    __class__ = property(lambda self: print("loaded") or Proxy)
class Column:
    def __get__(self, *_): print("queried")
    def __set__(self, *_): pass
@dataclasses.dataclass
class Row:
    owner: str
Row.owner = Column()
with run("r"):
    for value in (Rows(), Proxy(), Row("ann")):
        tool(lambda value: value)(value)
""",
    "awaitables": """
async def work(): return 7
@types.coroutine
def old_style():
    yield
    return 8
async def main():
    held = work()
    with run("r"):
        print(tool(lambda: held)() is held, await held, await tool(old_style)(), await tool(lambda: old_style())())
        unused = tool(lambda: work())()
        print(unused.__qualname__, unused.close())
asyncio.run(main())
""",
    "streams that are open when the loop ends": """
@tool
async def stream():
    try:
        yield 1
    finally:
        await asyncio.sleep(0.01)
        print("closed")
async def main(kept):
    with run("r"):
        for _ in range(5):
            kept.append(stream())
            await anext(kept[-1])
        await anext(stream())
        gc.collect()
asyncio.run(main(kept := []))
""",
    "a child's variables": """
os.environ["GONE"] = "1"
os.unsetenv("GONE")
os.putenv("SET_BELOW_PYTHON", "é")
with run("r"):
    subprocess.run([sys.executable, "-c", "import os; print(os.getenv('GONE'), os.getenv('SET_BELOW_PYTHON'))"])
""",
    "a chain of timers": """
class Mark: pass
ended, marks = threading.Event(), weakref.WeakSet()
def tick(left):
    with run("r") as block:
        if sys.argv[1:]:
            marks.add(mark := Mark())
            block._span.run.labels["mark"] = mark
    threading.Timer(0, tick, [left - 1]).start() if left else ended.set()
tick(100)
ended.wait()
gc.collect()
print(len(marks) < 10)
""",
    "pydantic ai warns of nothing": """
import warnings, pydantic_ai
warnings.simplefilter("error")
print(pydantic_ai.Agent("test").run_sync("hello").output)
""",
    "a search of the working folder": """
os.makedirs("project", exist_ok=True)
os.chdir("project")
with run("r"):
    print(tool(os.listdir)("."), tool(os.listdir)(".."))
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_same_with_and_without(name, monkeypatch, tmp_path_factory):
    monkeypatch.delenv("HARNESSTRACE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("XDG_STATE_HOME")
    without, recorded = (python(OPENING + PROGRAMS[name], *flag) for flag in ((), ("recorded",)))
    assert (without.returncode, recorded.stdout, recorded.stderr) == (0, without.stdout, without.stderr)


def test_commands_find_the_projects_journal_from_any_of_its_folders(monkeypatch):
    monkeypatch.delenv("HARNESSTRACE_DIR")
    for folder in ("one/.git", "one/deep", "other"):
        Path(folder).mkdir(parents=True)
    subprocess.run([sys.executable, "-c", OPENING + "with run('r'): pass", "recorded"], cwd="one/deep", check=True)
    (journal,) = Path(".state/harnesstrace").absolute().iterdir()
    assert f"read the journal in {journal}" in cli("analyze", cwd="one").stderr
    assert str(journal) in cli("compare", journal, cwd="one").stderr
    assert "no journal in" in cli("analyze", cwd="other").stderr


ASYNC_LOOPS = """
import json, anyio, harnesstrace, httpx, os
harnesstrace.instrument(workspace=".")
@harnesstrace.tool
async def read(page):
    await anyio.sleep(page % 3 / 500)
    return f"the text of page {page}"
async def loop(page):
    messages = [{"role": "user", "content": f"Read page {page}."}]
    while True:
        body = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": {"name": "read"}}]}
        reply = await client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        messages.append(message := reply.json()["choices"][0]["message"])
        if not message.get("tool_calls"):
            return
        (asked,) = message["tool_calls"]
        result = await read(**json.loads(asked["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": asked["id"], "content": result})
async def main():
    async with anyio.create_task_group() as group:
        for page in range(6):
            group.start_soon(loop, page)
client = httpx.AsyncClient()
"""


@pytest.mark.parametrize(
    "start",
    ["anyio.run(main, backend='trio')", "import blockbuster\nwith blockbuster.blockbuster_ctx(): anyio.run(main)"],
    ids=["trio", "a detector of blocking calls"],
)
def test_concurrent_loops_are_recorded_apart(model, start):
    model.play(
        lambda request: "Done." if request.results else call("read", {"page": int(request.texts("user")[0][-2])})
    )
    assert python(ASYNC_LOOPS + start).stderr == ""
    report = harnesstrace.analyze()
    assert (len(report.runs), failures(report)) == (6, set())
    assert report.summary.criteria["tools/result-faithful"].passed == 6


@pytest.mark.parametrize(
    "ending",
    [
        "signal.raise_signal(signal.SIGTERM)",
        "os.kill(os.getpid(), signal.SIGTERM)",
        "os._exit(-signal.SIGTERM % 256 if harnesstrace.flush() else 1)",
    ],
)
def test_the_queue_is_sent_before_an_end_that_skips_the_exit_handlers(ending):
    program = f"import signal\n{OPENING}\nwith run('r'): tool(len)('')\n{ending}"
    with receiving() as (receiver, variables):
        assert python(program, "recorded", env={**os.environ, **variables}).returncode in (-15, 241)
    assert len(spans(path=receiver.dump())) == 2


def test_flush_says_when_spans_were_not_delivered(monkeypatch):
    with receiving() as (receiver, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        receiver.status = 400
        harnesstrace.instrument()
        with harnesstrace.run("r"):
            pass
        assert harnesstrace.flush() is False


def test_a_disk_that_stays_full_counts_what_it_lost():
    python("""
        import harnesstrace, resource, signal, os
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        harnesstrace.instrument()
        with harnesstrace.run("kept"): pass
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        for _ in range(7):
            with harnesstrace.run("lost"): pass
        os._exit(0)
    """)
    (notice,) = [each for each in harnesstrace.analyze().notices if "could not write" in each]
    assert "7" in notice
