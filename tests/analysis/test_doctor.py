"""`doctor` says what was seen, and each step that it gives closes its gap."""

import json
import os
import sys
import textwrap
import venv
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner

import harnesstrace
from harnesstrace.cli import main
from harnesstrace.probe import call, error
from harnesstrace.testing import Chat
from tests.support import KEY, cli

LOOP = """
import json, openai

def tides(port):
    return f"High water at {port} is at twenty past two."

def ask():
    tools = [{"type": "function", "function": {"name": name}} for name in ("tides", "weather")]
    history = [{"role": "user", "content": "When is high water?"}]
    while True:
        reply = openai.OpenAI().chat.completions.create(model="m", messages=history, tools=tools).choices[0].message
        history.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return reply.content
        for asked in reply.tool_calls:
            result = tides(**json.loads(asked.function.arguments))
            history.append({"role": "tool", "tool_call_id": asked.id, "content": result})

print(ask())
"""
FRAMEWORK = """
import agents, harnesstrace
agents.set_tracing_disabled(True)

@agents.function_tool
def tides(port: str):
    return f"High water at {port} is at twenty past two."

print(agents.Runner.run_sync(agents.Agent("pilot", model="m", tools=[tides]), "When is high water?").final_output)
"""
TASK = [call("tides", {"port": "Elm"}), "At twenty past two."]


def diagnose(source, *python):
    Path("agent.py").write_text(textwrap.dedent(source))
    done = cli("doctor", "--format", "json", "--", *(python or [sys.executable]), "agent.py")
    found = json.loads(done.stdout)
    assert done.returncode == bool(found["gaps"]), done.stderr
    return found


def of_the_journal(*options):
    return CliRunner().invoke(main, ["doctor", *options], catch_exceptions=False)


def tools_in(found):
    return {tool["name"]: (tool["calls"], tool["executions"], tool["found"], tool["place"]) for tool in found["tools"]}


def test_a_plain_loop_has_no_gap(model):
    model.play(TASK)
    found = diagnose(LOOP)
    assert tools_in(found) == {"tides": (1, 1, "discovered", "agent.py:4:tides"), "weather": (0, 0, "not called", None)}
    (client,) = found["clients"]
    assert client["name"].startswith("httpx") and (client["api"], client["replies"]) == ("chat", 2)
    assert (found["format"], found["runs"], found["gaps"]) == (1, 1, [])
    assert tools_in(json.loads(of_the_journal("--format", "json").output)) == tools_in(found)


@pytest.mark.lengthy
def test_a_framework_is_named_with_its_version_and_its_hooks(model):
    model.play(TASK)
    found = diagnose(FRAMEWORK)
    (library,) = [each for each in found["libraries"] if each["agents"]]
    assert (library["name"], library["version"]) == ("openai-agents", version("openai-agents"))
    assert "fired" in library["hooks"].values() and "missing" not in library["hooks"].values()
    assert (tools_in(found)["tides"][:3], found["gaps"]) == ((1, 1, "declared"), [])


@pytest.mark.lengthy
def test_a_missing_hook_point_costs_only_what_needs_it(model):
    model.play(TASK)
    older = "import agents, harnesstrace\nharnesstrace.uninstrument()\ndel agents.InputGuardrail.run\n"
    found = diagnose(f"{older}harnesstrace.instrument()\n{FRAMEWORK}")
    (library,) = [each for each in found["libraries"] if each["agents"]]
    (missing,) = [point for point, state in library["hooks"].items() if state == "missing"]
    assert missing.endswith("InputGuardrail.run") and tools_in(found)["tides"][:3] == (1, 1, "declared")
    (gap,) = found["gaps"]
    assert (gap["kind"], gap["step"]) == ("hooks", f"install openai-agents {library['tested_with']}")


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("source", "options", "kind", "words"),
    [
        ("print('Nothing to do.')", [], "model calls", "made no connection"),
        ("def start():\n    raise KeyError\nstart()", [], "crash", "KeyError at agent.py:2:start"),
        (LOOP, ["-I"], "not recorded", "started with -I"),
        ("import subprocess; subprocess.run(['true'])", [], "model calls", "started true"),
        (
            """
            import http.client, os, urllib.parse
            connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
            connection.request("POST", "/v1/chat/completions", '{"model": "m", "messages": []}')
            connection.getresponse()
            """,
            [],
            "model calls",
            "went through http.client",
        ),
    ],
    ids=["idle", "crash", "isolated", "child", "unread client"],
)
def test_an_empty_recording_is_explained(source, options, kind, words, model):
    model.play(TASK)
    (gap,) = diagnose(source, sys.executable, *options)["gaps"]
    assert gap["kind"] == kind and words in gap["what"]


@pytest.mark.lengthy
def test_a_python_without_harnesstrace_is_named():
    venv.create("bare", symlinks=True)
    python = os.path.abspath("bare/bin/python")
    (gap,) = diagnose("pass", python)["gaps"]
    assert gap["step"] == f"run `uv pip install --python {python} harnesstrace`"


@pytest.mark.lengthy
def test_a_program_that_is_not_python_is_sent_to_the_proxy():
    (gap,) = diagnose("true", "sh")["gaps"]
    assert "sh is not a Python program" in gap["what"] and "--upstream" in gap["step"]


@pytest.mark.lengthy
def test_requests_that_are_all_refused(model):
    model.play([error(401, "No such key.")])
    gaps = {gap["kind"]: gap["what"] for gap in diagnose(LOOP)["gaps"]}
    assert "HTTP 401" in gaps["model calls"] and "AuthenticationError at agent.py" in gaps["crash"]


@pytest.mark.lengthy
def test_the_step_for_a_tool_that_was_not_found_closes_the_gap(model):
    hidden = LOOP.replace("def tides(port):", "def lookup(asked):").replace("{port}", "Elm")
    hidden = hidden.replace("tides(**json.loads(asked.function.arguments))", "lookup(None)")
    model.play(TASK)
    found = diagnose(hidden)
    (gap,) = found["gaps"]
    assert tools_in(found)["tides"][:3] == (1, 0, "not found") and "@harnesstrace.tool" in gap["step"]
    setting = gap["step"].split("`")[-2].replace("package.module:function", "agent:lookup")
    Path("harnesstrace.toml").write_text(setting)
    model.play(TASK)
    assert tools_in(diagnose(hidden))["tides"][:3] == (1, 1, "declared")


def test_an_empty_journal_is_a_gap():
    done = of_the_journal()
    assert done.exit_code == 1 and "harnesstrace doctor -- CMD" in done.output


def test_only_the_latest_runs_are_examined(recording):
    for _ in range(3):
        with harnesstrace.run("r") as run:
            run.returned(Chat().say())
    assert "2, the latest of 3" in of_the_journal("--runs", "2").output


def test_recorded_text_stays_text_and_holds_no_secret(recording):
    name = f"[red]\x1b[2Jread {KEY}"
    with harnesstrace.run("r"):
        harnesstrace.tool(lambda: "page", name=name)()
    output = of_the_journal().output
    assert "[red]" in output and "\x1b[2J" not in output and KEY not in output


@pytest.mark.parametrize("arguments", [["--"], ["a.jsonl", "--", "true"]])
def test_it_takes_paths_or_a_command(arguments):
    done = of_the_journal(*arguments)
    assert done.exit_code == 2 and "either paths, or a command" in done.output
