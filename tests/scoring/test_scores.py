import pytest

import harnesstrace
from harnesstrace.scoring.comparison import compare
from harnesstrace.scoring.report_model import RunVerdict
from harnesstrace.scoring.scores import harness_scores, rates
from harnesstrace.scoring.statistics import difference, sign_test, wilson
from tests.story import LOG, Chat, Story


def table(*said):
    return rates(
        RunVerdict(criterion, "agent" if criterion.startswith("agent") else "harness", verdict, "", ())
        for criterion, verdict in said
    )


def test_the_score_is_the_mean_of_components_each_the_mean_of_its_rates():
    found = table(
        ("tools/a", "pass"),
        ("tools/a", "fail"),
        ("tools/b", "pass"),
        ("context/c", "fail"),
        ("lifecycle/d", "unknown"),
        ("agent/e", "fail"),
        ("tools/f", "n/a"),
    )
    total, parts = harness_scores(found, {})
    assert (total.score, total.coverage, total.exercised) == (37.5, 0.8, 3)
    assert (parts["tools"].score, parts["context"].score, parts["lifecycle"].score, parts["lifecycle"].coverage) == (
        75,
        0,
        None,
        0,
    )
    assert harness_scores(found, {"tools": 3, "tools/b": 0})[0].score == 37.5
    assert harness_scores(found, {"context": 0})[0].score == 75


def test_with_nothing_decided_there_is_no_score():
    assert harness_scores(table(("tools/a", "unknown")), {})[0].score is None


def test_intervals_agree_with_published_values():
    assert wilson(81, 263) == (0.2553, 0.3662)  # Newcombe (1998), Statistics in Medicine 17, both papers.
    assert difference((48, 80), (56, 70)) == (0.2, (0.0524, 0.3339))
    assert sign_test(9, 1) == pytest.approx(0.0215, abs=1e-4)


def cut(s):
    s.call(LOG, LOG[:300], page=1)


def cut_and_read_again(s):
    cut(s)
    s.call(LOG, page=1)


def wrong_usage(s):
    s.call()
    s.run.usage(1, 1)


@pytest.mark.parametrize(
    ("tell", "outcome", "kind", "roles"),
    [
        (Chat.call, True, "clean", []),
        (cut, True, "absorbed", []),
        (cut, False, "harness", ["defect", "request", "answer"]),
        (cut_and_read_again, False, "unlinked", []),
        (wrong_usage, False, "unlinked", []),
        (lambda s: s.call(ConnectionError("the database is unreachable")), False, "environment", ["fault"]),
        (lambda s: [s.call(ConnectionError("the database is unreachable")), s.call()], False, "agent", []),
        (lambda s: (s.ask(), s.show("a result that no tool was seen to give")), False, "inconclusive", []),
        (cut, None, "inconclusive", []),
    ],
)
def test_attribution(tell, outcome, kind, roles):
    with Story().told() as s:
        tell(s)
        s.end("There is no cause.")
        harnesstrace.outcome(outcome)
    attribution = s.report().attribution
    assert (attribution.kind, [link.role for link in attribution.chain]) == (kind, roles)
    assert {link.span_id for link in attribution.chain} <= {span.span_id for span in s.spans()}
    assert attribution.critical_step == (attribution.chain[0].span_id if roles else None)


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
    ],
)
def test_a_comparison_tells_change_from_noise(before, after, change):
    assert changes(before, after) == (change, [])


def test_a_score_that_rose_because_evidence_vanished_is_called_out():
    change, warnings = changes([cut], [lambda s: (s.ask(), s.show(LOG[:300]))])
    assert change == "evidence vanished" and "context/truncation-disclosed" in warnings[0]
