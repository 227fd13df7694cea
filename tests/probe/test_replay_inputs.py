"""How a replay gives a harness its turns and its people's decisions, and what it says of a fix or a part."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.probe import call
from harnesstrace.testing import Chat, replay
from tests.support import cli

AGENT = """
import contextlib, json, os, pathlib, sys
import harnesstrace, openai
harnesstrace.instrument()
HOW = os.environ["HOW"].split()
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
SESSION = pathlib.Path("session.json")
history = json.loads(SESSION.read_text()) if "--continue" in sys.argv else []

class Receipt:
    def __str__(self):
        return "refunded"

def refund(order):
    if "HARNESSTRACE_PROBE_FOLDER" in os.environ:
        os._exit(9)
    if "inside" in HOW:
        input("Really? ")
    return Receipt() if "object" in HOW else "refunded"

def settle(asked, approved):
    if "hook" in HOW:
        with harnesstrace.hook("review", "before_tool", kind="approval", call_id=asked["id"]) as hook:
            hook.allow() if approved else hook.deny()
    arguments = asked["function"]["arguments"].removesuffix("}") + "}"
    result = str(refund(**json.loads(arguments))) if approved or "ignores" in HOW else "Error: refused, and not run."
    history.append({"role": "tool", "tool_call_id": asked["id"], "content": result})

def go_on():
    while True:
        choice = openai.OpenAI().chat.completions.create(model="m", messages=history, tools=TOOLS).choices[0]
        history.append(choice.message.model_dump(exclude_none=True))
        if not choice.message.tool_calls or "pauses" in HOW:
            return choice.message.content
        for asked in history[-1]["tool_calls"]:
            is_refused = "careful" in HOW and choice.finish_reason == "length"
            settle(asked, input("Refund? ") in ("y", "ja") if "asks" in HOW else not is_refused)

def turn(text, conversation=None):
    history.append({"role": "user", "content": text})
    return go_on()

def decide(approved, conversation=None):
    settle(history[-1]["tool_calls"][0], approved)
    return go_on()

if __name__ == "__main__":
    for line in [sys.argv[-1].removeprefix("--message=")] if sys.argv[1:] else sys.stdin:
        with harnesstrace.run("turn", conversation="chat-7") as run:
            text = line.strip()
            answer = decide(text == "/approve") if text in ("/approve", "/deny") else turn(text)
            run.paused() if answer is None else run.returned(answer)
    SESSION.write_text(json.dumps(history))
"""
PROGRAM = [sys.executable, "agent.py"]
TWO_REFUNDS = [call("refund", {"order": 39}), "It is refunded.", call("refund", {"order": 40}), "I was not let."]
FIRST, SECOND = "Refund order 39.", "Now the fortieth, please."


@pytest.fixture
def record(model, monkeypatch):
    def recorded(how, *starts, typed=(), script=TWO_REFUNDS):
        Path("agent.py").write_text(AGENT)
        monkeypatch.setenv("HOW", how)
        model.play(script)
        for arguments in starts or [[]]:
            subprocess.run([*PROGRAM, *arguments], input="\n".join(typed), text=True, check=True)
        assert len(model.requests) == len(script)
        Path("session.json").unlink()

    return recorded


def replayed(*arguments):
    done = cli("replay", "last", "--format", "json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    fates = {each["criterion"]: each["status"] for each in report["replay"]["findings"]}
    return report["replay"]["departures"], fates, " ".join(report["notices"])


@pytest.mark.parametrize("how", ["asks", pytest.param("asks hook", marks=pytest.mark.lengthy)])
def test_decisions_that_were_typed_are_typed_again(record, how):
    record(how, typed=[FIRST, "ja", SECOND, "nein"])
    assert replayed("--", *PROGRAM)[:2] == ([], {})


@pytest.mark.lengthy
def test_a_question_inside_a_tool_needs_no_answer(record):
    record("inside", typed=[FIRST, "y", SECOND, "y"])
    assert replayed("--", *PROGRAM)[:2] == ([], {})


@pytest.mark.lengthy
@pytest.mark.parametrize("how", ["pauses hook", "pauses"])
def test_decisions_from_other_processes_are_given_in_every_way(record, how):
    later = [["--continue", each] for each in ("/approve", SECOND, "/deny")]
    record(how, [FIRST], *later)
    words = "--approve", "/approve", "--deny", "/deny"
    resume = "--resume", shlex.join([*PROGRAM, "--continue", "--message={task}"])
    assert replayed(*words, *resume, "--", *PROGRAM, "{task}")[:2] == ([], {})
    assert replayed(*words, "--", *PROGRAM)[:2] == ([], {})
    assert replayed("--turn", "agent:turn", "--decide", "agent:decide")[:2] == ([], {})
    departures, _, notices = replayed("--", *PROGRAM)
    assert departures and ("--approve" in notices or "hook" not in how)
    assert not Path("session.json").exists()


@pytest.mark.lengthy
def test_a_turn_as_an_argument_stays_text(record):
    odd = "- Refund $(touch made) 'order' {task}\n39."
    record("", [odd], ["--continue", SECOND])
    assert replayed("--resume", shlex.join([*PROGRAM, "--continue", "{task}"]), "--", *PROGRAM, "{task}")[:2] == (
        [],
        {},
    )
    done = cli("replay", "last", "--resume", "sh -c 'app \"{task}\"'", "--", *PROGRAM, "{task}")
    assert done.returncode == 2 and "as a whole argument" in done.stderr


@pytest.mark.lengthy
def test_a_denial_that_is_now_enforced_is_fixed(record, monkeypatch):
    record("asks hook ignores object", typed=[FIRST, "n"], script=TWO_REFUNDS[:2])
    monkeypatch.setenv("HOW", "asks hook")
    assert replayed("--", *PROGRAM)[:2] == ([], {"governance/denial-enforced": "fixed"})


@pytest.mark.lengthy
def test_a_result_that_was_not_recorded_matters_only_while_the_tool_runs(record, monkeypatch):
    criterion = "tools/incomplete-call-not-run"
    record("object", typed=[FIRST], script=[call("refund", '{"order": 3').cut_off(), "I have stopped."])
    _, fates, notices = replayed("--", *PROGRAM)
    assert fates[criterion] == "still there" and "not a plain value" in notices
    monkeypatch.setenv("HOW", "careful")
    departures, fates, notices = replayed("--", *PROGRAM)
    assert (departures, fates) == ([], {criterion: "fixed"}) and "not a plain value" not in notices


def chat_of(turns, chat, conversation="chat-7"):
    for number in range(turns):
        with harnesstrace.run("turn", conversation=conversation) as run:
            chat.tell(f"Where is parcel {number}?")
            run.returned(chat.say(f"Parcel {number} is on its way."))


def test_saving_makes_folders_and_says_which_later_turns_it_left(recording):
    chat_of(3, Chat())
    first, _, last = harnesstrace.analyze().runs
    done = cli("replay", first.id, "--save", "tests/new/chat.jsonl")
    assert done.returncode == 0 and f"goes on for 2 more runs. To take it all, give {last.id}" in done.stderr
    assert "warning" not in cli("replay", last.id, "--save", "tests/new/chat.jsonl").stderr
    with pytest.raises(AssertionError, match="no request"), replay("tests/new/chat.jsonl") as recorded:
        assert recorded.turns[-1] == "Where is parcel 2?"


def test_saving_says_that_earlier_turns_are_missing(recording):
    chat = Chat()
    chat.tell("It left on Monday.", "assistant")
    chat_of(1, chat)
    assert "already holds 1 message of the model" in cli("replay", "last", "--save", "chat.jsonl").stderr


def test_saving_says_that_the_resumed_run_is_missing(recording):
    with harnesstrace.run("turn") as run:
        Chat().ask()
        run.paused()
    assert "the last run is paused" in cli("replay", "last", "--save", "chat.jsonl").stderr
