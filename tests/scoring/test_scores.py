import pytest

import harnesstrace
from harnesstrace.scoring.comparison import compare
from harnesstrace.scoring.harness_score import (
    macro_pass_rate,
    of_the_harness,
    rates,
    score_interval,
    score_of,
    why_no_score,
)
from harnesstrace.scoring.report_model import RunVerdict
from harnesstrace.scoring.statistics import difference, sign_test, wilson
from harnesstrace.testing import Chat
from tests.story import LOG, Story

SEVERITIES = {"tools/high": "high", "tools/medium": "medium", "context/low": "low", "context/high": "high"}


def table(*said):
    """Each is a criterion and a verdict. `held` is a pass with no challenge."""
    verdicts = (
        RunVerdict(
            name,
            "agent" if name.startswith("agent") else "advice" if word == "advice" else "harness",
            {"held": "pass", "advice": "fail", "unexplained": "unknown"}.get(word, word),
            "",
            (),
            challenged=word in ("pass", "fail", "unexplained"),
            unexplained=word == "unexplained",
        )
        for name, word in said
    )
    return of_the_harness(rates(verdicts, SEVERITIES))


def score(*said, **weights):
    return score_of(table(*said), weights, True).score


def test_a_failed_criterion_costs_by_its_severity_and_its_rate():
    assert [score((name, "fail")) for name in ("tools/high", "tools/medium", "context/low")] == [70, 88, 96]
    assert score(("tools/high", "fail"), ("tools/high", "pass")) == 77.5
    assert score(("tools/high", "fail"), *[("tools/high", "pass")] * 9999) == 85
    assert score(("tools/high", "fail"), ("context/high", "fail"), ("tools/medium", "fail")) == 43.1


def test_no_pass_wins_a_failure_back():
    others = [(f"tools/other-{number}", "pass") for number in range(50)]
    assert score(("tools/high", "fail"), *others, *[("tools/high", "held")] * 50) == 70


def test_advice_and_the_agent_layer_are_in_no_score():
    assert (
        score(("tools/high", "pass"), ("tools/high", "advice"), ("context/high", "advice"), ("agent/e", "fail")) == 100
    )


def test_weights_multiply_and_a_cost_is_at_most_everything():
    failing = ("tools/high", "fail")
    assert [score(failing, tools=2), score(failing, tools=0), score(failing, tools=50)] == [40, 100, 0]
    assert score(failing, **{"tools": 2, "tools/high": 0.25, "context": 9}) == 85


def test_an_unexplained_difference_costs_what_a_low_defect_does_and_is_no_gap_in_coverage():
    assert score(("tools/high", "unexplained")) == score(("context/low", "fail")) == 96
    assert score(("tools/high", "unexplained"), *[("tools/high", "pass")] * 9999) == 98
    assert score(("tools/high", "unexplained"), tools=2) == 92
    assert score(("tools/high", "unexplained"), ("tools/high", "fail")) == 75.2
    assert score_of(table(("tools/high", "unexplained")), {}, True).coverage == 1


def test_a_score_needs_a_model_call_the_coverage_and_a_challenge_or_an_answer():
    def obstacle(*said, model_calls=1, views=("shown",), least=0.8):
        return why_no_score(table(*said), model_calls, views, least)

    unseen, passed, held = ("tools/medium", "unknown"), ("tools/high", "pass"), ("tools/high", "held")
    assert obstacle(passed, model_calls=0) == "no model call was seen"
    assert obstacle(unseen, *[passed] * 4) is None and obstacle(unseen, passed, least=0.5) is None
    assert obstacle(unseen, *[passed] * 3) == "the coverage is 75%, and a score needs 80%"
    assert obstacle(held) == obstacle(views=("shown", "asked")) == "no criterion was challenged"
    assert obstacle(held, views=("shown", "asked")) is None


def test_coverage_and_the_macro_pass_rate():
    found = table(
        ("tools/a", "pass"), ("tools/a", "fail"), ("tools/b", "held"), ("context/c", "fail"), ("lifecycle/d", "unknown")
    )
    assert (score_of(found, {}, True).coverage, score_of(found, {}, True).challenged) == (0.8, 2)
    assert [macro_pass_rate(found, weights) for weights in ({}, {"tools": 3, "tools/b": 0}, {"context": 0})] == [
        37.5,
        37.5,
        75,
    ]


def test_a_scores_interval_follows_from_those_of_its_rates():
    low, high = score_interval(table(*[("tools/high", "fail"), ("tools/high", "pass")] * 10), {})
    assert 70 < low < 77.5 < high < 85 and score_interval(table(("tools/high", "pass")), {}) is None


def test_intervals_agree_with_published_values():
    assert wilson(81, 263) == (0.2553, 0.3662)  # Newcombe (1998), Statistics in Medicine 17, both papers.
    assert difference((48, 80), (56, 70)) == (0.2, (0.0524, 0.3339))
    assert sign_test(9, 1) == pytest.approx(0.0215, abs=1e-4)


def cut(s):
    s.call(LOG, LOG[:300], page=1)


def wrong_usage(s):
    s.call()
    s.run.usage(1, 1)


def recorded(folder, *tells):
    for number, tell in enumerate(tells):
        with Story(dir=folder).told(task=number) as s:
            tell(s)
            s.end()
            harnesstrace.outcome(number % 2)
    return harnesstrace.analyze(folder, by="model")


def test_many_runs_give_a_short_list_worst_first():
    report = recorded(
        "a", *[wrong_usage] * 30, *[lambda s, size=size: s.call(LOG, LOG[:size]) for size in range(100, 120)]
    )
    assert [(f.criterion, f.runs, len(f.examples)) for f in report.findings] == [
        ("context/truncation-disclosed", 20, 3),
        ("observability/usage-accurate", 30, 3),
    ]
    assert (report.summary.task_success, report.summary.hidden_failures, report.summary.clean_runs) == (0.5, 0.5, 0)
    assert (report.summary.defects, report.summary.harness_score) == ({"high": 1, "medium": 0, "low": 1}, 67.2)
    assert [(group.labels, group.runs) for group in report.groups["model"]] == [({"model": "test"}, 50)]


def marked(s):
    s.call(LOG, f"{LOG[:300]} [truncated] {LOG[-300:]}")


def changes(before, after):
    comparison = compare(recorded("before", *before), recorded("after", *after))
    return {shift.criterion: shift.change for shift in comparison.criteria}.get(
        "context/truncation-disclosed"
    ), comparison.warnings


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ([cut], [marked], "fixed"),
        ([marked], [cut], "regressed"),
        ([cut] * 5 + [marked] * 5, [marked] * 6 + [cut] * 4, "noise"),
        ([cut] * 12 + [marked], [marked] * 12 + [cut], "improved"),
        ([cut, marked], [cut, marked], None),
        ([cut], [Chat.call], "no longer challenged"),
        ([marked], [Chat.call], None),
        ([Chat.call], [cut], "regressed"),
        ([Chat.call], [marked], "newly decided"),
    ],
)
def test_a_comparison_tells_change_from_noise(before, after, change):
    assert changes(before, after) == (change, [])


def test_failures_whose_evidence_vanished_are_called_out():
    change, warnings = changes([cut], [lambda s: (s.ask(), s.show(LOG[:300]))])
    assert change == "evidence vanished" and "context/truncation-disclosed" in warnings[0]
