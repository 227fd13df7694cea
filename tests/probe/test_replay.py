"""`harnesstrace replay`, on a hand-written chat with two lines, mended in different ways."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.probe import call, error, overflow, say
from harnesstrace.testing import replay
from tests.support import KEY, ROOT, cli, journal_text

AGENT = """
import json, os, pathlib, sys
import harnesstrace, openai
harnesstrace.instrument()
client = openai.OpenAI(max_retries=0)
BUGS = os.environ.get("BUGS", "").split()

class Locked(Exception):
    def __init__(self, *, shard):
        super().__init__(f"shard {shard} is locked by process 4242")

def read_log(job):
    # A replay keeps its spans, so a mark among them is one that the sandbox does not throw away.
    folder = os.environ["HARNESSTRACE_DIR"] if "HARNESSTRACE_PROBE_FOLDER" in os.environ else os.environ["WITNESS"]
    pathlib.Path(folder, "a real tool ran").touch()
    if job == "locked":
        raise Locked(shard=7)
    return "".join(f"{job}: module {n} compiled\\n" for n in range(300)) + "no linker " + os.environ.get("EXTRA", "")

SCHEMA = {"type": "object", "properties": {"job": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "read_log", "parameters": SCHEMA}}]
history = [{"role": "system", "content": os.environ.get("PROMPT", "You look after the builds.")}]

def turn(question, conversation=None):
    history.append({"role": "user", "content": question})
    while True:
        reply = client.chat.completions.create(model="m", messages=history, tools=TOOLS).choices[0].message
        history.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls or "stops" in BUGS:
            return reply.content
        for each in reversed(reply.tool_calls) if "reversed" in BUGS else reply.tool_calls:
            try:
                result = read_log(**json.loads(each.function.arguments))
                result = read_log("other") if "twice" in BUGS else result
            except Locked as locked:
                result = "An error occurred." if "vague" in BUGS else f"Error: {locked}"
            result = result[:500] if "cut" in BUGS else result
            history.append({"role": "tool", "tool_call_id": each.id, "content": result})
        if "orphan" in BUGS:
            del history[-2]

if __name__ == "__main__":
    for line in sys.stdin:
        with harnesstrace.run("turn", conversation="chat-7") as run:
            run.returned(turn(line.strip()))
"""
CUT, CAUSE = "context/truncation-disclosed", "observability/error-cause-shown"


def read(job):
    return call("read_log", {"job": job})


TWO_TURNS = [read("nightly") + read("weekly"), say("Both compiled."), read("locked"), say("I could not read it.")]


@pytest.fixture
def record(model, monkeypatch, tmp_path_factory):
    witness = tmp_path_factory.mktemp("witness") / "a real tool ran"
    monkeypatch.setenv("WITNESS", str(witness.parent))

    def recorded(bugs, script=TWO_TURNS, turns="Why is it red?\nAnd the locked one?\n"):
        Path("agent.py").write_text(AGENT)
        monkeypatch.setenv("BUGS", bugs)
        model.play(script)
        subprocess.run([sys.executable, "agent.py"], input=turns, text=True, capture_output=True)
        witness.unlink()
        model.play([])

    yield recorded
    assert not witness.exists() and not model.requests


@pytest.fixture
def replayed(monkeypatch):
    def run(bugs, *arguments, command=("--", sys.executable, "agent.py")):
        monkeypatch.setenv("BUGS", bugs)
        kept = Path(tempfile.mkdtemp(dir="."))
        done = cli("replay", *(arguments or ["last"]), "--format", "json", "--spans", kept, *command)
        assert done.returncode in (0, 1) and not (kept / "a real tool ran").exists(), done.stderr
        found = json.loads(done.stdout)["replay"]
        return done.returncode, {each["criterion"]: each["status"] for each in found["findings"]}, found["departures"]

    return run


@pytest.mark.lengthy
def test_each_finding_is_still_there_or_fixed_whatever_else_the_harness_now_sends(record, replayed, monkeypatch):
    record("cut vague")
    before = journal_text()
    assert replayed("cut vague") == (1, {CUT: "still there", CAUSE: "still there"}, [])
    monkeypatch.setenv("PROMPT", "A wholly new prompt.")
    assert replayed("vague reversed", "chat-7") == (1, {CUT: "fixed", CAUSE: "still there"}, [])
    assert replayed("vague", "last", "--fail-on", "high")[0] == 0
    assert replayed("", command=("--turn", "agent:turn")) == (0, {CUT: "fixed", CAUSE: "fixed"}, [])
    assert journal_text() == before


def test_a_new_finding_is_listed(record, replayed):
    record("")
    assert replayed("cut") == (1, {CUT: "new"}, [])


def test_a_run_that_stops_early_fixes_nothing(record, replayed):
    record("cut vague")
    status, fates, departures = replayed("stops")
    assert (status, fates[CUT], fates[CAUSE]) == (1, "not reached", "not reached")
    assert "request 2" in departures[0] and "nearest" in departures[0]


def test_a_tool_call_that_the_recording_lacks_is_a_departure(record, replayed):
    record("")
    status, _, departures = replayed("twice")
    assert (status, departures[0]) == (1, "read_log ran where the recording has no result of it")


@pytest.mark.parametrize(
    ("bug", "refusal", "mended"),
    [("orphan", error(400, "a tool message must follow its call"), ""), ("", overflow(), "cut")],
)
@pytest.mark.lengthy
def test_a_refusal_comes_again_only_while_the_request_earns_it(record, replayed, bug, refusal, mended):
    record(bug, [read("nightly"), refusal], "Why is it red?\n")
    _, fates, departures = replayed(bug)
    assert set(fates.values()) <= {"still there"} and not departures
    _, fates, departures = replayed(mended)
    assert "still there" not in fates.values() and departures[0].startswith("request 2: it is not in the recording")


def test_without_text_it_says_what_is_missing(record, monkeypatch):
    monkeypatch.setenv("HARNESSTRACE_CONTENT", "false")
    record("cut")
    done = cli("replay", "last", "--", sys.executable, "agent.py")
    assert done.returncode == 2 and "lacks the text of 4 replies and 2 tool results" in done.stderr


def test_a_saved_file_is_a_regression_test(record, monkeypatch):
    monkeypatch.setenv("EXTRA", KEY)
    record("cut")
    assert cli("replay", "chat-7", "--save", "chat.jsonl").returncode == 0
    saved = Path("chat.jsonl").read_text()
    assert KEY not in saved and len(saved) < len(journal_text())
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")  # The client is made before the replay begins.
    monkeypatch.delitem(sys.modules, "agent", raising=False)
    import agent

    def play():
        del agent.history[1:]
        with replay("chat.jsonl") as recorded:
            assert recorded.turns == ["Why is it red?", "And the locked one?"]
            return [agent.turn(each) for each in recorded.turns]

    with pytest.raises(AssertionError, match="read_log cannot safely be replaced by a stub"):
        play()  # There is no sandbox here, so a guess at the function will not do.
    harnesstrace.instrument(tools={"read_log": "agent:read_log"})
    with pytest.raises(AssertionError, match=f"still there: {CUT}"):
        play()
    agent.BUGS.clear()
    assert play() == ["Both compiled.", "I could not read it."]
    assert len(harnesstrace.analyze().runs) == 2
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("scratch").resolve()))
    with pytest.raises(PermissionError), replay("chat.jsonl"):
        Path("agent.py").unlink()
    with replay("chat.jsonl", allow_write=["."], check=False) as recorded:
        Path("answer.txt").write_text(agent.turn(recorded.turns[0]))


def test_a_journal_of_the_first_release():
    (journal,) = (ROOT / "tests/stored/1").glob("*.jsonl")
    run = next(each for each in harnesstrace.analyze(journal).runs if each.labels.get("harness") == "openai-agents")
    ask = f"import sys; sys.path.insert(0, {str(ROOT / 'examples/demo')!r}); import agent; agent.answer(input())"
    done = cli("replay", run.id, journal, "--", sys.executable, "-c", ask)
    assert done.returncode == 1 and f"still there: {CAUSE}" in done.stdout and "left the recording" not in done.stdout


@pytest.mark.lengthy
def test_the_example_goes_the_whole_way():
    done = subprocess.run([sys.executable, ROOT / "examples/replay/run.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(each) for each in (f"still there: {CUT}", f"CONFIRMED {CUT}", f"fixed: {CUT}")] == [1] * 3
