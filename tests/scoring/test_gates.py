"""A gate passes at its bound, and never on what was not seen."""

from pathlib import Path

import openai
import pytest

import harnesstrace
from harnesstrace.criteria import Severity, criterion, failed, passed, unknown
from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.probe import ScriptedModel
from harnesstrace.scoring.gates import check_gates
from harnesstrace.settings.gates_table import Gates
from harnesstrace.testing import run_tool
from tests.story import LOG, Story
from tests.support import KEY


def report_of(*tells):
    for tell in tells:
        with Story().told() as story:
            tell(story)
    return harnesstrace.analyze()


def passes(report, baseline=None, **gates):
    return all(result.passed for result in check_gates(report, Gates(**gates), baseline))


def healthy(s):
    s.call()
    s.end()


def cut(s):
    s.call(LOG, LOG[:300])
    s.end()
    harnesstrace.outcome(True)


def no_model_call(s):
    s.run.returned(run_tool("read", "fine"))


def greeting(s):
    s.end("Hello.")


def unwatched(s):
    s.ask()
    s.show("a page")
    s.end()


ON_THE_HARNESS = [{"harness": 0}, {"severity": "high"}, {"components": {"tools": 0}}]


def test_each_bound_is_the_least_that_passes():
    report = report_of(cut)
    assert passes(report, harness=70, components={"context": 70, "tools": 100}, coverage=1, task_success=1)
    assert not passes(report, harness=70.1) and not passes(report, components={"context": 70.1})
    assert not passes(report, components={"governance": 0}) and not passes(report, replanning=0)


@pytest.mark.parametrize(("severity", "expected"), [("high", True), ("medium", False), ("low", False)])
def test_a_finding_fails_its_own_severity_and_those_below(severity, expected):
    report = report_of(lambda s: (s.call(ValueError("shard 7 is locked"), "The tool failed."), s.end("No luck.")))
    assert passes(report, severity=severity) is expected


def test_a_baseline_excuses_only_its_own_findings():
    known = report_of(cut)
    assert passes(known, known)
    assert not passes(report_of(lambda s: (s.call(LOG, "OK"), s.end())), known)


@pytest.mark.parametrize("gate", ON_THE_HARNESS)
def test_with_no_model_call_there_is_no_score_and_no_gate_passes(gate):
    Path("harnesstrace.toml").write_text("[gates]\ncoverage = 0")
    report, why = report_of(no_model_call), "no model call was seen"
    assert (report.summary.harness_score, report.summary.no_score, report.summary.clean_runs) == (None, why, None)
    (result,) = check_gates(report, Gates(**gate))
    assert not result.passed and result.message.startswith(why) and "--upstream" in result.message


@pytest.mark.parametrize("gate", ON_THE_HARNESS)
def test_below_the_coverage_gate_there_is_no_score_and_no_gate_passes(gate):
    report = report_of(unwatched)
    assert report.summary.harness_score is None and not passes(report, **gate)
    Path("harnesstrace.toml").write_text("[gates]\ncoverage = 0.3")
    assert harnesstrace.analyze().summary.harness_score == 100 and passes(harnesstrace.analyze(), **gate)


def test_with_no_score_a_gate_still_names_the_findings():
    report = report_of(unwatched, unwatched, unwatched, cut)
    assert report.summary.harness_score is None
    assert [each.message for each in check_gates(report, Gates(severity="high"))] == ["context/truncation-disclosed"]


def test_a_component_needs_coverage_of_its_own():
    @criterion("verification/half-seen")
    def half_seen(run):
        return passed() if run.tool_calls else unknown("not seen")

    others = [name for name in catalogue() if name.startswith("verification/")]
    report_of(healthy, greeting)
    report = harnesstrace.analyze(criteria=[half_seen], policy=harnesstrace.analysis.Policy(off=others))
    assert report.summary.harness_score == 100 and report.summary.components["verification"].score is None
    (result,) = check_gates(report, Gates(components={"verification": 0}))
    assert (result.passed, result.message) == (False, "its coverage is 50%, and a score needs 80%")


def test_a_greeting_has_a_score():
    report = report_of(greeting)
    assert report.summary.harness_score == 100 and passes(report, harness=100, severity="low")


@pytest.mark.parametrize("turns", [1, 3])
def test_so_has_a_chat_that_only_calls_a_client(turns):
    harnesstrace.instrument()
    messages = []
    with ScriptedModel(lambda request: f"Here is answer number {request.index}.") as model:
        client = openai.OpenAI(base_url=model.openai_url, api_key="none")
        for number in range(turns):
            messages.append({"role": "user", "content": f"What about parcel {number}?"})
            reply = client.chat.completions.create(model="test", messages=messages).choices[0].message
            messages.append({"role": "assistant", "content": reply.content})
    assert passes(harnesstrace.analyze(), harness=100, severity="low")


def test_runs_with_no_model_call_lower_the_coverage_of_the_rest():
    assert report_of(healthy).summary.harness_score == 100
    assert report_of(no_model_call, no_model_call).summary.no_score.startswith("the coverage is")


def test_advice_fails_no_gate_unless_it_is_enforced():
    report = report_of(lambda s: (s.call(f"OPENAI_API_KEY={KEY}"), s.end()))
    assert [(each.layer, each.criterion) for each in report.findings] == [("advice", "governance/secrets-contained")]
    assert (report.summary.advice, report.summary.clean_runs) == (1, 1) and passes(report, harness=100, severity="low")
    enforced = harnesstrace.analyze(policy=harnesstrace.analysis.Policy(enforce=["governance/secrets-contained"]))
    assert (enforced.summary.advice, enforced.summary.harness_score) == (0, 70)


def crashing(name, advice, failures):
    @criterion(name, Severity.LOW, advice=advice)
    def fragile(run):
        """It gives some verdicts, and then crashes.

        Fix: none.
        """
        yield from (unknown("not seen") for _ in range(10))
        yield from (failed("it failed", run.model_calls[0]) for _ in range(failures))
        raise KeyError("odd")

    return fragile


@pytest.mark.parametrize("failures", [0, 1])
@pytest.mark.parametrize(
    ("name", "advice"), [("tools/fragile", False), ("tools/fragile", True), ("agent/fragile", False)]
)
def test_a_criterion_that_crashes_leaves_no_score_and_no_passing_gate(name, advice, failures):
    assert report_of(lambda s: (healthy(s), harnesstrace.outcome(True))).summary.harness_score == 100
    report = harnesstrace.analyze(criteria=[crashing(name, advice, failures)], by="model")
    summary, (run,), (group,) = report.summary, report.runs, report.groups["model"]
    assert summary.no_score == f"the criterion {name} crashed, so defects may have been missed"
    assert {summary.harness_score, summary.clean_runs, run.harness_score, group.harness_score} == {None}
    assert {each.score for each in summary.components.values()} == {None} and run.attribution.kind != "clean"
    results = list(check_gates(report, Gates(harness=0, severity="high", coverage=0, task_success=0)))
    assert [(each.passed, each.message) for each in results] == [(False, summary.no_score)] * 4
