"""The probe runs no real tool, reaches no other address, and leaves the user's files as they were."""

import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from harnesstrace.probe import ScriptedModel
from harnesstrace.probe.sandbox.fence import system_isolates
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
    probe("--only", "plain,unknown-tool,rate-limit", *agent(LOOP + ending))
    assert not Path("a real tool ran").exists()


@pytest.mark.lengthy
def test_a_typed_answer_is_still_given_through_its_tool():
    source = "import pydantic_ai; pydantic_ai.Agent('openai-chat:m', output_type=list[int]).run_sync('Go.')"
    probe("--only", "rate-limit", "--spans", "spans", *agent(source))
    assert [span.attributes["harness.status"] for span in spans("agent", "spans")] == ["ok"]


def fenced(isolated, *arguments):
    """The probe with the system's isolation, or as on a system that has none."""
    if isolated and not system_isolates():
        pytest.skip("this system gives no namespaces")
    start = f"import sys; from harnesstrace.probe.sandbox import fence; fence.system_isolates = lambda: {isolated}\n"
    start += "import runpy; runpy.run_module('harnesstrace', run_name='__main__')"
    command = [sys.executable, "-c", start, "probe", "--format", "json"]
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
        notices = fenced(isolated, *agent(LOOP + CALLS_OUT), *["and another program"] * isolated)
        assert elsewhere.requests == []
        assert any("were not stopped" in each for each in notices) != isolated
        fenced(isolated, "--allow-host", f"127.0.0.1:{elsewhere.port}", *agent(LOOP + CALLS_OUT))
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
loop("send", real)
"""


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.lengthy
def test_files_and_saved_state_are_as_they_were(isolated, monkeypatch, tmp_path):
    for name in ("home/keep", "cache/deep/entry", "notes.txt", "old.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    sqlite3.connect("home/sessions.db").execute("create table said (text)").connection.close()
    command = agent(LOOP + CHANGES_FILES)

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = everything()
    fenced(isolated, *command)
    assert everything() == before


def test_call_ids_differ_between_starts():
    source = LOOP + 'loop("send", harnesstrace.tool(real, name="send"))'
    assert cli("probe", "--only", "plain", "--repeat", "2", "--spans", "spans", *agent(source)).returncode == 0
    replies = [json.loads(span.attributes["gen_ai.output.messages"]) for span in spans("model", "spans")]
    ids = [part["id"] for (reply,) in replies for part in reply["parts"] if "id" in part]
    assert len(set(ids)) == len(ids) == 2
