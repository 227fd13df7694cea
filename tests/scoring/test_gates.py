"""A gate passes at its bound, and never on what was not seen."""

import pytest

import harnesstrace
from harnesstrace.criteria import Severity, criterion, failed, unknown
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
@pytest.mark.parametrize(
    ("tell", "why"), [(no_model_call, "no model call was seen"), (greeting, "no criterion was challenged")]
)
def test_blindness_gives_no_score_and_passes_no_gate(tell, why, gate):
    report = report_of(tell)
    assert (report.summary.harness_score, report.summary.no_score, report.summary.clean_runs) == (None, why, None)
    assert [(each.passed, each.message) for each in check_gates(report, Gates(**gate))] == [(False, why)]
    assert not passes(report, coverage=0, **gate)


@pytest.mark.parametrize("gate", ON_THE_HARNESS)
def test_a_provisional_score_passes_only_under_a_lower_coverage_gate(gate):
    report = report_of(unwatched)
    assert (report.summary.harness_score, report.summary.provisional) == (100, True)
    assert not passes(report, **gate) and passes(report, coverage=report.summary.coverage, **gate)


def test_runs_with_no_model_call_lower_the_coverage_of_the_rest():
    assert not report_of(healthy).summary.provisional
    assert report_of(no_model_call, no_model_call).summary.provisional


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
