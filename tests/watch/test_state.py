"""`watch` gets over a damaged state and a full disk."""

import contextlib
import sqlite3
import threading
from pathlib import Path

import pytest

from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.watch import watch_loop
from harnesstrace.analysis.watch.outbox import Outbox
from harnesstrace.settings.project import load_project
from tests.watch.test_delivery import record
from tests.watch.test_otlp_rules import watch_once

STATE = Path("state.sqlite")
FINDING = "truncation-disclosed"


def damage_a_value():
    with contextlib.closing(sqlite3.connect(STATE)) as database, database:
        database.execute("INSERT INTO outbox VALUES ('terminal', 1, x'ff00')")


DAMAGE = {
    "zeroed": lambda: STATE.write_bytes(STATE.read_bytes()[:4096].ljust(STATE.stat().st_size, b"\0")),
    "cut": lambda: STATE.write_bytes(STATE.read_bytes()[:9000]),
    "overwritten": lambda: STATE.write_bytes(b"not a database" * 500),
    "a value": damage_a_value,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_is_replaced_unless_the_user_named_it(damage):
    record(1)
    watch_once()
    DAMAGE[damage]()
    record(1)
    assert "delete it, or name another file" in watch_once(is_ours=False) and STATE.exists()
    said = watch_once()
    assert "starting anew" in said and said.count(FINDING) == 2 and watch_once() == ""


def test_watch_waits_for_room_on_a_full_disk_and_loses_nothing(monkeypatch):
    def add(outbox, *arguments):
        outbox._database.execute("PRAGMA max_page_count = 1")
        outbox._database.execute("INSERT INTO outbox VALUES ('filler', 1, zeroblob(100000))")

    def tell(notice):
        said.append(notice)
        monkeypatch.setattr(Outbox, "add", real_add)

    record(2)
    real_add, said, stopped = Outbox.add, [], threading.Event()
    monkeypatch.setattr(Outbox, "add", add)
    monkeypatch.setattr(watch_loop, "_RETRY_SECONDS", 0)
    assert watch_once().startswith("error: cannot write state.sqlite (database or disk is full)")
    loop = watch_loop.WatchLoop(
        [".harnesstrace"], Scorer(load_project()), 0, None, False, stopped, lambda s: (tell(s), stopped.set()), tell
    )
    loop.run(STATE, is_ours=True)
    assert "goes on when it can be written" in said[0] and said[1].count(FINDING) == 2
