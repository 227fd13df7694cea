"""Scenarios as data: how they are generated, shrunk, saved, told and turned into replies."""

import itertools
import json
import tempfile
from pathlib import Path
from typing import get_args

import httpx
import jsonschema
import pytest

from harnesstrace.probe import ScriptedModel
from harnesstrace.probe.fuzz.generate import generate
from harnesstrace.probe.fuzz.shrink import shrink
from harnesstrace.probe.scenarios.call_arguments import arguments_for
from harnesstrace.probe.scenarios.dialogue import dialogue
from harnesstrace.probe.scenarios.effects import EFFECTS
from harnesstrace.probe.scenarios.scenario import Arguments, Call, Move, Result, Scenario, Turn, hazards_of, load, save
from harnesstrace.probe.scenarios.scenario_plan import ScenarioPlan
from harnesstrace.probe.scenarios.toolbox import Skip, Toolbox
from harnesstrace.settings.settings_file import SettingsError
from harnesstrace.wire.messages import ToolDefinition
from tests.support import ROOT

FIELDS = {"port": {"type": "string"}, "day": {"type": ["string", "null"]}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["port"], "additionalProperties": False}
TOOLS = {name: ToolDefinition(name, SCHEMA) for name in ("tides", "moor", "scuttle")}


def toolbox(**more):
    return Toolbox(TOOLS, covered=["tides", "moor"], by_name=True, **{"is_service": True, "decides": True} | more)


def generated(seed, count=120, **more):
    return list(itertools.islice(generate(toolbox(**more), seed, Path(tempfile.gettempdir())), count))


@pytest.fixture(scope="module")
def scenarios():
    return generated(1, 240)


def test_a_seed_gives_the_same_scenarios_and_none_twice(scenarios):
    assert generated(1, 60) == scenarios[:60] != generated(2, 60)
    assert len(set(scenarios)) == len(scenarios)


def test_every_hazard_comes_soon_and_no_tool_without_a_stub_is_called(scenarios):
    met = frozenset().union(*map(hazards_of, scenarios))
    assert {f"arguments: {each}" for each in get_args(Arguments)[1:]} <= met
    assert {f"result: {each}" for each in get_args(Result)[1:] if not each.startswith("mcp_")} <= met
    assert {"3 turns", "user: bob", "approved: False", "cancel_at", "ids: restarted", "ending: stop", "times"} <= met
    assert {call.tool for each in scenarios for call in each.calls} == {"tides", "moor", "probe_teleport"}


def test_a_script_gets_one_turn_and_a_real_tool_only_ordinary_calls():
    made = generated(1, 60, is_service=False, safe=["scuttle"])
    assert {len(each.turns) for each in made} == {1}
    assert {call for each in made for call in each.calls if call.tool == "scuttle"} == {Call("scuttle")}


def test_each_scenario_is_saved_whole_and_can_be_told(scenarios):
    assert set(get_args(Result)) <= set(EFFECTS)
    for scenario in scenarios:
        save(scenario, Path("saved/one.json"), ["a finding"])
        assert load(Path("saved/one.json")) == scenario
        assert len(dialogue(scenario)) >= sum(1 + len(turn.moves) for turn in scenario.turns)


def test_shrinking_leaves_only_the_hazards_that_matter(scenarios):
    def fails(scenario):
        return any(move.ending == "stop" and len(move.calls) > 1 for turn in scenario.turns for move in turn.moves)

    smallest = [shrink(each, fails) for each in scenarios if fails(each)]
    assert len(smallest) > 3
    for each in smallest:
        assert hazards_of(each) - {"an unknown tool"} == {"a call", "parallel calls", "ending: stop"}
        assert len(each.calls) == 2


def test_shrinking_prefers_the_milder_hazard_and_brings_no_new_one():
    def scenario(*moves):
        return Scenario((Turn(moves=moves),))

    retry, raises = (Move((Call("tides", result=each),)) for each in ("retry", "raises"))
    assert shrink(scenario(retry), lambda each: "result: raises" in hazards_of(each)) == scenario(raises)
    answer = scenario(Move(text=True))
    assert shrink(answer, lambda each: bool(each.turns[0].moves)) == answer


@pytest.mark.parametrize("kind", get_args(Arguments))
def test_a_strict_tools_arguments_always_fit_its_schema(kind):
    jsonschema.validate(arguments_for(ToolDefinition("tides", SCHEMA, strict=True), kind, "probe-call-7"), SCHEMA)
    loose = arguments_for(TOOLS["tides"], kind, "probe-call-7")
    is_a_slip = kind in ("no fields", "an extra field", "broken JSON")
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(loose) != is_a_slip
    assert (loose == {"port": "probe-call-7"}) == (kind == "valid")


def first_reply(move, path="/v1/chat/completions", **body):
    tools = [{"type": "function", "function": {"name": "tides", "parameters": SCHEMA}}]
    tools = [{"name": "tides", "input_schema": SCHEMA}] if "messages" in path else tools
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "When?"}], "tools": tools, **body}
    with ScriptedModel(ScenarioPlan(Scenario((Turn(moves=(move,)),)), toolbox(), Path()).plan.steps) as model:
        return model.replies[0] if httpx.post(model.url + path, json=body) else None


def test_a_provider_does_only_what_it_can():
    move = Move((Call("tides"),) * 2, reasoning=True, ending="stop", ids="the same")
    chat, claude = first_reply(move), first_reply(move, "/v1/messages")
    assert (len({each.id for each in chat.calls}), chat.finishes_with_stop, bool(chat.thinking)) == (1, True, True)
    assert (len({each.id for each in claude.calls}), claude.finishes_with_stop, claude.thinking) == (2, False, "")
    assert len(first_reply(move, parallel_tool_calls=False).calls) == 1
    assert first_reply(move, tool_choice="none").calls == ()
    assert first_reply(Move(error="overflow")).failure is None


@pytest.mark.parametrize(
    ("scenario", "words"),
    [(Scenario((Turn(), Turn())), "needs --turn"), (Scenario((Turn(moves=(Move((Call("scuttle"),)),)),)), "no stub")],
)
def test_a_scenario_that_the_harness_cannot_play_is_refused(scenario, words):
    with pytest.raises(Skip, match=words):
        ScenarioPlan(scenario, toolbox(is_service=False), Path())


SAVED = {"format": 1, "scenario": {"turns": [{"moves": [{"text": True, "ending": "length"}]}, {}]}}


def test_a_file_of_format_1_opens_as_an_editor_saves_it():
    Path("one.json").write_bytes(json.dumps(SAVED, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(Path("one.json")) == Scenario((Turn(moves=(Move(text=True, ending="length"),)), Turn()))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (json.dumps(SAVED | {"format": 2}).encode(), "format"),
        (json.dumps(SAVED).replace("ending", "endnig").encode(), "endnig"),
        (json.dumps(SAVED).encode("utf-16"), "UTF-8"),
        (json.dumps(SAVED).encode()[:40], "truncated"),
        (b" " * (2 << 20), "1 MiB"),
    ],
    ids=["newer", "misspelt", "UTF-16", "cut", "large"],
)
def test_a_file_that_cannot_be_read_gets_its_cause(data, words):
    Path("one.json").write_bytes(data)
    with pytest.raises(SettingsError, match=words):
        load(Path("one.json"))


def test_the_scenarios_that_the_docs_list_open():
    files = list((ROOT / "examples/scenarios").glob("*.json"))
    assert files and all(
        hazards_of(load(file)) and file.name in (ROOT / "docs/defects.md").read_text() for file in files
    )
