"""A large journal's index gives the report of a plain reading, and its verdicts go when they no longer hold."""

import contextlib
import os
import random
import sqlite3
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

import harnesstrace
from harnesstrace.analysis import Policy
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli import main
from harnesstrace.criteria import ToolCall, criterion, failed, unexplained
from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.testing import Chat
from tests.analysis.test_acceptance import time_at
from tests.story import LOG

indexed = sys.modules["harnesstrace.analysis.store.indexed"]
JOURNAL = Path(".harnesstrace")


def turn(chat, session, cut=False):
    harnesstrace.instrument()
    with harnesstrace.run("turn", session=session, user=session) as run:
        chat.call(LOG[:2000], LOG[: 1000 if cut else 2000])
        run.returned(chat.say(f"The parcel of {session} is on its way, says my answer {len(chat.messages)}."))
    chat.tell(f"And after message {len(chat.messages)}?")
    harnesstrace.uninstrument()
    return run.id


@pytest.fixture(autouse=True)
def chats(monkeypatch):
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 0)
    monkeypatch.setattr(indexed, "KEPT_BYTES", 0)
    found = {name: Chat(f"Where is the parcel of {name}?") for name in ("ann", "bob")}
    for number in range(3):
        for name, chat in found.items():
            turn(chat, name, cut=(name, number) == ("bob", 1))
    return found


@pytest.fixture
def scored(monkeypatch):
    """The ids of the runs that were judged."""
    ids, real = [], Scorer._score_run
    monkeypatch.setattr(Scorer, "_score_run", lambda *given: ids.append(given[1].run.id) or real(*given))
    return ids


def plainly(**options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexed, "INDEXED_BYTES", 1 << 40)
        return harnesstrace.analyze(**options)


def test_only_a_new_turn_is_judged_and_beside_its_conversation(chats, scored):
    first = harnesstrace.analyze()
    assert first == plainly() and [each.criterion for each in first.findings] == ["context/truncation-disclosed"]
    chats["ann"].messages[2:2] = chats["bob"].messages[-2:-1]
    new = turn(chats["ann"], "ann")
    scored.clear()
    second = harnesstrace.analyze()
    assert scored == [new] and second == plainly()
    assert "governance/session-isolated" in [each.criterion for each in second.runs[-1].failures]


@pytest.mark.parametrize("change", ["removed", "edited", "cut", "renamed", "restored"])
def test_a_changed_file_changes_its_verdicts_and_those_of_later_turns(change):
    file = next(each for each in sorted(JOURNAL.glob("*.jsonl"), key=os.path.getmtime) if "bob" in each.read_text())
    text = file.read_text()
    if change == "restored":
        file.unlink()
    before = harnesstrace.analyze()
    if change == "removed":
        file.unlink()
    elif change == "renamed":
        file.rename(JOURNAL / "other.jsonl")
    else:
        file.write_text({"edited": text.replace("parcel", "packet"), "cut": text[:-900]}.get(change, text))
    assert before != harnesstrace.analyze() == plainly()


def test_verdicts_go_with_the_policy_the_catalogue_and_the_products_code(scored, tmp_path, monkeypatch):
    harnesstrace.analyze()
    policy = Policy(accept=[{"criterion": "context/truncation-disclosed", "reason": "It is known."}])
    assert harnesstrace.analyze(policy=policy) == plainly(policy=policy) != harnesstrace.analyze()
    own = criterion("tools/mine")(lambda run: failed("mine", run.agents[0]))
    assert "tools/mine" in [each.criterion for each in harnesstrace.analyze(criteria=[own]).findings]
    scored.clear()
    harnesstrace.analyze()
    assert not scored
    monkeypatch.setattr(harnesstrace, "__file__", str(tmp_path / ".state/upgraded/__init__.py"))
    harnesstrace.analyze()
    assert len(scored) == 6


def test_a_damaged_index_costs_only_time():
    first = harnesstrace.analyze()
    (kept,) = JOURNAL.glob(".index/*.sqlite")
    kept.write_bytes(b"not a database" * 500)
    assert harnesstrace.analyze() == harnesstrace.analyze() == first


@pytest.mark.parametrize("seed", range(8))
def test_one_changed_byte_anywhere_in_the_index_changes_no_report(seed):
    first = harnesstrace.analyze()
    (kept,) = JOURNAL.glob(".index/*.sqlite")
    data = bytearray(kept.read_bytes())
    data[random.Random(seed).choice([at for at, byte in enumerate(data) if byte])] ^= 1
    kept.write_bytes(data)
    assert harnesstrace.analyze() == first


@pytest.mark.parametrize("full", [{"the journal's"}, {"the journal's", "the temporary"}])
def test_a_full_disk_costs_only_time(full, monkeypatch):
    def connect(path, **options):
        database = real(path, **options)
        if {"": "the temporary", ":memory:": None}.get(path, "the journal's") in full:
            database.execute("PRAGMA max_page_count = 16")
        return database

    real = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    assert harnesstrace.analyze() == plainly() and not list(JOURNAL.glob(".index/*.sqlite"))


def test_an_index_that_another_analysis_is_updating_is_left_to_it():
    first = harnesstrace.analyze()
    (kept,) = JOURNAL.glob(".index/*.sqlite")
    with contextlib.closing(sqlite3.connect(kept)) as other:
        other.execute("BEGIN EXCLUSIVE")
        kept.with_suffix(".checksum").unlink()
        assert harnesstrace.analyze() == first and kept.exists()


def test_show_reads_only_what_its_run_needs(scored, monkeypatch):
    (cut,) = [run.id for run in harnesstrace.analyze().runs if run.failures]
    scored.clear()
    narrow = CliRunner().invoke(main, ["show", cut])
    assert narrow.exit_code == 0 and "truncation-disclosed" in narrow.output and len(set(scored)) == 2
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 1 << 40)
    assert CliRunner().invoke(main, ["show", cut]).output == narrow.output


def test_kept_verdicts_follow_an_expiry_and_the_coverage_gate(scored):
    Path("harnesstrace.toml").write_text(
        '[[policy.accept]]\ncriterion = "context/truncation-disclosed"\nreason = "For now."\nexpires = 2999-01-01\n'
    )
    harnesstrace.analyze()
    scored.clear()
    kept = harnesstrace.analyze()
    assert (scored, kept.summary.harness_score, kept.notices) == ([], 100, [])
    with time_at(datetime(2999, 1, 2, tzinfo=UTC)):
        later = harnesstrace.analyze()
    assert later.summary.defects["high"] == 1 and "expired on 2999-01-01" in later.notices[0]
    harnesstrace.analyze()
    scored.clear()
    with open("harnesstrace.toml", "a") as settings:
        settings.write("[gates]\ncoverage = 0.5")
    assert harnesstrace.analyze() == plainly() and len(scored) > len(kept.runs)


def test_an_unexplained_difference_is_kept(scored, monkeypatch):
    rule = criterion("tools/result-same", on=ToolCall)(lambda call: unexplained("they differ", call.ran, call.shown))
    monkeypatch.setitem(catalogue(), rule.id, rule)
    first = harnesstrace.analyze()
    scored.clear()
    assert harnesstrace.analyze() == first and not scored
    assert [(each.criterion, each.runs) for each in first.differences] == [(rule.id, 6)]
