import subprocess
import sys
from pathlib import Path

import pytest

import harnesstrace

TESTS = """
import pytest, harnesstrace
from harnesstrace.testing import Chat
from tests.story import LOG

def agent(shown):
    with harnesstrace.run("agent") as run:
        chat = Chat()
        chat.call(LOG, shown)
        run.returned(chat.say())

def test_clean(): agent(LOG)
def test_hidden(): agent(LOG[:200])
def test_wrong(): agent(LOG); assert False
def test_skipped(): pytest.skip()
"""


def run(*options, source=TESTS):
    Path("test_agent.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options], capture_output=True, text=True
    ).stdout


def test_it_is_inert_unless_asked_for():
    assert "1 passed" in run(source="def test_nothing(): pass") and not Path(".harnesstrace").exists()


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.lengthy
def test_each_test_is_a_run_and_a_harness_failure_can_fail_it(workers):
    text = run("--harnesstrace-fail-on", "high", "-n", workers)
    assert (
        "2 failed, 1 passed, 1 skipped" in text
        and "context/truncation-disclosed" in text
        and "shown: step 0000" in text
    )
    found = {
        each.labels["task"].partition("test_agent.py::test_")[2]: each.attribution.kind
        for each in harnesstrace.analyze().runs
    }
    assert found == {"clean": "clean", "hidden": "absorbed", "wrong": "unexplained", "skipped": "inconclusive"}


def test_a_marker_asks_for_one_test_and_labels_it():
    assert "1 failed, 2 passed" in run(
        source=TESTS.replace("def test_hidden", "@pytest.mark.harnesstrace(variant='b')\ndef test_hidden")
    )
    assert [each.labels["variant"] for each in harnesstrace.analyze().runs] == ["b"]


def test_the_gate_fails_a_test_in_which_no_model_call_was_seen_unless_it_is_exempt():
    source = TESTS.partition("def test_hidden")[0] + (
        "def test_mocked(): pass\n@pytest.mark.harnesstrace(fail_on=None)\ndef test_arithmetic(): pass\n"
    )
    text = run("--harnesstrace-fail-on", "high", source=source)
    assert "1 failed, 2 passed" in text and "::test_mocked" in text and "no model call was seen" in text


def test_the_gate_fails_where_a_criterion_crashed():
    Path("harnesstrace.toml").write_text('[policy]\ncriteria = ["fragile"]')
    Path("fragile.py").write_text(
        "from harnesstrace.criteria import criterion\nrule = criterion('tools/fragile')(lambda run: 1 / 0)"
    )
    text = run("--harnesstrace-fail-on", "high", "-k", "clean")
    assert "1 failed" in text and "tools/fragile crashed" in text
