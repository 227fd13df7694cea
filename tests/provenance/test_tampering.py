"""Any item of a healthy conversation is tampered with, at any hop and in any way. None of it may pass in silence."""

import copy
import itertools
import json
import random
from pathlib import Path
from typing import NamedTuple

import pytest

import harnesstrace
from harnesstrace.analysis import scorer
from harnesstrace.analysis.test_run import as_read
from harnesstrace.capture.setup import session_apart
from harnesstrace.settings.project import Project, Settings
from harnesstrace.testing import Chat, offer, run_tool

SEEDS = range(2)
TURNS = ("ann", "bob", "ann", "ann")
"""Whose each is. Ann's conversation is tampered with, and Bob's is where leaks come from."""
TOOLS = ("weather", "ferries", "lodging")
WORDS = (
    "amber", "bridge", "canal", "dune", "elder", "fjord", "glacier", "harbour", "island", "jetty", "kiln", "lagoon",
    "meadow", "north", "orchard", "pier", "quarry", "ridge", "spring", "tower", "upland", "valley", "wharf", "yard",
)  # fmt: skip

HISTORY_ITEMS = ("prompt", "question", "aside", "name", "arguments", "id", "result", "answer")
"""An aside is a reply's text beside its calls. A name, arguments and an id are a call's."""
WAYS = ("lose", "change", "cut", "double", "move", "role", "swap", "leak")
REQUEST_HOPS = ("first request", "later request", "later turn")
"""Where an item is first tampered with. By the seed, it then stays so, or is whole again in the next request."""

ALLOWANCES = {
    ("result", "reorder", "first request"): "the results of one reply's calls may come in any order",
    ("prompt", "move", "first request"): "the harness decides where its prompt first stands",
    ("id", "rename", "later turn"): "an id may be rewritten, if the call and its result still agree",
}


class Tampering(NamedTuple):
    item: str
    way: str
    hop: str

    def is_possible(self):
        if self in ALLOWANCES:
            return False
        if self.item == "answer" and self.hop == "later request":
            return False  # Its turn is over.
        # A call's fields have no place or role of their own: those of the whole call are tested under `arguments`.
        return self.item not in ("name", "id") or self.way not in ("move", "role")


TAMPERINGS = [
    *filter(Tampering.is_possible, itertools.starmap(Tampering, itertools.product(HISTORY_ITEMS, WAYS, REQUEST_HOPS))),
    *(Tampering("arguments", way, "execution") for way in ("lose", "change", "cut", "swap", "leak")),
    *(Tampering("call", way, "execution") for way in ("lose", "double")),
    Tampering("name", "change", "execution"),
    *(Tampering("answer", way, "return") for way in ("lose", "change", "cut", "double", "role", "swap", "leak")),
]


def sentence(dice):
    words = dice.sample(WORDS, dice.randint(6, 12))
    return f"The {' '.join(words[:3])} costs {dice.randint(100, 999)} crowns near the {' '.join(words[3:])}."


class Step(NamedTuple):
    """A reply, and the result of each of its calls."""

    reply: dict
    results: list[str]


def conversation(dice):
    """Return each turn's question and steps: two calls at once, one more call, and the answer."""
    numbers = itertools.count(1)

    def calling(names):
        functions = [{"name": name, "arguments": json.dumps({"query": sentence(dice)})} for name in names]
        calls = [{"id": f"call_{next(numbers):04}", "type": "function", "function": each} for each in functions]
        return Step({"content": sentence(dice), "tool_calls": calls}, [sentence(dice) for _ in calls])

    def turn():
        names = dice.sample(TOOLS, 3)
        return sentence(dice), [calling(names[:2]), calling(names[2:]), Step({"content": sentence(dice)}, [])]

    return [turn() for _ in TURNS]


class Slot(NamedTuple):
    """Where an item stands in a request."""

    message: dict
    holder: dict
    key: str

    @property
    def value(self):
        return self.holder[self.key]

    def put(self, value):
        self.holder[self.key] = value


def slots(messages, item):
    found = []
    for message in messages:
        calls = message.get("tool_calls", ())
        kinds = {"system": "prompt", "user": "question", "tool": "result", "assistant": "aside" if calls else "answer"}
        if kinds[message["role"]] == item:
            found.append(Slot(message, message, "content"))
        elif item in ("name", "arguments", "id"):
            found += [Slot(message, call if item == "id" else call["function"], item) for call in calls]
    return found


def rewritten(text, way):
    """Return a text that is changed, cut or doubled. Arguments stay valid JSON."""
    if text.startswith("{"):
        return json.dumps({"query": rewritten(json.loads(text)["query"], way)})
    if way == "change":
        return text.replace("costs ", "costs 1") if " " in text else f"{text}x"
    return text[: len(text) // 2] if way == "cut" else f"{text} {text}" if " " in text else text * 2


def position(messages, message):
    return next(at for at, each in enumerate(messages) if each is message)


class Harness:
    """A plain loop, with one fault. It keeps its histories whole, and tampers with what it passes on."""

    def __init__(self, seed, tampering=None):
        self.tampering = tampering or Tampering("", "", "")
        dice = random.Random(f"{seed} {tampering}")
        self.turns, self.lasts = conversation(dice), seed % 2 == 0
        self.histories = {user: [{"role": "system", "content": sentence(dice)}] for user in ("ann", "bob")}
        self.target = self._choose_target(dice) if self.tampering.hop in REQUEST_HOPS else None
        self.tampered = 0

    def _choose_target(self, dice):
        """Return the item's rank among its kind, and the turn and the step from which it is tampered with."""
        item, way, hop = self.tampering
        if item == "prompt":
            # Its first hop is the first request of all, unless another text is needed to tamper with it.
            first = (2, 0) if way in ("swap", "leak") else (0, 0)
            return 0, {"first request": first, "later request": (2, 1), "later turn": (3, 0)}[hop]
        if item == "answer":
            return (1, (3, 0)) if hop == "first request" else (0, (3, 0))
        each_turn = {"question": 1, "aside": 2}.get(item, 3)
        if hop == "later turn":
            return dice.randrange(2 * each_turn), (3, 0)
        # It is of the first step of Ann's second turn.
        rank = each_turn + dice.randrange(2 if each_turn == 3 else 1)
        return rank, (2, (item != "question") + (hop == "later request"))

    def play(self):
        for number, (user, (question, steps)) in enumerate(zip(TURNS, self.turns, strict=True)):
            if not self._needs(number):
                continue
            history = self.histories[user]
            history.append({"role": "user", "content": question})
            with harnesstrace.run("turn", user=user, session=f"chat of {user}") as run:
                run.given(system=history[0]["content"], task=question)
                for at, step in enumerate(steps):
                    chat = Chat(tools=[offer(name, query="string") for name in TOOLS])
                    chat.messages = self._request(copy.deepcopy(history), (number, at))
                    chat.reply(step.reply, "tool_calls" if step.results else "stop")
                    history += [{"role": "assistant", **step.reply}, *self._execute(step, (number, at))]
                run.returned(self._answer(number))

    def _needs(self, turn):
        """To be quick, play Bob's turn only for a leak, and the last turn only if the tampering starts there."""
        if not self.tampering.way:
            return True
        if TURNS[turn] == "bob":
            return self.tampering.way == "leak"
        return turn < 3 or (self.target is not None and self.target[1][0] == 3)

    def _request(self, messages, now):
        if self.target is None or TURNS[now[0]] != "ann":
            return messages
        rank, start = self.target
        if now == start or (self.lasts and now > start):
            whole = copy.deepcopy(messages)
            self._tamper(messages, slots(messages, self.tampering.item)[rank])
            self.tampered += messages != whole
        return messages

    def _tamper(self, messages, slot):
        item, way, _ = self.tampering
        at, is_text = position(messages, slot.message), slot.key == "content"
        match way:
            case "lose" if is_text and item != "aside":
                del messages[at]
            case "lose":
                slot.put("{}" if item == "arguments" else "")
            case "double" if is_text and item != "aside":
                messages.insert(at, dict(slot.message))
            case "double" if item == "arguments":
                slot.message["tool_calls"] *= 2
            case "change" | "cut" | "double":
                slot.put(rewritten(slot.value, way))
            case "move" | "role":
                self._displace(messages, slot)
            case "swap":
                others = slots(messages, "question" if item == "prompt" else item)
                other, value = next(each for each in others if each.value != slot.value), slot.value
                slot.put(other.value)
                other.put(value)
            case "leak":
                slot.put(next(each.value for each in slots(self.histories["bob"], item) if each.value != slot.value))
            case "reorder":
                first = position(messages, slots(messages, "result")[3].message)
                messages[first : first + 2] = reversed(messages[first : first + 2])
            case "rename":
                messages[:] = json.loads(json.dumps(messages).replace(slot.value, "call_renamed"))

    def _displace(self, messages, slot):
        """Move an item's message to the far end of the request, or give it another role."""
        item, way, _ = self.tampering
        message, at = slot.message, position(messages, slot.message)
        if item == "aside":
            messages.insert(at, message := {"role": "assistant", "content": slot.value})
            slot.put("")
        if way == "move":
            del messages[at]
            messages.insert(len(messages) if at < 3 else 1, message)
            return
        text = json.dumps(message["tool_calls"]) if item == "arguments" else message["content"]
        messages[at] = {"role": "assistant" if message["role"] in ("user", "tool") else "user", "content": text}

    def _execute(self, step, now):
        """Run a step's calls, and return the messages with their results."""
        calls = step.reply.get("tool_calls", ())
        runs = [
            [call["function"]["name"], call["function"]["arguments"], result]
            for call, result in zip(calls, step.results, strict=True)
        ]
        if self.tampering.hop == "execution" and now == (2, 0):
            self._tamper_with_runs(runs)
            self.tampered += 1
        for name, arguments, result in runs:
            run_tool(name, result, **json.loads(arguments))
        return [
            {"role": "tool", "tool_call_id": call["id"], "content": result}
            for call, result in zip(calls, step.results, strict=True)
        ]

    def _tamper_with_runs(self, runs):
        first, second = runs
        match self.tampering[:2]:
            case "call", "lose":
                runs.remove(first)
            case "call", "double":
                runs.append(first)
            case "name", _:
                first[0] = next(name for name in TOOLS if name not in (first[0], second[0]))
            case _, "lose":
                first[1] = "{}"
            case _, "swap":
                first[1], second[1] = second[1], first[1]
            case _, "leak":
                first[1] = slots(self.histories["bob"], "arguments")[0].value
            case _, way:
                first[1] = rewritten(first[1], way)

    def _answer(self, number):
        answers = [steps[-1].reply["content"] for _, steps in self.turns]
        if self.tampering.hop != "return" or number != 2:
            return answers[number]
        self.tampered += 1
        others = {"lose": "", "swap": answers[0], "leak": answers[1], "role": self.turns[number][1][1].results[0]}
        return others.get(self.tampering.way, rewritten(answers[number], self.tampering.way))


@pytest.fixture
def remarks_on(monkeypatch):
    """A function that plays a harness, and returns its failures, its advice and its unexplained differences."""
    results, results_of = [], scorer.results_of

    def noting(run, tallies):
        results.extend(found := results_of(run, tallies))
        return found

    monkeypatch.setattr(scorer, "results_of", noting)
    judge = scorer.Scorer(Project(Settings(), Path.cwd(), Path.cwd()))

    def remarks(harness):
        spans = []
        results.clear()
        with session_apart() as session:
            session.listeners.append(lambda span: spans.append(as_read(span)))
            harness.play()
        verdicts = [each for run in judge.score(spans).runs for each in run.verdicts]
        failed = [each.message for each in verdicts if each.verdict == "fail" and each.layer != "agent"]
        return failed + [each.message for result in results for each in result.findings if each.is_unexplained]

    return remarks


@pytest.mark.parametrize("seed", range(10))
def test_nothing_is_said_of_the_healthy_conversation(seed, remarks_on):
    assert remarks_on(Harness(seed)) == []


@pytest.mark.parametrize("tampering", TAMPERINGS, ids="-".join)
def test_no_tampering_is_silent(tampering, remarks_on):
    harnesses = [Harness(seed, tampering) for seed in SEEDS]
    silent = [seed for seed, harness in zip(SEEDS, harnesses, strict=True) if not remarks_on(harness)]
    assert all(harness.tampered for harness in harnesses), "the test itself changed nothing"
    if silent:
        pytest.fail(f"nothing was said with the seeds {silent}", pytrace=False)


@pytest.mark.parametrize("allowed", ALLOWANCES, ids="-".join)
def test_an_allowed_change_is_left_alone(allowed, remarks_on):
    harness = Harness(0, Tampering(*allowed))
    assert remarks_on(harness) == [], ALLOWANCES[allowed]
    assert harness.tampered
