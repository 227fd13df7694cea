"""`watch` gives the verdicts of `analyze`, however the lines arrive."""

import json
import os
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.watch.outbox import TERMINAL, Outbox
from harnesstrace.analysis.watch.tailer import Tailer
from harnesstrace.report.otlp.bare_verdicts import FINDINGS, RUNS
from harnesstrace.settings.project import load_project
from harnesstrace.testing import Chat
from tests.analysis.test_conversations import serve
from tests.story import LOG
from tests.support import journal_text, verdicts

NEVER = 10**9


class Watcher:
    def __init__(self):
        database, self.notices, self.runs = sqlite3.connect(":memory:"), [], {}
        self.outbox = Outbox(database, ())
        self.follower = Tailer(database, self.outbox, Scorer(load_project()), self.notices.append)

    def look(self, idle=NEVER):
        """Gives the findings that are new."""
        self.follower.read(["dump"])
        while (runs := self.follower.score_some(idle, quiet=0)) is not None:
            self.runs |= {run.id: run for run in runs}
        lines, last = self.outbox.lines(1000)
        self.outbox.settle(TERMINAL, last)
        return [line.split()[4].rstrip(",:") for line in lines]

    def count(self, metric):
        return sum(count for series, count in self.outbox.counts().items() if series.metric == metric)

    def agrees_with_analyze(self):
        whole = harnesstrace.analyze().runs
        return {run.id: (verdicts(run), run.continues) for run in self.runs.values()} == {
            run.id: (verdicts(run), run.continues) for run in whole
        }


def cut_run():
    with harnesstrace.run("cut") as run:
        chat = Chat()
        chat.call(LOG, LOG[:300])
        run.returned(chat.say())


def recorded(tell, **settings):
    harnesstrace.instrument(**settings)
    tell()
    harnesstrace.uninstrument()
    Path("dump").mkdir(exist_ok=True)
    return journal_text().splitlines(keepends=True)


def append(name, text):
    with open(f"dump/{name}", "a") as file:
        file.write(text)


def a_service():
    serve(["ann", "bob", "cy"], 4, leak_at=7)
    cut_run()


@pytest.mark.parametrize("seed", range(6))
def test_lines_that_come_in_pieces_from_several_writers_and_are_rotated(seed):
    chance, watcher, found = random.Random(seed), Watcher(), []
    for number, line in enumerate(recorded(a_service, full_history=True)):
        name, middle = f"writer{chance.randrange(3)}.jsonl", chance.randrange(len(line))
        append(name, line[:middle])
        found += watcher.look() if chance.random() < 0.2 else []
        append(name, line[middle:])
        if chance.random() < 0.05:
            os.rename(f"dump/{name}", f"dump/renamed{number}.jsonl")
        elif chance.random() < 0.05:
            shutil.copy(f"dump/{name}", f"dump/copied{number}.jsonl")
            os.truncate(f"dump/{name}", 0)
    assert found + watcher.look() == ["governance/session-isolated", "context/truncation-disclosed"]
    assert watcher.agrees_with_analyze() and watcher.notices == []
    assert (watcher.count(RUNS), watcher.count(FINDINGS)) == (13, 2)


def test_a_growing_journal_whose_turns_share_their_messages():
    watcher, found = Watcher(), []
    for number, line in enumerate(recorded(a_service)):
        append("journal.jsonl", line)
        found += watcher.look() if number % 5 == 0 else []
    assert found + watcher.look() == ["governance/session-isolated", "context/truncation-disclosed"]
    assert watcher.agrees_with_analyze() and watcher.notices == []


def test_a_backlog_in_files_of_any_order():
    lines = recorded(a_service, full_history=True)
    for number in range(4):
        append(f"{3 - number}.jsonl", "".join(lines[number * len(lines) // 4 : (number + 1) * len(lines) // 4]))
    watcher = Watcher()
    assert len(watcher.look()) == 2 and watcher.agrees_with_analyze()


def test_a_collectors_batches_hold_many_traces():
    batches = [json.loads(line)["resourceSpans"][0] for line in recorded(a_service) if "unfinished" not in line]
    watcher, found = Watcher(), []
    for start in range(0, len(batches), 11):
        append("traces.jsonl", json.dumps({"resourceSpans": batches[start : start + 11]}) + "\n")
        found += watcher.look()
    assert len(found) == 2 and watcher.agrees_with_analyze()


def test_a_run_that_died_gets_its_verdict_and_one_that_was_only_slow_is_not_told_twice():
    *lines, end = recorded(cut_run)
    append("a.jsonl", "".join(lines))
    watcher = Watcher()
    assert watcher.look() == [] and watcher.look(idle=0) == ["context/truncation-disclosed"]
    append("a.jsonl", end)
    assert watcher.look() == [] and watcher.agrees_with_analyze() and watcher.count(RUNS) == 1


def test_a_bare_loop_closes_with_its_answer():
    def loop():
        chat = Chat()
        chat.call(LOG, LOG[:300])
        chat.say()

    watcher, found = Watcher(), []
    for line in recorded(loop):
        assert found == []
        append("a.jsonl", line)
        found += watcher.look()
    assert found == ["context/truncation-disclosed"]


def test_a_file_that_goes_and_comes_back_is_not_told_again_and_junk_is_named_once():
    lines = recorded(cut_run)
    append("a.jsonl", "".join([*lines[:2], "{broken\n", *lines[2:]]))
    append("notes.txt", "Nothing to see.\n")
    watcher = Watcher()
    assert len(watcher.look()) == 1
    append("notes.txt", "Still nothing.\n")
    assert watcher.look() == []
    assert [notice.split(": ")[0] for notice in watcher.notices] == ["dump/a.jsonl:3", "dump/notes.txt"]
    os.rename("dump/a.jsonl", "away")
    assert watcher.look() == []
    os.rename("away", "dump/a.jsonl")
    assert watcher.look() == [] and watcher.count(RUNS) == 1
