"""A fix is not hidden by the runs before it."""

import re
from datetime import UTC, datetime

import pytest

import harnesstrace
from harnesstrace.analysis import DumpError, SettingsError
from harnesstrace.scoring.comparison import compare
from tests.scoring.test_gates import cut, healthy, passes, report_of
from tests.story import LOG
from tests.support import cli, failures


def whole(s):
    s.call(LOG)
    s.end()


def test_since_until_and_by(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=1")
    report_of(cut)
    fixed = datetime.now(UTC)
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=2")
    report_of(whole, whole)
    assert not failures(harnesstrace.analyze(since=fixed)) and len(harnesstrace.analyze(until=fixed).runs) == 1
    assert len(harnesstrace.analyze(since="1h", until=str(datetime.now(UTC).date())).runs) == 3
    groups = harnesstrace.analyze(by=["service.version", "day"]).groups
    assert [(each.labels["service.version"], each.harness_score) for each in groups["service.version"]] == [
        ("1", 70),
        ("2", 100),
    ]
    assert str(fixed.date()) in [each.labels["day"] for each in groups["day"]]
    since = re.search(r"1 finding did not occur in the newest 2 runs: see --since (\S+)", cli("analyze").stderr)[1]
    assert "2 runs" in cli("analyze", "--since", since).stdout.splitlines()[0]
    with pytest.raises(DumpError, match="no run began in that period"):
        harnesstrace.analyze(until="2001-01-01")
    with pytest.raises(SettingsError, match="write a time"):
        harnesstrace.analyze(since="1/2/2026")


def apart(monkeypatch, name, *tells):
    monkeypatch.setenv("HARNESSTRACE_DIR", name)
    return report_of(*tells)


def test_a_baseline_does_not_excuse_a_defect_that_became_common(monkeypatch):
    rare = apart(monkeypatch, "rare", cut, *[whole] * 19)
    assert passes(apart(monkeypatch, "noise", cut, cut, *[whole] * 18), rare)
    assert not passes(apart(monkeypatch, "common", *[cut] * 20), rare)


def test_a_cut_is_fixed_only_if_as_long_a_result_is_now_shown_whole(monkeypatch):
    before = apart(monkeypatch, "before", cut)
    for tell, change in ((whole, "fixed"), (healthy, "no longer challenged")):
        assert [
            each.change
            for each in compare(before, apart(monkeypatch, change, tell)).criteria
            if each.before and each.before.failed
        ] == [change]
