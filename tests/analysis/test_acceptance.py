"""An `accept` entry excuses only what it names, only until it expires, and is reported if it excuses nothing."""

from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest

import harnesstrace
from harnesstrace.analysis import Policy, SettingsError
from harnesstrace.testing import Chat, run_tool
from tests.reports.test_locations import line_of, record
from tests.story import LOG, Story
from tests.support import cli, failures, verdicts

ARGUMENTS, CUT = "tools/arguments-faithful", "context/truncation-disclosed"


def time_at(moment):
    return mock.patch("harnesstrace.settings.policy.datetime", mock.Mock(now=lambda zone: moment))


def accepting(criterion, *entries):
    accept = [{"criterion": criterion, "reason": "It is meant.", **entry} for entry in entries]
    return harnesstrace.analyze(policy=Policy(accept=accept))


def search(**given):
    """The model asks for 500 rows of its own tenant, and the tool is given these arguments."""
    with Story().told() as s:
        s.ask("read", {"query": "parcels", "limit": 500, "scope": {"tenant": "north"}})
        s.show(run_tool("read", "three rows", **given))
        s.end()


@pytest.mark.parametrize(
    ("limit", "tenant", "names", "is_accepted"),
    [
        (50, "north", ["limit"], True),
        (50, "north", ["lim*"], True),
        (50, "north", ["query"], False),
        (500, "south", ["scope"], True),
        (50, "south", ["limit"], False),
        (50, "south", ["limit", "scope"], True),
    ],
)
def test_every_changed_argument_must_be_named(limit, tenant, names, is_accepted):
    search(query="parcels", limit=limit, scope={"tenant": tenant})
    report = accepting(ARGUMENTS, *({"argument": name} for name in names))
    assert failures(report) == (set() if is_accepted else {ARGUMENTS})
    assert len(report.notices) == (0 if is_accepted else 1)


def test_a_dropped_argument_is_named_too_and_the_same_finding_on_another_stands():
    search(query="parcels", scope={"tenant": "north"})
    search(limit=500, scope={"tenant": "north"})
    assert [bool(run.failures) for run in accepting(ARGUMENTS, {"argument": "limit"}).runs] == [False, True]


def test_an_argument_does_not_match_a_finding_that_names_none():
    with Story().told() as s:
        s.call(LOG, LOG[:200])
        s.end()
    assert failures(accepting(CUT, {"argument": "*"})) == {CUT}


@pytest.mark.parametrize(("agent", "standing"), [("scout", ["read"]), ("story", ["shell"]), ("s*", [])])
def test_an_agent_is_matched_without_its_parent_or_children(agent, standing):
    with Story().told() as s:
        with harnesstrace.subagent("scout"):
            child = Chat("Look around.")
            child.call(LOG, LOG[:200], name="shell")
            child.say("Nothing here.")
        s.call(LOG, LOG[:200])
        s.end()
    (run,) = accepting(CUT, {"agent": agent}).runs
    assert [each.tool for each in run.failures if each.criterion == CUT] == standing


def test_a_place_is_a_file_with_its_line_or_function(model):
    record(model, "read_log", cut="[:300]")
    line = line_of("dispatch")
    for place in ("program.py", "pro*.py", f"program.py:{line}", "program.py:agent"):
        assert not failures(accepting(CUT, {"at": place})), place
    for place in ("other.py", f"program.py:{line + 1}", "program.py:window"):
        assert failures(accepting(CUT, {"at": place})) == {CUT}, place
    assert failures(accepting(CUT, {"at": "program.py", "tool": "build"})) == {CUT}


def test_an_entry_holds_through_its_last_day():
    search(query="parcels", limit=50, scope={"tenant": "north"})
    with time_at(datetime(2031, 3, 1, 23, 59, tzinfo=UTC)):
        assert not failures(accepting(ARGUMENTS, {"expires": "2031-03-01"}))
    with time_at(datetime(2031, 3, 2, tzinfo=UTC)):
        report = accepting(ARGUMENTS, {"expires": "2031-03-01"})
    assert failures(report) == {ARGUMENTS}
    assert report.notices == [
        f"policy.accept[0], for {ARGUMENTS}, expired on 2031-03-01 and accepts nothing: renew it, or remove it"
    ]


def test_watch_names_an_expired_entry_and_prints_its_finding():
    search(query="parcels", limit=50, scope={"tenant": "north"})
    entry = f'[[policy.accept]]\ncriterion = "{ARGUMENTS}"\nreason = "For now."\nexpires = '
    Path("harnesstrace.toml").write_text(entry + "2001-01-01")
    done = cli("watch", "--once", "--idle", "0")
    assert "expired on 2001-01-01" in done.stderr and ARGUMENTS in done.stdout
    Path("harnesstrace.toml").write_text(entry + '"soon"')
    with pytest.raises(SettingsError, match=r"policy\.accept\[0\]\.expires"):
        harnesstrace.analyze()


def test_only_the_entry_that_matched_nothing_is_reported():
    search(query="parcels", limit=50, scope={"tenant": "north"})
    (notice,) = accepting(ARGUMENTS, {"tool": "read"}, {"tool": "shell"}, {}).notices
    assert notice.startswith(f"policy.accept[1], for {ARGUMENTS}, matched nothing")


def test_what_was_not_seen_is_not_accepted_with_the_rest():
    with Story().told() as s:
        s.call(LOG, LOG[:200])
        s.ask("shell")
        s.show("a page")
        s.end()
    report = accepting(CUT, {})
    assert verdicts(report.runs[0])[CUT] == "unknown" and [each.accepted for each in report.findings] == [
        "It is meant."
    ]
