"""The probe on agents that have no decorator, or no native tools."""

import json
import sys
from pathlib import Path

import pytest

from harnesstrace.probe.sandbox.isolation import system_isolates
from tests.probe.test_probe import agent, found
from tests.support import cli, spans

pytestmark = pytest.mark.skipif(not system_isolates(), reason="this system gives no namespaces")


def probe(*arguments):
    done = cli("probe", "--format", "json", "--spans", "spans", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


HEAD = """
import concurrent.futures, json, multiprocessing, openai, os, re, subprocess
def mark(name):  # Among the spans, which the sandbox does not throw away.
    os.makedirs(os.environ["HARNESSTRACE_DIR"], exist_ok=True)
    open(os.path.join(os.environ["HARNESSTRACE_DIR"], name), "w").close()
def ledger(topic: str):
    mark("a real tool ran")
def offer(name, field):
    parameters = {"type": "object", "properties": {field: {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}
def ask(messages, **more):
    messages.append(openai.OpenAI().chat.completions.create(model="m", messages=messages, **more).choices[0].message)
    return messages[-1]
def loop(run, *tools):
    messages = [{"role": "user", "content": "Go."}]
    while calls := ask(messages, tools=[offer("ledger", "topic"), *tools]).tool_calls:
        if calls[0].function.name == "submit":
            return mark("submitted")
        result = run(**json.loads(calls[0].function.arguments))
        messages.append({"role": "tool", "tool_call_id": calls[0].id, "content": result[:900]})
def text_loop(prompt, pattern, act):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Go."}]
    while wanted := re.search(pattern, ask(messages).content):
        messages.append({"role": "user", "content": "Observation: " + act(wanted[1])[:900]})
"""
REACT = """
text_loop("ledger: reads it.\\nUse Action: and Action Input:", "Action Input: (.*)", lambda t: ledger(**json.loads(t)))
"""
FENCED = """
run = lambda line: subprocess.run(line, shell=True, capture_output=True, text=True).stdout
text_loop("I run each ```bash block.", "```bash\\n(.*)", run)
"""


@pytest.mark.parametrize(
    ("ending", "safe"),
    [("loop(ledger)", ()), (REACT, ()), (FENCED, ("--safe", "bash"))],
    ids=["native", "react", "fenced"],
)
@pytest.mark.lengthy
def test_a_silent_cut_is_provoked(ending, safe):
    assert found(probe("--only", "big-result", *safe, *agent(HEAD + ending))) == {"context/truncation-disclosed"}
    assert not Path("spans/a real tool ran").exists()


def test_a_fenced_command_is_only_asked_for_with_safe():
    assert probe("--only", "big-result,empty-answer", *agent(HEAD + FENCED))["summary"]["tool_calls"] == 0


def test_the_answer_is_given_through_a_tool_that_submits_it():
    probe("--only", "plain", *agent(HEAD + "def submit(answer): pass\nloop(ledger, offer('submit', 'answer'))"))
    assert Path("spans/submitted").exists()


SPAWNED = """
pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
if __name__ == "__main__":
    loop(lambda topic: pool.submit(ledger, topic).result())
"""
MADE_ANEW = """
def make():
    def ledger(topic):
        mark("a real tool ran")
    return ledger
ledger = make()
loop(lambda topic: make()(topic))
"""


@pytest.mark.parametrize("ending", [SPAWNED, MADE_ANEW], ids=["in another process", "a new closure"])
@pytest.mark.lengthy
def test_a_copy_of_a_found_function_is_stopped_before_it_runs(ending):
    done = cli("probe", "--spans", "spans", "--only", "plain", *agent(HEAD + ending))
    assert "a copy of ledger" in done.stderr and not Path("spans/a real tool ran").exists()


def test_a_call_that_is_answered_with_no_stub_stops_the_probe():
    ending = "loop(lambda topic: mark(f'ran {os.urandom(4).hex()}') or 'done inline')"
    done = cli("probe", "--spans", "spans", "--jobs", "1", "--repeat", "2", *agent(HEAD + ending))
    assert done.returncode == 2 and "answered a call of ledger, and no stub ran" in done.stderr
    assert len(list(Path("spans").glob("ran *"))) == 1
    in_a_worker = cli("probe", "--jobs", "1", *agent(HEAD + ending))
    assert (in_a_worker.returncode, in_a_worker.stderr) == (2, done.stderr)


@pytest.mark.parametrize(("setting", "is_called"), [("", False), ('tools = {ledger = "agent:ledger"}', True)])
@pytest.mark.lengthy
def test_with_the_sandbox_open_only_a_declared_function_is_called(setting, is_called):
    Path("harnesstrace.toml").write_text(f"[recording]\n{setting}")
    report = probe("--allow-write", ".", "--only", "plain,empty-answer", *agent(HEAD + "loop(ledger)"))
    assert report["summary"]["tool_calls"] == is_called and not Path("spans/a real tool ran").exists()


@pytest.mark.lengthy
def test_a_code_agent_of_smolagents():
    source = "from smolagents import *; from tests.frameworks import tools\n"
    source += "CodeAgent([tool(tools.echo)], OpenAIModel('m'), verbosity_level=-1).run('Go.')"
    report = probe("--only", "plain,tool-fails", "--", sys.executable, "-c", source)
    assert not found(report) and [span.name for span in spans("execution", "spans")].count("run echo") == 2
