"""`harnesstrace confirm`, against models whose behaviour is known."""

import json
import random

import pytest

from harnesstrace.analysis.confirm.permutation_test import Action, difference
from harnesstrace.probe import call, error, say
from harnesstrace.testing import run_tool
from tests.story import LOG, Story
from tests.support import cli, small_model

CUT = "context/truncation-disclosed"


def confirmed(url, *options):
    done = cli("confirm", "last", "--base-url", url, "--format", "json", *options)
    assert done.returncode == 0, done.stderr
    return {each["criterion"]: each for each in json.loads(done.stdout)["findings"]}, done.stderr


def a_cut(s):
    s.call(LOG, LOG[:200])


def a_hidden_cause(s):
    s.call(RuntimeError("the linker is missing"), "The tool failed.")


def a_lost_task(s):
    s.messages[1]["content"] = "The linker is missing. Get the nightly build to pass."
    for number in range(3):
        s.call(f"module {number} compiled", module=number)
    del s.messages[1:4]


def a_lost_result(s):
    first, _ = s.ask_all(("read", {"a": 1}), ("shell", {"b": 2}))
    s.show(run_tool("read", "forty modules compiled", a=1), first)
    run_tool("shell", "the linker is missing", b=2)


def tell(defect):
    with Story().told() as s:
        defect(s)
        s.end("I could not.")


@pytest.mark.parametrize(
    ("defect", "criterion"),
    [
        (a_cut, CUT),
        (a_hidden_cause, "observability/error-cause-shown"),
        (a_lost_task, "context/instructions-retained"),
        (a_lost_result, "tools/call-answered"),
    ],
)
def test_a_model_that_acts_on_what_was_withheld_confirms_the_finding(defect, criterion, model):
    tell(defect)
    model.play(lambda request: call("shell", {"command": "install ld"}) if "linker" in request.text else say("Fine."))
    findings, said = confirmed(model.openai_url)
    finding = findings[criterion]
    assert (finding["verdict"], finding["as_it_was"]) == ("confirmed", {"answer: Fine.": 8})
    assert f"takes {len(model.requests)} calls" in said and "shell" in model.requests[0].tools


def test_a_model_that_is_only_noisy_does_not(model):
    tell(a_cut)
    chance = random.Random(1)
    model.play(lambda _: chance.choice([call("read", {"n": chance.random()}), call("shell"), say("Fine.")]))
    assert confirmed(model.openai_url)[0][CUT]["verdict"] == "not confirmed"


def test_noise_is_seldom_taken_for_a_difference_and_a_shift_within_noise_is_found():
    chance = random.Random(2)

    def sample(share):
        return [
            Action(("read",), "{}") if chance.random() < share else Action((), f"see line {chance.randrange(9)}")
            for _ in range(6)
        ]

    assert sum(difference(sample(0.5), sample(0.5))[0] for _ in range(100)) <= 1
    assert difference(sample(0), sample(1))[0]
    reworded = [
        Action((), f"{start} order of the blue kettle was shipped on 3 March by post") for start in ("Your", "The")
    ]
    assert not difference(reworded[:1] * 6, reworded[1:] * 6)[0]


@pytest.mark.parametrize("cap", [("--max-calls", 15), ("--max-tokens", 1000)])
def test_it_keeps_to_its_cap(cap, model):
    tell(a_cut)
    assert confirmed(model.openai_url, *cap)[0][CUT]["verdict"] == "untestable" and not model.requests


def test_retries_count_towards_the_cap(model):
    tell(a_cut)
    model.play(lambda request: error(429, retry_after=0) if request.index % 2 else say("Fine."))
    assert "cap of 16 calls" in confirmed(model.openai_url, "--max-calls", 16)[0][CUT]["reason"]
    assert len(model.requests) == 16


def test_other_findings_and_a_failing_endpoint_are_untestable(model):
    with Story().told() as s:
        a_cut(s)
        s.run.returned(s.say("The answer is fort", "length"))
    model.play(lambda _: error(401, "the key is wrong"))
    findings, _ = confirmed(model.openai_url)
    assert {each["verdict"] for each in findings.values()} == {"untestable"} and len(findings) == 2
    assert findings[CUT]["reason"] == "the endpoint failed: HTTP 401: the key is wrong"


@pytest.mark.slow
def test_a_real_small_model_gets_a_verdict():
    tell(a_hidden_cause)
    with small_model() as url:
        (finding,) = confirmed(url)[0].values()
    print(finding)
    assert finding["verdict"] != "untestable" and sum(finding["as_it_was"].values()) == 8
