"""From a finding to its line, in each format."""

import asyncio
import json
from importlib.metadata import version
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.probe import call, say
from tests.support import cli, python

LOOP = """
import json, subprocess
import harnesstrace, openai
harnesstrace.instrument()
client = openai.OpenAI()

def read_log(name):
    return "".join(f"line {{n}} of {{name}} holds entry {{n * 7}}\\n" for n in range(400))

def build(name):  # <build>
    return subprocess.run("echo compiled; exit 3", shell=True, capture_output=True, text=True).stdout

TOOLS = {{"read_log": read_log, "build": build}}
SCHEMA = {{"type": "object", "properties": {{"name": {{"type": "string"}}}}, "required": ["name"]}}

@harnesstrace.context  # <window>
def window(messages):
    return {window}

@harnesstrace.run
def agent(task):
    messages = [{{"role": "system", "content": "You look after the builds."}}, {{"role": "user", "content": task}}]
    while True:
        tools = [{{"type": "function", "function": {{"name": name, "parameters": SCHEMA}}}} for name in TOOLS]
        reply = client.chat.completions.create(model="m", messages=window(messages), tools=tools).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return reply.content
        for each in reply.tool_calls:
            result = TOOLS[each.function.name](**json.loads(each.function.arguments)){cut}  # <dispatch>
            messages.append({{"role": "tool", "tool_call_id": each.id, "content": result}})

agent("Why is the build red?")
"""


def record(model, *calls, cut="", window="messages"):
    model.play([*(call(name, {"name": f"job {at}"}) for at, name in enumerate(calls)), say("I looked.")])
    done = python(LOOP.format(cut=cut, window=window))
    assert done.returncode == 0, done.stderr


def line_of(mark):
    return next(at for at, line in enumerate(Path("program.py").read_text().splitlines(), 1) if f"<{mark}>" in line)


@pytest.mark.parametrize(
    ("calls", "bug", "criterion", "mark"),
    [
        (["read_log"], {"cut": "[:300]"}, "context/truncation-disclosed", "dispatch"),
        (["build"], {}, "execution/exit-status-shown", "build"),
        (["read_log"] * 3, {"window": "messages[-4:]"}, "context/instructions-retained", "window"),
    ],
)
def test_a_finding_names_the_line_where_the_views_part(model, calls, bug, criterion, mark):
    record(model, *calls, **bug)
    finding = next(each for each in harnesstrace.analyze().findings if each.criterion == criterion)
    location = finding.examples[0].location
    assert (location.file, location.line) == ("program.py", line_of(mark))


def test_an_installed_application_is_the_program_and_its_console_script_is_not(model):
    packages = Path("env/site-packages")
    for folder in ("builder", "builder_cli-2.1.dist-info"):
        (packages / folder).mkdir(parents=True)
    source = LOOP.format(cut="[:300]", window="messages").rpartition("agent(")[0]
    (packages / "builder/loop.py").write_text(source)
    (packages / "builder_cli-2.1.dist-info/RECORD").write_text("builder/loop.py,,\n")
    model.play([call("read_log", {"name": "job"}), say("I looked.")])
    python(f"import sys; sys.path.append('{packages.resolve()}'); from builder.loop import agent; agent('Why?')")
    location = harnesstrace.analyze().findings[0].examples[0].location
    assert (location.file, location.release) == ("site-packages/builder/loop.py", "builder-cli 2.1")
    assert "<dispatch>" in source.splitlines()[location.line - 1]


def test_where_a_framework_may_be_the_cause_its_file_and_version_are_named(model, recording):
    agents = pytest.importorskip("agents")

    def fail():
        raise KeyError("The ledger is not in the attic, nor in the cellar.")

    tool = agents.function_tool(fail, failure_error_function=None)
    model.play([call("fail", {})])
    with pytest.raises(agents.UserError):
        asyncio.run(agents.Runner.run(agents.Agent("clerk", model="m", tools=[tool]), "Find the ledger."))
    location = harnesstrace.analyze().findings[0].examples[0].location
    assert location.function.endswith("fail")
    assert location.second.file.startswith("site-packages/agents/")
    assert location.second.release == f"openai-agents {version('openai-agents')}"


def test_every_format_has_the_line(model):
    record(model, "read_log", cut="[:300]")
    line = line_of("dispatch")
    for name in ("text", "markdown", "junit", "html"):
        assert f"program.py:{line}" in cli("analyze", "--format", name).stdout.replace("\\", ""), name
    assert f"At: program.py:{line}" in cli("show", "last").stdout
    (result,) = json.loads(cli("analyze", "--format", "sarif").stdout)["runs"][0]["results"]
    physical = result["locations"][0]["physicalLocation"]
    assert (physical["artifactLocation"]["uri"], physical["region"]["startLine"]) == ("program.py", line)


def test_show_draws_the_cut_and_prints_the_dialogue(model):
    record(model, "read_log", cut="[:300]")
    text = cli("show", "last").stdout
    assert "Why is the build red?" in text and "I looked." in text
    assert "[-" in text and "entry 2793" in text and "[+" not in text
    assert "entry 1400" not in text and "entry 1400" in cli("show", "last", "--full").stdout
