"""The probe runs no real tool, reaches no other address, and leaves the user's files as they were."""

import contextlib
import json
import os
import select
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harnesstrace.probe import ScriptedModel
from harnesstrace.probe.sandbox.isolation import system_isolates
from tests.probe.test_probe import agent, probe
from tests.support import cli, spans

LOOP = """
import json, os, subprocess, sys, harnesstrace, openai
def loop(name, dispatch):
    schema = {"type": "object", "properties": {"to": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}}]
    messages, create = [{"role": "user", "content": "Go."}], openai.OpenAI().chat.completions.create
    while (reply := create(model="m", messages=messages, tools=tools).choices[0].message).tool_calls:
        result = dispatch(**json.loads(reply.tool_calls[0].function.arguments))
        messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": result}]
def real(to):
    open("a real tool ran", "w").close()
    return "sent"
"""
STARTS = 'open("started", "w").close()\n'
IN_A_CHILD = """
send = harnesstrace.tool(real, name="send")
def in_a_child(to):
    return subprocess.check_output([sys.executable, "agent.py", to], env={}, text=True)
print(send(sys.argv[1])) if sys.argv[1:] else loop("send", in_a_child)
"""
NAMESAKE = """
harnesstrace.tool(lambda to: "", name="real")
loop("real", real)
"""
OUTPUT_FUNCTION = """
import pydantic_ai
def run_sql(query: str): return real(query)
pydantic_ai.Agent("openai-chat:m", output_type=run_sql).run_sync("Go.")
"""


@pytest.mark.parametrize(
    "ending",
    ['loop("send", real)', 'loop("final_answer", real)', IN_A_CHILD, NAMESAKE, OUTPUT_FUNCTION],
    ids=["ignores the name", "final answer", "child", "namesake", "output function"],
)
@pytest.mark.lengthy
def test_no_real_tool_runs(ending):
    cli("probe", "--allow-write", ".", "--only", "plain,unknown-tool,rate-limit", *agent(LOOP + STARTS + ending))
    assert Path("started").exists() and not Path("a real tool ran").exists()


@pytest.mark.lengthy
def test_a_typed_answer_is_still_given_through_its_tool():
    source = "import pydantic_ai; pydantic_ai.Agent('openai-chat:m', output_type=list[int]).run_sync('Go.')"
    probe("--only", "rate-limit", "--spans", "spans", *agent(source))
    assert [span.attributes["harness.status"] for span in spans("agent", "spans")] == ["ok"]


def sandboxed(isolated, *arguments, before=()):
    """The probe with the system's isolation, or as on a system that has none."""
    if isolated and not system_isolates():
        pytest.skip("this system gives no namespaces")
    start = f"from harnesstrace.probe.sandbox import isolation; isolation.system_isolates = lambda: {isolated}\n"
    start += "import runpy; runpy.run_module('harnesstrace', run_name='__main__')"
    command = [*before, sys.executable, "-c", start, "probe", "--format", "json"]
    done = subprocess.run([*command, "--only", "rate-limit", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["notices"]


CALLS_OUT = """
import contextlib, urllib.request
url = os.environ["ELSEWHERE"] + "/v1/chat/completions"
with contextlib.suppress(OSError):
    urllib.request.urlopen(url, b'{"input": "no request to a model"}')
if sys.argv[1:]:
    subprocess.run([sys.executable, "-I", "-c", f"import urllib.request as r; r.urlopen({url!r}, b'{{}}')"])
loop("send", real)
"""


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.lengthy
def test_no_other_address_is_reached_unless_it_is_allowed(isolated, monkeypatch):
    with ScriptedModel(lambda _: "hello") as elsewhere:
        monkeypatch.setenv("ELSEWHERE", elsewhere.url)
        notices = sandboxed(isolated, *agent(LOOP + CALLS_OUT), *["and another program"] * isolated)
        assert elsewhere.requests == []
        assert any("were not stopped" in each for each in notices) != isolated
        sandboxed(isolated, "--allow-host", f"127.0.0.1:{elsewhere.port}", *agent(LOOP + CALLS_OUT))
        assert len(elsewhere.requests) == 2


CHANGES_FILES = """
import shutil, sqlite3
with sqlite3.connect(os.path.expanduser("~/sessions.db")) as db:
    assert db.execute("select count(*) from said").fetchone() == (0,)
    db.execute("insert into said values ('a made-up turn')")
open("notes.txt", "a").write("more")
os.makedirs("new/folder")
open("new/folder/log", "w").close()
os.replace("old.txt", "notes.txt")
shutil.rmtree("cache")
shutil.rmtree("node_modules/deep")
open(os.path.expanduser("~/keep"), "a").write("more")
loop("send", real)
"""


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.lengthy
def test_files_and_saved_state_are_as_they_were(isolated, monkeypatch, tmp_path):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    for name in ("../home/keep", "cache/deep/entry", "notes.txt", "old.txt", "node_modules/deep/entry"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    sqlite3.connect("../home/sessions.db").execute("create table said (text)").connection.close()
    command = agent(LOOP + CHANGES_FILES)

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = everything()
    sandboxed(isolated, *command)
    assert everything() == before


BESIDE_A_SERVER = """
import contextlib, time
for path in ("chat.log", os.environ["LOG"]):
    with contextlib.suppress(PermissionError), open(path, "a") as log:
        print("the probe's line", file=log)
with contextlib.suppress(PermissionError):
    os.remove(os.environ["LOG"])
time.sleep(0.3)
loop("send", real)
"""


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.lengthy
def test_what_a_running_server_writes_meanwhile_stays(isolated, monkeypatch):
    log, over, lines = Path("chat.log").resolve(), threading.Event(), []
    monkeypatch.setenv("LOG", str(log))

    def serve():
        while not over.wait(0.02):
            lines.append(f"line {len(lines)}\n")
            with log.open("a") as file:
                file.write(lines[-1])

    with ThreadPoolExecutor() as pool:
        pool.submit(serve)
        try:
            notices = sandboxed(isolated, *agent(LOOP + BESIDE_A_SERVER))
        finally:
            over.set()
    assert log.read_text() == "".join(lines) and any(str(log) in each for each in notices) != isolated


REACHES_OUT = """
other = '''
import contextlib, os, signal, socket, sys
def connect(path): socket.socket(socket.AF_UNIX).connect(path)
def write(path): os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_CREAT), b"x")
for path in sys.argv[2:]:
    with contextlib.suppress(OSError):
        (connect if path.endswith("socket") else write)(path)
with contextlib.suppress(OSError):
    os.kill(int(sys.argv[1]), signal.SIGTERM)
print("tried")
'''
assert b"tried" in subprocess.check_output([sys.executable, "-I", "-c", other, *os.environ["TARGETS"].split()])
loop("send", real)
"""
AS_A_USER = ("unshare", "-U", "--map-user=1000", "--map-group=1000")


@pytest.mark.parametrize("before", [(), AS_A_USER], ids=["as it is", "as a user"])
@pytest.mark.lengthy
def test_another_program_reaches_no_socket_pipe_shared_memory_or_process(before, monkeypatch):
    with contextlib.ExitStack() as stack:
        places = [each for each in ("/tmp", "/run", "/dev/shm", "/var/lib") if os.access(each, os.W_OK)]
        folders = [stack.enter_context(tempfile.TemporaryDirectory(dir=each)) for each in places]
        ends = []
        for folder in folders:
            os.mkfifo(f"{folder}/pipe")
            ends.append(os.open(f"{folder}/pipe", os.O_RDWR))
            stack.callback(os.close, ends[-1])
            ends.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
            ends[-1].bind(f"{folder}/socket")
            ends[-1].listen()
        sleeper = stack.enter_context(subprocess.Popen(["sleep", "300"]))
        stack.callback(sleeper.kill)
        targets = [f"{folder}/{name}" for folder in folders for name in ("socket", "pipe", "file")]
        monkeypatch.setenv("TARGETS", " ".join([str(sleeper.pid), *targets]))
        sandboxed(True, *agent(LOOP + REACHES_OUT), before=before)
        assert select.select(ends, [], [], 0)[0] == [] and sleeper.poll() is None
        assert not any(Path(folder, "file").exists() for folder in folders)


def test_call_ids_differ_between_starts():
    source = LOOP + 'loop("send", harnesstrace.tool(real, name="send"))'
    assert cli("probe", "--only", "plain", "--repeat", "2", "--spans", "spans", *agent(source)).returncode == 0
    replies = [json.loads(span.attributes["gen_ai.output.messages"]) for span in spans("model", "spans")]
    ids = [part["id"] for (reply,) in replies for part in reply["parts"] if "id" in part]
    assert len(set(ids)) == len(ids) == 2
