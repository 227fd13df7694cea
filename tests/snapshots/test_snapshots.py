"""`probe --snapshot`, on real programs in the sandbox."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harnesstrace.probe.scenarios.scenario import Call, Move, Scenario, Turn, save
from harnesstrace.probe.snapshot.file import load
from tests.probe.test_other_programs import command
from tests.support import KEY, ROOT, cli

pytestmark = pytest.mark.lengthy
CLERK = "--turn", "tests.snapshots.clerk:reply"
STORED = ROOT / "tests/stored/formats/snapshot-1.json"


@pytest.fixture
def check(monkeypatch):
    shutil.copy(STORED, "clerk.json")

    def checked(slips, *arguments, status=1):
        monkeypatch.setenv("SLIPS", slips)
        done = cli("probe", "--snapshot", "clerk.json", *CLERK, *arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return checked


def changes(report):
    return {each["summary"]: each for each in json.loads(report)["behaviour"]["changes"]}


def test_a_stored_snapshot_still_matches_and_its_findings_do_not_count(check):
    """If this fails, a scenario's script has changed, and with it every user's snapshot."""
    suites = ElementTree.fromstring(check("", "--format", "junit", status=0))
    assert [(case.get("name"), len(case)) for case in suites.iter("testcase")] == [("same behaviour", 0)]
    assert any(entry.findings for entry in load(STORED).entries.values())


def test_findings_count_where_a_gate_is_set(check):
    assert "no change from clerk.json" in check("", "--fail-on", "low")


def test_each_change_is_told_once_with_its_smallest_scenario(check):
    found = changes(check("prompt hot no_note shouts hides_cause", "--format", "json"))
    assert list(found)[:3] == [
        "the system prompt differs",
        "the tool `refund` lost its parameter `note`",
        "the setting `temperature` is new",
    ]
    assert set(list(found)[3:]) == {"the answer differs", "a tool's result is sent differently"}
    assert found["the system prompt differs"]["diff"][1:] == ["-Be kind.", "+Be terse."]
    assert "observability/error-cause-shown" in found["a tool's result is sent differently"]["findings_new"]
    assert found["the answer differs"]["story"] and Path("clerk.json").read_bytes() == STORED.read_bytes()


def test_an_update_tells_what_it_changes_and_compare_tells_the_same(check):
    told = changes(check("tenant forgets", "--update", "--format", "json", status=0))
    arguments, history = sorted(told, reverse=True)
    assert arguments == "the tool `refund` gets other arguments" and history.startswith("fewer messages are sent")
    compared = cli("compare", STORED, "clerk.json", "--format", "markdown")
    assert "### The tool `refund` gets other arguments, in " in compared.stdout and '"south"' in compared.stdout
    assert cli("compare", STORED, "clerk.json", "--fail-on-regression").returncode == 1
    assert cli("compare", STORED, STORED, "--fail-on-regression").returncode == 0


def test_ids_dates_paths_and_secrets_are_neither_stored_nor_compared(check):
    Path("clerk.json").unlink()
    save(
        Scenario((Turn(moves=(Move((Call("refund", result="zero"),)),)),)), Path("harnesstrace-scenarios/nil.json"), []
    )
    assert "system prompt: " in check("noisy moody", "--update", status=0)
    stored = Path("clerk.json").read_text()
    assert KEY not in stored and "Ticket <varies> is in <temp>/notes." in stored and "saved-nil" in stored
    shutil.rmtree("harnesstrace-scenarios")
    check("noisy moody later", "--update", status=0)
    assert Path("clerk.json").read_text() == stored
    assert list(changes(check("noisy moody later prompt", "--format", "json"))) == ["the system prompt differs"]


def test_a_program_that_does_not_record_itself_has_a_snapshot_too():
    Path("snap.json").write_text(json.dumps(json.loads(STORED.read_text()) | {"scenarios": {}}))
    words = command()
    assert cli("probe", "--snapshot", "snap.json", "--update", *words).returncode == 0
    assert cli("probe", "--snapshot", "snap.json", *words).returncode == 0
    Path("agent.py").write_text(Path("agent.py").read_text().replace('"model": "m"', '"model": "n"') + "print('Bye.')")
    done = cli("probe", "--snapshot", "snap.json", "--format", "json", *words)
    assert list(changes(done.stdout)) == ["the setting `model` differs", "the output differs"]


def test_from_pytest(monkeypatch):
    Path("test_clerk.py").write_text(
        "from harnesstrace.testing import check_snapshot\n"
        f"def test_it(): check_snapshot('clerk.json', turn={CLERK[1]!r})\n"
    )

    def pytest_says(*options):
        return subprocess.run([sys.executable, "-m", "pytest", "-q", *options], capture_output=True, text=True).stdout

    assert "there is no snapshot at clerk.json" in pytest_says()
    assert "1 passed" in pytest_says("--harnesstrace-update")
    monkeypatch.setenv("SLIPS", "prompt")
    assert "+Be terse." in pytest_says()
