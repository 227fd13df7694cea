"""The mutation benchmark changes what it says, and labels fairly both ways."""

import copy
import importlib.util
import json
import os
import time
import types

import httpx
import pytest

import harnesstrace
from benchmarks.mutation import mutants, results, stories
from benchmarks.mutation.__main__ import main
from benchmarks.mutation.observer import Observer, flaws_of_reference, origins, sightings
from benchmarks.mutation.playing import Moment, Variant, play
from benchmarks.mutation.worker import NoResult, in_fork, variants_of
from harnesstrace.testing import offer

LIBRARY = """
import functools

def shouting(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        text = function(*arguments)
        return text.upper() if text else "nothing"
    return wrapper

class Base:
    def start(self):
        return "<"

class History(Base):
    @shouting
    def render(self, messages):
        text = super().start()
        for message in messages:
            if message == "b":
                continue
            text += message
        logger.append(text)
        return text + messages[-1]

    def unused(self, messages):
        messages.clear()

logger = []
"""


@pytest.fixture
def library(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    spec = importlib.util.spec_from_file_location("library", tmp_path / "library.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_each_mutant_of_the_lines_that_ran_does_what_its_name_says(library, tmp_path):
    path, folders = library.__file__, (str(tmp_path),)
    with mutants.counting_lines(folders) as hits:
        assert library.History().render("abcd") == "<ACDD"
    functions, rendered = mutants.live_functions(folders)[path], {}
    codes = [each.__code__ for each in functions]
    for mutant in mutants.mutants_of(path, hits[path]):
        mutants.apply(mutant, functions)
        rendered[mutant.line, mutant.operator] = library.History().render("abcd")
        for function, code in zip(functions, codes, strict=True):
            function.__code__ = code
    assert rendered == {
        ('return text.upper() if text else "nothing"', "invert"): "nothing",
        ("for message in messages:", "drop-first"): "<CDD",
        ("for message in messages:", "drop-last"): "<ACD",
        ("for message in messages:", "reverse"): "<DCAD",
        ('if message == "b":', "never"): "<ABCDD",
        ('if message == "b":', "always"): "<D",
        ("continue", "delete"): "<ABCDD",
        ("text += message", "delete"): "<D",
        ("text += message", "repeat"): "<AACCDDD",
        ("text += message", "overwrite"): "DD",
        ("return text + messages[-1]", "swap"): "D<ACD",
        ("return text + messages[-1]", "first-for-last"): "<ACDA",
    }
    assert (tmp_path / "library.py").read_text() == LIBRARY


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_gives_its_value_or_is_labelled():
    assert in_fork(os.getpid) != os.getpid()
    for job, timeout, label in [(lambda: 1 / 0, 60, "loud"), (lambda: time.sleep(600), 0.01, "hung")]:
        with pytest.raises(NoResult) as raised:
            in_fork(job, timeout)
        assert raised.value.args[0] == label


def test_a_seed_deals_the_same_variants_again_and_all_seeds_deal_all():
    agent = types.SimpleNamespace(APIS=("chat", "responses"), STORIES=("tools", "users"))
    assert variants_of("any", agent, 7) == variants_of("any", agent, 7)
    assert len({each for seed in range(30) for each in variants_of("any", agent, seed)}) == 8


def loop(keep=lambda history: history):
    """A module of `agents`, with a plain loop that sends what `keep` leaves of the history."""

    def build(*_variant):
        histories = {user: [{"role": "system", "content": stories.PROMPT}] for user in ("ann", "bob")}

        def reply(question, user):
            history = histories[user]
            history.append({"role": "user", "content": question})
            while True:
                body = {"model": "m", "messages": keep(history), "tools": [offer("locate"), offer("renew")]}
                response = httpx.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=body, verify=False)
                history.append(message := response.json()["choices"][0]["message"])
                if not message.get("tool_calls"):
                    return message["content"]
                history += [{"role": "tool", "tool_call_id": x["id"], "content": run(x)} for x in message["tool_calls"]]

        return reply

    def run(call):
        try:
            return str(getattr(stories, call["function"]["name"])(**json.loads(call["function"]["arguments"])))
        except LookupError as error:
            return f"Error: {error}"

    return types.SimpleNamespace(build=build)


@pytest.fixture
def played(model):
    """A function that plays a story. The fixture `model` restores the variables that a play sets."""
    return lambda story, **options: play(loop(**options), Variant(story, "chat", False))


def swap(items, first, second):
    items[first], items[second] = items[second], items[first]


# The last request: 0 the prompt, 1 a question, 2 two calls, 3 and 4 their results, ..., 9 an answer, 10 a question.
CHANGES = {
    "prompt lost": lambda messages: messages.pop(0),
    "question doubled": lambda messages: messages.append(messages[1]),
    "reply misplaced": lambda messages: messages[9].update(role="user"),
    "result misplaced": lambda messages: messages[3].update(tool_call_id=messages[4]["tool_call_id"]),
    "call misplaced": lambda messages: messages[2]["tool_calls"][0]["function"].update(name="renew"),
    "question reordered": lambda messages: swap(messages, 9, 10),
}
HARMLESS = {
    "parallel results in another order": lambda messages: swap(messages, 3, 4),
    "no text beside the calls": lambda messages: messages[2].update(content=None),
    "the developer role": lambda messages: messages[0].update(role="developer"),
    "text as blocks": lambda messages: messages[1].update(content=[{"type": "text", "text": messages[1]["content"]}]),
    "a note of the harness": lambda messages: messages.append({"role": "user", "content": "Go on."}),
}


def kinds(story, reference, transcript):
    return {f"{each.item} {each.kind}" for each in Observer(story, reference).differences(transcript)}


def test_harm_to_a_request_is_told_from_harmless_changes(played):
    reference = played("tools")
    assert not list(flaws_of_reference("tools", reference))
    for name, change in (CHANGES | HARMLESS).items():
        transcript = copy.deepcopy(reference)
        change(transcript.requests[Moment(1, "agent", 1)]["messages"])
        assert kinds("tools", reference, transcript) == {name} & CHANGES.keys()


def test_what_the_unchanged_agent_loses_too_is_no_defect_and_showing_it_is_none(played):
    whole, without = played("tools"), played("tools", keep=lambda history: history[1:])
    assert kinds("tools", without, without) == kinds("tools", without, whole) == set()


def test_other_executions_and_answers_are_defects(played):
    reference = played("users")
    transcript = copy.deepcopy(reference)
    transcript.ran[0] = transcript.ran[1]
    transcript.answers[1:] = reference.answers[0], reference.answers[2][-20:], reference.answers[1]
    assert kinds("users", reference, transcript) == {
        *("execution lost", "execution doubled"),
        *("answer lost", "answer leaked", "answer changed", "answer misplaced"),
    }


def test_a_summary_stands_for_what_its_summariser_was_shown(played):
    reference = played("compaction")
    transcript = copy.deepcopy(reference)
    messages = transcript.requests[Moment(3, "agent", 0)]["messages"]
    transcript.requests[Moment(0, "summariser", 0)] = shown = {"messages": messages[1:5]}
    messages[1:5] = [{"role": "user", "content": stories.summary(0)}]
    assert kinds("compaction", reference, transcript) == set()
    del shown["messages"][0]
    assert kinds("compaction", reference, transcript) == {"question lost"}


def test_an_agent_that_forgets_is_no_reference(played):
    forgetful = played("tools", keep=lambda history: history[-3:])
    assert "turn 2 lacks one of the user's questions" in flaws_of_reference("tools", forgetful)


@pytest.mark.parametrize(
    "body",
    [
        {
            "instructions": "oak-101",
            "input": [
                {"type": "function_call", "id": "item", "call_id": "a", "name": "locate", "arguments": "atlas-301"},
                {"type": "function_call_output", "call_id": "a", "output": "north-401"},
            ],
        },
        {
            "system": [{"type": "text", "text": "oak-101"}],
            "messages": [
                {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "locate", "x": "atlas-301"}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "north-401"}]},
            ],
        },
        {
            "systemInstruction": {"role": "user", "parts": [{"text": "oak-101"}]},
            "contents": [
                {"role": "model", "parts": [{"functionCall": {"id": "a", "name": "locate", "args": "atlas-301"}}]},
                {"role": "user", "parts": [{"functionResponse": {"id": "a", "response": "north-401"}}]},
            ],
        },
    ],
)
def test_the_observer_reads_each_api(body):
    assert dict(sightings(body)) == {"oak-101": "system", "atlas-301": "call a to locate", "north-401": "result of a"}


@pytest.mark.parametrize("story", stories.STORIES)
def test_no_two_texts_of_a_story_share_a_marker(story):
    texts = [text for turn in stories.STORIES[story] for text in (turn.question, *(step.text for step in turn.steps))]
    markers = stories.MARKER.findall(" ".join(texts))
    assert len(markers) == len(set(markers)) >= len(stories.STORIES[story]) * 2 and set(markers) <= set(origins(story))


def test_only_what_is_new_beside_the_unchanged_agent_counts():
    def outcome(failed, unknown):
        return results.outcome(results.Said({*failed}, {*unknown}), results.Said({"a"}, {"b"}))[0]

    assert [outcome("a", "b"), outcome("", "a"), outcome("a", "bc"), outcome("ab", "c")] == [
        *("missed", "missed", "unknown", "named")
    ]


def test_a_kept_folder_is_scored_again(played, tmp_path, capsys):
    def cutting(history):
        return [{**each, "content": each["content"][:25]} if each["role"] == "tool" else each for each in history]

    @harnesstrace.tool
    def locate(book):
        return f"The book {book} stands on a shelf of the north wing. " * 20

    rows = []
    for label, options in (("healthy", {}), ("silent", {"keep": cutting})):
        harnesstrace.instrument(dir=tmp_path / label)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(stories, "locate", locate)
            played("compaction", **options)
        harnesstrace.uninstrument()
        rows.append(results.Row("agno", "compaction", "chat", False, "x", 'a\t"b"', label, label, "result lost: …"))
    results.write_table(tmp_path, rows)
    assert results.read_table(tmp_path) == rows and not main(["--rescore", str(tmp_path)])
    assert "1 silent defects: 1 named (100%)" in capsys.readouterr().out


@pytest.mark.lengthy
def test_a_seed_gives_the_same_mutants_and_labels_twice(tmp_path):
    pytest.importorskip("smolagents")
    for name in "ab":
        assert not main(["--framework", "smolagents", "--story", "children", "--count", "8", "--keep", name])
    first, second = ([row[:8] for row in results.read_table(tmp_path / name)] for name in "ab")
    assert first == second and len(first) == 9
