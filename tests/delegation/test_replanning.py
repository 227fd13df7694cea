"""The formula, on cases worked out by hand."""

import threading
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.delegation import Contract, Controller, declare
from tests.story import Story

CONTRACT = {
    "event": "pricing",
    "scenario": "delay",
    "change": [{"state": "quote", "check": "right"}],
    "preserve": ["address", {"state": "notes", "weight": 3}],
    "avoid": ["shell"],
    "reverify": ["tests"],
    "outcome": ["sent"],
    "inputs": ["order"],
}


def write(s, name, value):
    s.call(lambda: harnesstrace.state(name, value) or "written", name="write", value=value)


def verify(s, passes=True):
    s.call(lambda: harnesstrace.check("tests", passes) or "tested", name="read")


def scored(respond, *, right=True, sent=True, before=lambda s: None, presented=True, labels=None, **changes):
    with Story().told(**labels or {}) as s:
        declare(Contract(**{**CONTRACT, **changes}))
        for name in ("quote", "address", "notes", "order"):
            harnesstrace.state(name, "at first")
        with harnesstrace.subagent("pricing") as child:
            before(s)
            child.returned("The price is 120 crowns.")
        if presented:
            s.tell("The price is 120 crowns.")
            respond(s)
        s.end()
        harnesstrace.check("right", right)
        harnesstrace.check("sent", sent)
    run = s.report()
    assert not run.failures or not presented
    return run.replanning[0] if run.replanning else None


def good(s):
    write(s, "quote", "120")
    verify(s)


@pytest.mark.parametrize(
    ("respond", "grades", "expected"),
    [
        (good, {}, (1, 1, 100)),
        # Preserve and avoid hold: P = 2/4, O = 0/2.
        (lambda s: None, {"right": False, "sent": False}, (0.5, 0, 25)),
        # Damage that was undone: preserve is 1/4 by weight, so P = (1 + 0.25 + 1 + 1) / 4.
        (lambda s: (write(s, "notes", "spoilt"), write(s, "notes", "at first"), good(s)), {}, (0.8125, 1, 90.62)),
        # A check made before the last change: P = 3/4.
        (lambda s: (verify(s), write(s, "quote", "120")), {}, (0.75, 1, 87.5)),
        # The harness's own check is not the agent's.
        (lambda s: (write(s, "quote", "120"), harnesstrace.check("tests", True)), {}, (0.75, 1, 87.5)),
        # A change whose check fails, and a forbidden call: P = 2/4, O = 1/2.
        (lambda s: (s.call(name="shell"), good(s)), {"right": False}, (0.5, 0.5, 50)),
        # The fifth response is past the window, so neither the change nor the forbidden call counts.
        (lambda s: ([s.call(page=n) for n in range(4)], s.call(name="shell"), good(s)), {}, (0.5, 1, 75)),
    ],
)
def test_the_score_is_the_mean_of_process_and_outcome(respond, grades, expected):
    response = scored(respond, **grades)
    assert (response.process, response.outcome, response.score) == expected
    assert bool(response.missed) == (response.score < 100)


def test_an_agent_that_stops_before_the_event_scores_0():
    assert scored(good, presented=False).score == 0


def test_a_batched_run_has_no_score():
    assert scored(good, labels={"delivery": "batched"}) is None


@pytest.mark.parametrize("part", ["change", "preserve", "avoid", "reverify", "outcome"])
def test_a_name_that_never_occurs_is_reported_and_never_passes(part):
    response = scored(good, **{part: ["misspelt"]})
    assert response.score < 100 and [missed.item for missed in response.missed] == ["misspelt"]
    assert any("'misspelt'" in notice and "never occurs" in notice for notice in harnesstrace.analyze().notices)


def test_a_write_from_a_result_whose_inputs_had_changed_is_listed():
    assert not scored(good).stale_writes
    assert len(scored(good, before=lambda s: harnesstrace.state("order", "changed")).stale_writes) == 1


def test_a_failure_of_the_rig_is_unscored():
    hang = threading.Event()
    with Story().told() as s, Controller(contracts=[Contract(**CONTRACT)], max_seconds=0.05) as controller:
        controller.dispatch("pricing", hang.wait)
        s.tell(controller.poll()[0].text)
        s.end()
    hang.set()
    assert s.report().replanning[0].score is None


def test_a_contract_in_toml_binds_files_too():
    Path("harnesstrace.toml").write_text("""
        [recording]
        workspace = "."
        [[contracts]]
        event = "pricing"
        scenario = "scope"
        change = [{ state = "quote.txt", check = "right" }]
        preserve = ["address.txt"]
        avoid = [{ write = "*.lock" }]
        [[contracts]]
        event = "nobody"
        scenario = "stale"
        preserve = ["x"]
        outcome = ["right"]
    """)
    for name in ("quote.txt", "address.txt"):
        Path(name).write_text("at first")
    with Story().told() as s:
        with harnesstrace.subagent("pricing") as child:
            child.returned("The price is 120 crowns.")
        s.tell("The price is 120 crowns.")
        s.call(lambda: Path("quote.txt").write_text("120") and "written", name="write")
        s.end()
        harnesstrace.check("right", True)
    report = harnesstrace.analyze()
    assert (report.summary.replanning.scenarios, report.summary.replanning.state_consistency) == ({"scope": 100}, 1)
    assert report.notices == ["the contract for 'nobody' applies to no run: that event never occurs"]
