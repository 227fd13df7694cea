"""What a replay says of the differences from its recording."""

import json
import subprocess
import sys
from pathlib import Path

import openai
import pytest

import harnesstrace
from harnesstrace.probe import call
from harnesstrace.testing import replay
from tests.snapshots import clerk
from tests.support import ROOT, cli, python

SCRIPT = "--", sys.executable, ROOT / "tests/snapshots/clerk.py"


@pytest.fixture
def saved(model, monkeypatch):
    """Three conversations, each in a file."""
    monkeypatch.setenv("SLIPS", "noisy")
    for number in range(3):
        calls = call("refund", {"order": f"A-{number}"}) + call("refund", {"order": f"B-{number}"})
        model.play([calls, f"Both of batch {number} are refunded.", f"Case {number} is closed."])
        subprocess.run(SCRIPT[1:], input=f"Refund batch {number}.\nAnything else?\n", text=True, check=True)
        assert cli("replay", "last", "--save", f"saved/{number}.jsonl").returncode == 0
    return "saved"


def replayed(monkeypatch, slips, *arguments):
    monkeypatch.setenv("SLIPS", slips)
    done = cli("replay", "--format", "json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    found = json.loads(done.stdout)["behaviour"]
    return done.returncode, {each["summary"]: len(each["places"]) for each in found["changes"]}


@pytest.mark.lengthy
def test_a_folder_is_replayed_and_only_strict_fails_on_a_difference(saved, monkeypatch):
    steady = "noisy later"
    for target in (SCRIPT, ("--turn", "tests.snapshots.clerk:reply")):
        status, found = replayed(monkeypatch, f"{steady} tenant", saved, "--strict", *target)
        assert (status, found) == (1, {"the tool `refund` gets other arguments": 3})
    assert replayed(monkeypatch, steady, saved, "--strict", *SCRIPT) == (0, {})
    assert replayed(monkeypatch, f"{steady} hot", saved, *SCRIPT) == (0, {"the setting `temperature` is new": 3})


@pytest.mark.lengthy
def test_what_one_conversation_leaves_for_the_next_is_no_change(model, monkeypatch):
    Path("agent.py").write_text(
        "import json, os, harnesstrace, openai\nharnesstrace.instrument()\n"
        "history = json.load(open('session')) if os.path.exists('session') else []\n"
        "history.append({'role': 'user', 'content': input()})\n"
        "openai.OpenAI().chat.completions.create(model='m', messages=history)\njson.dump(history, open('session', 'w'))"
    )
    for number in range(3):
        model.play([f"Parcel {number} is on its way."])
        subprocess.run([sys.executable, "agent.py"], input=f"Where is parcel {number}?", text=True, check=True)
        Path("session").unlink()
        cli("replay", "last", "--save", "saved/")
    assert replayed(monkeypatch, "", "saved", "--strict", "--", sys.executable, "agent.py") == (0, {})


HANDS_OFF = """
import agents, harnesstrace
harnesstrace.instrument()
billing = agents.Agent("billing", model="m", instructions="You settle bills.")
agents.Runner.run_sync(agents.Agent("desk", model="m", handoffs=[billing]), "What do I owe?")
"""
FIXED_ADDRESS = """
import asyncio, aiohttp, harnesstrace
harnesstrace.instrument()
async def main():
    async with aiohttp.ClientSession() as session:
        body = {"model": "m", "messages": [{"role": "user", "content": "What do I owe?"}]}
        await (await session.post("URL/chat/completions", json=body)).json()
asyncio.run(main())
"""


@pytest.mark.lengthy
@pytest.mark.parametrize(("source", "calls"), [(HANDS_OFF, [call("transfer_to_billing")]), (FIXED_ADDRESS, [])])
def test_a_handoff_and_a_client_with_a_fixed_address_are_replayed(model, monkeypatch, source, calls):
    model.play([*calls, "You owe nothing."])
    assert python(source.replace("URL", model.openai_url)).returncode == 0
    assert replayed(monkeypatch, "", "last", "--strict", "--", sys.executable, "program.py") == (0, {})


@pytest.mark.lengthy
def test_a_tool_that_no_longer_runs_is_a_change(saved, monkeypatch):
    status, found = replayed(monkeypatch, "noisy fakes", "last", "--strict", *SCRIPT)
    assert (status, list(found)) == (1, ["the tool `refund` no longer runs"])


def test_a_strict_replay_in_a_test_tells_the_difference(model, monkeypatch):
    def converse(turns):
        monkeypatch.setattr(clerk, "client", openai.OpenAI())
        monkeypatch.setattr(clerk, "chats", {})
        for text in turns:
            with harnesstrace.run("turn") as run:
                run.returned(clerk.reply(text, "ann"))

    model.play(["It is at the depot."])
    harnesstrace.instrument()
    converse(["Where is my parcel?"])
    harnesstrace.uninstrument()
    with replay(".harnesstrace", strict=True) as recorded:
        converse(recorded.turns)
    monkeypatch.setattr(clerk, "SLIPS", ["prompt"])
    with replay(".harnesstrace") as recorded:
        converse(recorded.turns)
    with pytest.raises(AssertionError, match=r"\+Be terse"), replay(".harnesstrace", strict=True) as recorded:
        converse(recorded.turns)


@pytest.mark.lengthy
def test_each_conversation_of_one_file_is_a_conversation_of_the_service(saved, monkeypatch):
    Path("all.jsonl").write_bytes(b"".join(each.read_bytes() for each in Path(saved).iterdir()))
    assert replayed(monkeypatch, "noisy", "all.jsonl", "--strict", "--turn", "tests.snapshots.clerk:reply") == (0, {})


def test_an_empty_folder_is_no_pass():
    Path("saved").mkdir()
    assert cli("replay", "saved", "--strict", "--", sys.executable).returncode == 2
