"""`journal_max_days` deletes old files of the journal and what the caches quote of them, and nothing else."""

import os
import threading
import time
from pathlib import Path

import pytest

import harnesstrace
from tests.support import eventually, journal_text, python

JOURNAL, DAY = Path(".harnesstrace"), 24 * 3600


def aged(name, days):
    (path := JOURNAL / name).parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


def record(name):
    with harnesstrace.run(name):
        pass


@pytest.mark.parametrize("days", [None, 30])
def test_a_start_deletes_what_has_expired(days):
    expired = [
        aged("20200101T000000-1-0000000a.jsonl", 30.1),
        aged("20200101T000000-1-0000000a.lost-3", 31),
        aged(".judge/old.txt", 31),
        aged(".index/plain.sqlite", 0),
    ]
    kept = [aged("20200101T000000-1-0000000b.jsonl", 29.9), aged(".judge/new.txt", 29), aged("notes.jsonl", 99)]
    harnesstrace.instrument(journal_max_days=days)
    assert all(map(Path.exists, kept)) and {path.exists() for path in expired} == {days is None}


def test_an_idle_process_deletes_its_own_file():
    harnesstrace.instrument(journal_max_days=0.2 / DAY)
    record("first")
    assert eventually(lambda: not list(JOURNAL.glob("*.jsonl")))
    harnesstrace.uninstrument()
    assert eventually(lambda: "harnesstrace-retention" not in [thread.name for thread in threading.enumerate()])


def test_new_lines_do_not_keep_old_ones_alive(monkeypatch):
    harnesstrace.instrument(journal_max_days=16)
    record("first")
    record("second")
    (old,) = JOURNAL.glob("*.jsonl")
    tomorrow = time.time() + DAY + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    record("third")
    assert "third" in journal_text() and "third" not in old.read_text()


def test_a_forked_worker_deletes_its_files_when_its_parent_has_stopped():
    done = python("""
        import glob, os, time, harnesstrace
        harnesstrace.instrument(journal_max_days=0.2 / 86400)
        if os.fork():
            harnesstrace.uninstrument()
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        with harnesstrace.run("turn"): pass
        for _ in range(1000):
            if not glob.glob(".harnesstrace/*.jsonl"): raise SystemExit(0)
            time.sleep(0.02)
        raise SystemExit(1)
    """)
    assert done.returncode == 0, done.stderr
