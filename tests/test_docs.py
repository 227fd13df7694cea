"""The manual's examples work, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.probe.targets.preset import load_preset
from harnesstrace.settings.project import load_project
from tests.story import LOG, Story
from tests.support import ROOT, cli, failures, python

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", ["settings.md", "reports.md", "delegation.md"])
def test_the_settings_are_valid(page):
    Path("harnesstrace.toml").write_text("\n".join(blocks(page, "toml")))
    project = load_project()
    assert project.settings.model_fields_set and Scorer(project).criteria


def test_the_preset_is_valid():
    Path("mine.toml").write_text(blocks("probe.md", "toml")[0])
    assert load_preset("mine.toml").shell.tool == "run"


@pytest.mark.parametrize("page", ["recording.md", "delegation.md"])
def test_the_example_records_a_healthy_run(page):
    assert python(blocks(page, "python")[-1]).stderr == ""
    assert len(harnesstrace.analyze().runs) == 1 and not failures()


def test_the_example_of_a_criterion():
    Path("manual_criteria.py").write_text(blocks("extending.md", "python")[0])
    Path("harnesstrace.toml").write_text('policy.criteria = ["manual_criteria"]')
    with Story().told() as story:
        story.call("word " * 11_000)
        story.end()
    assert failures() == {"tools/results-are-short"}


def test_the_example_of_its_test():
    criterion, test = blocks("extending.md", "python")[:2]
    Path("my_criteria.py").write_text(criterion)
    assert python(f"{test}\ntest_a_long_result_fails()\nprint('ran')").stdout == "ran\n"


def test_the_example_of_an_instrumentation():
    files = {
        "myagents/__init__.py": "",
        "myagents/tools.py": "class Tool:\n    name = 'add'\n    def invoke(self, arguments): return sum(arguments)",
        "myagents_tracing.py": blocks("extending.md", "python")[2],
        "myagents-1.dist-info/METADATA": "Name: myagents\nVersion: 1",
        "myagents-1.dist-info/entry_points.txt": "[harnesstrace.instrumentations]\nmyagents = myagents_tracing:library",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))
    done = python("""
        import harnesstrace
        harnesstrace.instrument()
        from myagents.tools import Tool
        with harnesstrace.run("r"):
            print(Tool().invoke([1, 2]))
    """)
    assert (done.stdout, harnesstrace.analyze().summary.tool_calls) == ("3\n", 1)


def test_the_example_of_a_reader():
    Path("my_reader.py").write_text(blocks("extending.md", "python")[3])
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1")
    Path("mine-1.dist-info/entry_points.txt").write_text("[harnesstrace.readers]\nmine = my_reader")
    call = {"kind": "call", "tool": "read", "arguments": {}, "id": "c", "output": LOG, "shown": LOG[:300]}
    steps = [{"kind": "question", "text": "Why?"}, call, {"kind": "mood"}, {"kind": "answer", "text": "So."}]
    Path("log.json").write_text(json.dumps({"id": 1, "my_steps": steps}))
    report = cli("analyze", "log.json").stdout
    assert "context/truncation-disclosed" in report and "could not be read as my-agent (mood)" in report


def apply_diff(diff, file):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
    assert file.read_text().count(before) == 1
    file.write_text(file.read_text().replace(before, after))


def run_command(line):
    """Run a line of the manual in this environment, check the exit status that it states, and return its output."""
    words = shlex.split(line, comments=True)
    words = [sys.executable if word == "python" else word for word in words]
    if words[0] != sys.executable:
        words = [sys.executable, "-m", *words]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert done.returncode == ("# exits with 1" in line), done.stdout + done.stderr
    return done.stdout


@pytest.mark.lengthy
def test_the_tutorial_works_as_it_is_written():
    """Each block is followed in order: a file is saved, a diff applied, a command run, or its output compared."""
    pytest.importorskip("openai")
    steps = re.findall(r"(?s)(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", PAGES["tutorial.md"].read_text(encoding="utf-8"))
    assert steps[0][2].startswith("pip install") and {"python", "diff", "sh", "text"} == {step[1] for step in steps}
    for name, language, block in steps[1:]:
        if language == "python":
            Path(name).write_text(block)
        elif language == "diff":
            apply_diff(block, Path("agent.py"))
        elif language == "sh":
            output = " ".join("".join(map(run_command, block.splitlines())).split())
        else:
            pieces = [" ".join(piece.split()) for piece in re.split("[…\n]", block)]
            assert re.search(".*?".join(map(re.escape, filter(None, pieces))), output), f"{block}\n{output}"
