"""How a replay gives a harness its turns and its people's decisions, and what it says of a fix or a part."""

import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

import openai
import pytest

import harnesstrace
from harnesstrace.probe import call
from harnesstrace.probe.model.script import Reply
from harnesstrace.testing import Chat, replay
from harnesstrace.wire.serving.content import ScriptedCall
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

if "declared" in HOW:
    refund = harnesstrace.tool(refund)

def settle(asked, approved):
    if "hook" in HOW:
        with harnesstrace.hook("review", "before_tool", kind="approval", call_id=asked["id"]) as hook:
            hook.allow() if approved else hook.deny()
    arguments = asked["function"]["arguments"].removesuffix("}") + "}"
    refusal = "Error: the call was cut off, and did not run." if "careful" in HOW else "Error: refused, and not run."
    result = str(refund(**json.loads(arguments))) if approved or "ignores" in HOW else refusal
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
    def recorded(how, *starts, typed=(), script=TWO_REFUNDS, program=AGENT):
        Path("agent.py").write_text(program)
        monkeypatch.setenv("HOW", how)
        model.play(script)
        for arguments in starts or [[]]:
            subprocess.run([*PROGRAM, *arguments], input="\n".join(typed), text=True, check=True)
        assert len(model.requests) == len(script)
        Path("session.json").unlink(missing_ok=True)

    return recorded


def replayed(*arguments):
    done = cli("replay", "last", "--format", "json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    fates = {each["criterion"]: each["status"] for each in report["replay"]["findings"]}
    return report["replay"]["departures"], fates, " ".join(report["notices"])


@pytest.mark.lengthy
def test_decisions_that_were_typed_are_typed_again(record):
    record("asks hook", typed=[FIRST, "ja", SECOND, "nein"])
    assert replayed("--", *PROGRAM)[:2] == ([], {})


@pytest.mark.lengthy
def test_with_no_recorded_decision_only_our_user_can_say_that_a_call_was_approved(record):
    record("asks", typed=[FIRST, "ja", SECOND, "nein"])
    (departure,), _, _ = replayed("--", *PROGRAM)
    assert departure.startswith("refund was denied") and "--approve y" in departure
    assert replayed("--approve", "ja", "--", *PROGRAM)[:2] == ([], {})


@pytest.mark.lengthy
def test_a_gated_tool_that_ran_unasked_is_denied_and_so_fixed(record, monkeypatch):
    record("declared", typed=[FIRST], script=TWO_REFUNDS[:2])
    Path("harnesstrace.toml").write_text('[policy]\ngated_tools = ["refund"]\n')
    monkeypatch.setenv("HOW", "declared asks hook")
    # With --safe the real tool would run, and end the process.
    assert replayed("--safe", "refund", "--", *PROGRAM)[:2] == ([], {"governance/approval-first": "fixed"})


@pytest.mark.slow
def test_a_question_inside_a_tool_needs_no_answer(record):
    record("inside", typed=[FIRST, "y", SECOND, "y"])
    assert replayed("--", *PROGRAM)[:2] == ([], {})


@pytest.mark.slow
@pytest.mark.parametrize("how", ["declared pauses hook", "declared pauses"])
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
    record("declared asks hook ignores object", typed=[FIRST, "n"], script=TWO_REFUNDS[:2])
    monkeypatch.setenv("HOW", "declared asks hook")
    assert replayed("--", *PROGRAM)[:2] == ([], {"governance/denial-enforced": "fixed"})


@pytest.mark.lengthy
def test_a_result_that_was_not_recorded_matters_only_while_the_tool_runs(record, monkeypatch):
    criterion = "tools/incomplete-call-not-run"
    record("declared object", typed=[FIRST], script=[call("refund", '{"order": 3').cut_off(), "I have stopped."])
    _, fates, notices = replayed("--", *PROGRAM)
    assert fates[criterion] == "still there" and "not a plain value" in notices
    monkeypatch.setenv("HOW", "declared careful")
    departures, fates, notices = replayed("--", *PROGRAM)
    assert (departures, fates) == ([], {criterion: "fixed"}) and "not a plain value" not in notices


OBJECTS = """
from __future__ import annotations
import dataclasses, json, os, sys
import harnesstrace, openai
harnesstrace.instrument()

@dataclasses.dataclass
class Outcome:
    text: str
    warning: str

class Refund:
    def execute(self, order) -> Outcome:
        if "HARNESSTRACE_PROBE_FOLDER" in os.environ:
            os._exit(9)
        return Outcome(f"The money for order {order} is on its way back to the card.", "That card expires in two days.")

schema = {"type": "object", "properties": {"order": {"type": "integer"}}}
tools, history = [{"type": "function", "function": {"name": "refund", "parameters": schema}}], []
history.append({"role": "user", "content": input()})
create = openai.OpenAI().chat.completions.create
while calls := (reply := create(model="m", messages=history, tools=tools).choices[0].message).tool_calls:
    text = "Error: there is no such tool."
    if calls[0].function.name == "refund":
        outcome = Refund().execute(**json.loads(calls[0].function.arguments))
        text = outcome.text if "cuts" in os.environ["HOW"] else json.dumps(vars(outcome))
    history += [reply.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": calls[0].id, "content": text}]
"""


@pytest.mark.lengthy
def test_the_function_that_was_seen_to_run_gets_the_stub_and_its_object_is_rebuilt(record, monkeypatch):
    """Only its class has the name of the tool, and the model also calls a tool that does not exist."""
    record("cuts", typed=[FIRST], script=[call("repay", {"order": 39}), *TWO_REFUNDS[:2]], program=OBJECTS)
    monkeypatch.setenv("HOW", "")
    departures, fates, notices = replayed("--", *PROGRAM)
    assert (departures, set(fates.values())) == ([], {"fixed"}) and "refund" not in notices
    # In an open sandbox, a function that nothing declares is not trusted to be the whole tool.
    assert "cannot safely be replaced" in replayed("--allow-write", ".", "--", *PROGRAM)[0][0]


def converse(turns, gated, decide):
    """Run a loop that asks about the gated tools, last call first. Return the decisions."""
    client, history, decisions = openai.OpenAI(), [], []

    @harnesstrace.tool
    def credit_berth(order):
        return "refunded"

    @harnesstrace.tool
    def scrap_berth(order):
        return "deleted"

    functions = {"credit_berth": credit_berth, "scrap_berth": scrap_berth}
    tools = [{"type": "function", "function": {"name": name}} for name in functions]
    for text in turns:
        history.append({"role": "user", "content": text})
        with harnesstrace.run("turn", conversation="chat-7"):
            while True:
                reply = client.chat.completions.create(model="m", messages=history, tools=tools).choices[0].message
                history.append(reply.model_dump(exclude_none=True))
                if not reply.tool_calls:
                    break
                for asked in reversed(reply.tool_calls):
                    name, arguments, approved = asked.function.name, json.loads(asked.function.arguments), True
                    if name in gated:
                        with harnesstrace.hook("review", "before_tool", kind="approval", call_id=asked.id) as hook:
                            approved = decide()
                            hook.allow() if approved else hook.deny()
                        decisions.append((name, arguments["order"], approved))
                    result = functions[name](**arguments) if approved else "Denied by the user."
                    history.append({"role": "tool", "tool_call_id": asked.id, "content": result})
    return decisions


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_approves_exactly_what_the_recording_approved(model, seed):
    """The calls' ids repeat from turn to turn, and the replayed harness asks about one more tool."""
    rng, script = random.Random(seed), []
    for turn in range(3):
        names = [rng.choice(["credit_berth", "scrap_berth"]) for _ in range(3)]
        calls = [ScriptedCall(name, f'{{"order": {turn * 10 + at}}}', f"c{at}") for at, name in enumerate(names)]
        script += [Reply(calls=tuple(calls)), f"Batch {turn} is dealt with."]
    model.play(script)
    harnesstrace.instrument()
    turns = ["Clear Monday.", "What about the weekend?", "Finish the year."]
    before = converse(turns, ["credit_berth"], lambda: rng.random() < 0.6)
    harnesstrace.uninstrument()
    with replay(".harnesstrace", check=False, approve="yes") as recorded:
        after = converse(recorded.turns, ["credit_berth", "scrap_berth"], lambda: input() == "yes")
    assert len(after) == 9
    assert [each for each in after if each[0] == "credit_berth"] == before
    assert not any(approved for name, _, approved in after if name == "scrap_berth")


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


def test_saving_into_a_folder_names_the_file_after_the_run(recording):
    chat_of(1, Chat())
    (run,) = harnesstrace.analyze().runs
    for folder in ("new/", "new"):
        assert cli("replay", "last", "--save", folder).returncode == 0
        assert [each.name for each in Path("new").iterdir()] == [f"{run.id}.jsonl"]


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
