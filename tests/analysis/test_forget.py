"""`forget` erases all of a user's runs and nothing else, whatever else is running."""

import os
import random
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

import harnesstrace
from harnesstrace.analysis.forget import erasure, journal_lines
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture import session
from harnesstrace.cli import main
from harnesstrace.testing import Chat
from tests.receiver import receiving
from tests.story import LOG
from tests.support import eventually, failures, journal_text, python
from tests.watch.test_delivery import printed, received, watching
from tests.watch.test_otlp_rules import watch_once

indexed = sys.modules["harnesstrace.analysis.store.indexed"]
JOURNAL = Path(".harnesstrace")


@pytest.fixture(autouse=True)
def _always_indexed(monkeypatch):
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 0)
    monkeypatch.setattr(indexed, "KEPT_BYTES", 0)


def forget(*arguments):
    result = CliRunner().invoke(main, ["forget", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def turn(chat, about, cut=False, **labels):
    with harnesstrace.run("turn", **labels) as run:
        chat.call(f"{about} {LOG[:2000]}", f"{about} {LOG[: 1000 if cut else 2000]}", parcel=len(chat.messages))
        run.returned(chat.say(f"The parcel of {about} is on its way, says my answer {len(chat.messages)}."))
    chat.tell(f"And after message {len(chat.messages)}?")
    return run.id


def alone(name, cut=False):
    return turn(Chat(f"I am {name}."), name, cut, user=name)


def run_ids():
    return [run.id for run in harnesstrace.analyze().runs]


def holders(*texts):
    files = [path for path in Path().rglob("*") if path.is_file() and path.name not in ("out", "runs-v1", "program.py")]
    return [str(path) for path in files if any(text.encode() in path.read_bytes() for text in texts)]


@pytest.mark.parametrize("seed", range(6))
def test_a_users_turns_go_however_few_are_labelled_and_the_others_stay_byte_for_byte(seed):
    chance, names = random.Random(seed), ["annika", "bodil", "nobody"]
    harnesstrace.instrument(journal_max_mb=1)
    chats = {name: Chat("Hello") for name in names}
    has_id = {name: chance.random() < 0.5 for name in names}
    labelled = {"annika": chance.randrange(4), "bodil": chance.randrange(4), "nobody": None}
    ids = {name: [] for name in names}
    for name in chance.sample(names * 4, 12):
        labels = {"user": name if len(ids[name]) == labelled[name] else None, "session": name if has_id[name] else None}
        ids[name].append(turn(chats[name], name, **labels))
    before = journal_text().splitlines()
    assert "would erase 4 of 12 runs" in forget("--user", "annika", "--dry-run") and holders("annika")
    assert "erased 4 of 12 runs" in forget("--user", "annika")
    assert sorted(journal_text().splitlines()) == sorted(
        line for line in before if not any(each in line for each in ids["annika"])
    )
    assert not holders("annika") and not failures()


def test_a_greeting_that_all_chats_share_does_not_make_them_one(recording):
    chats = {name: Chat("Hello") for name in ("annika", "nobody")}
    for name in ("nobody", "annika"):
        with harnesstrace.run("turn", user=name if name == "annika" else None) as run:
            run.returned(chats[name].say("Hello, and welcome to our shop. How can I help you today?"))
        chats[name].tell(f"I am {name}.")
    kept = turn(chats["nobody"], "nobody")
    turn(chats["annika"], "annika", user="annika")
    forget("--user", "annika")
    assert kept in run_ids() and len(run_ids()) == 2 and not holders("annika")


@pytest.mark.parametrize("seed", range(4))
def test_the_other_users_of_a_shared_conversation_stay_with_no_false_finding(seed, recording):
    chat = Chat("We share this room.")
    speakers = ["bodil", *random.Random(seed).sample(["annika", "bodil"] * 3, 6), "bodil"]
    ids = [turn(chat, "the room", user=name, conversation="room") for name in speakers]
    assert not failures() and "may quote it" in forget("--user", "annika")
    assert run_ids() == [each for each, name in zip(ids, speakers, strict=True) if name == "bodil"] and not failures()
    assert "erased 5 of 5" in forget("--conversation", "room") and not list(JOURNAL.glob("*.jsonl"))


@pytest.mark.parametrize("window", [4, 8])
def test_no_turn_is_compared_with_one_from_before_an_erased_turn(window, recording):
    chat = Chat("We share this room.")

    def talk(*speakers):
        for name in speakers:
            ids.append(turn(chat, f"turn {len(ids)}", user=name, conversation="room"))
            chat.messages[1:] = chat.messages[1:][-window - 1 :]

    ids = []
    talk("bodil", "bodil", *["annika"] * 3, "cora", "bodil", *["annika"] * 3)
    assert not failures() and watch_once() == ""
    forget("--user", "annika")
    talk("bodil", "cora")
    report = harnesstrace.analyze()
    assert [run.continues for run in report.runs] == [None, ids[0], None, ids[5], None, ids[10]]
    assert not failures(report) and not report.notices and watch_once() == ""


def test_before_erases_early_turns_and_the_later_ones_give_no_false_finding(recording):
    chat = Chat()
    ids = [turn(chat, "annika", user="annika", session="hers") for _ in range(2)] + [alone("bodil")]
    cutoff = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now := time.time())) + f"{now % 1:.6f}"[1:]
    ids += [turn(chat, "annika", user="annika", session="hers") for _ in range(2)]
    forget("--user", "annika", "--before", cutoff)
    assert run_ids() == ids[2:] and not failures()
    forget("--before", cutoff)
    assert run_ids() == ids[3:]


def test_a_label_is_matched_whole_and_under_its_pseudonym_and_never_in_recorded_text():
    harnesstrace.instrument(redact=[r"\w+@shop\.test"])
    for name in ("åsa@shop.test", 'Åsa "the boss"'):
        alone(name)
    kept = [alone("Åsa"), turn(Chat(journal_text().splitlines()[0]), "a quote", user="bodil")]
    forget("--user", "åsa@shop.test", "--user", 'Åsa "the boss"')
    assert run_ids() == kept


def test_a_child_process_and_the_later_spans_of_an_open_run_go_too(recording):
    child = "import harnesstrace, harnesstrace.testing as t; harnesstrace.instrument(); t.Chat('Of annika').say()"
    with harnesstrace.run("open", user="annika") as run:
        assert python(child).returncode == 0 and len(holders("annika")) == 2
        forget("--user", "annika")
        assert python(child).returncode == 0
        run.returned(Chat("More of annika").say())
    assert [alone("bodil")] == run_ids() and not holders("annika")


def test_an_unlabelled_run_goes_with_the_only_user_of_its_trace():
    python("""
        import harnesstrace
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        trace.set_tracer_provider(TracerProvider())
        harnesstrace.instrument()
        for request, users in {"hers": ["annika", None], "batch": ["annika", None, "bodil"]}.items():
            with trace.get_tracer("app").start_as_current_span(request):
                for user in users:
                    with harnesstrace.run(request, user=user): pass
    """)
    assert "erased 3 of 5 runs" in forget("--user", "annika") and not holders("annika", '"hers"')


def test_a_line_that_lands_behind_the_seal_is_written_again(recording, monkeypatch):
    alone("annika")
    journal = session.active.journal
    takes_more = journal._takes_more

    def erase_after_the_check():
        monkeypatch.setattr(journal, "_takes_more", takes_more)
        assert takes_more()
        forget("--user", "annika")
        return True

    kept = [alone("bodil")]
    size = len(journal_text().splitlines()) // 2
    monkeypatch.setattr(journal, "_takes_more", erase_after_the_check)
    kept.append(alone("cora"))
    assert run_ids() == kept and len(journal_text().splitlines()) == 2 * size


def test_no_line_of_a_busy_recorder_is_lost_or_doubled(recording):
    done, kept = threading.Event(), []

    def serve():
        while not done.wait(0.001):
            with harnesstrace.run("turn", user="bodil") as run:
                kept.append(run.id)

    (thread := threading.Thread(target=serve)).start()
    for _ in range(4):
        alone("annika")
        forget("--user", "annika")
    done.set()
    thread.join()
    assert Counter(map(journal_lines.run_id_on, journal_text().encode().splitlines())) == dict.fromkeys(kept, 2)


def test_the_next_command_finishes_an_erasure_that_was_killed(monkeypatch):
    harnesstrace.instrument(journal_max_mb=0.2)
    ids = [alone(name) for name in ("annika", "bodil") * 2]
    calls = []

    def die_at_the_second_file(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(journal_lines.remove_runs(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "remove_runs", die_at_the_second_file)
        assert CliRunner().invoke(main, ["forget", "--user", "annika"]).exit_code == 130
    assert holders("annika")
    assert run_ids() == ids[1::2] and not holders("annika")


def test_an_analysis_that_an_erasure_overtakes_starts_again(recording, monkeypatch):
    _, kept = alone("annika", cut=True), alone("bodil")
    score_batch = Scorer.score_batch

    def overtaken(*arguments):
        monkeypatch.setattr(Scorer, "score_batch", score_batch)
        forget("--user", "annika")
        return score_batch(*arguments)

    monkeypatch.setattr(Scorer, "score_batch", overtaken)
    report = harnesstrace.analyze()
    assert [run.id for run in report.runs] == [kept] and not report.notices and not holders("annika")


def test_files_keep_their_age_and_mode_and_foreign_ones_are_named(recording):
    alone("annika"), alone("bodil")
    (file,) = JOURNAL.glob("*.jsonl")
    os.utime(file, (1000, 1000))
    (JOURNAL / "old.jsonl.gz").write_bytes(b"\x1f\x8b")
    assert "old.jsonl.gz was not searched" in forget("--user", "annika")
    assert (file.stat().st_mtime, file.stat().st_mode & 0o777) == (1000, 0o600)


@pytest.mark.parametrize(
    ("encoding", "newline", "status"), [("utf-8-sig", "\r\n", 0), ("utf-8", "\r", 2), ("utf-16", "\n", 2)]
)
def test_a_file_that_an_editor_saved_is_searched_or_refused_and_never_lost(encoding, newline, status, recording):
    alone("annika"), alone("bodil")
    (file,) = JOURNAL.glob("*.jsonl")
    file.write_text(file.read_text(), encoding, newline=newline)
    assert CliRunner().invoke(main, ["forget", "--user", "annika"]).exit_code == status
    text = file.read_text(encoding)
    assert "bodil" in text and ("annika" in text) == bool(status)


def test_the_hidden_folders_of_other_programs_are_left_alone(recording):
    alone("annika")
    (theirs := Path(".index/search.sqlite")).parent.mkdir()
    theirs.write_text("Not ours.")
    harnesstrace.analyze(".")
    refused = CliRunner().invoke(main, ["forget", ".", "--user", "annika"])
    assert refused.exit_code == 2 and "no journal in ." in refused.output and theirs.read_text() == "Not ours."


def test_a_state_that_forget_cannot_find_is_cleared_when_watch_starts(recording, monkeypatch):
    erased, kept = alone("annika", cut=True), alone("bodil", cut=True)
    with receiving() as (receiver, variables), monkeypatch.context() as patch:
        receiver.status = 401
        patch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", variables["OTEL_EXPORTER_OTLP_ENDPOINT"])
        watch_once()
        forget("--user", "annika")
        receiver.status = 200
        assert watch_once() == ""
    assert [span.attributes["harness.run.id"] for span in received(receiver)] == [kept] and not holders(erased)


def test_a_running_watch_lets_go_of_the_runs_and_tells_nothing_twice(recording):
    with receiving() as (receiver, variables), watching(variables, "--state", "elsewhere/state"):
        receiver.status = 401
        erased, kept = alone("annika", cut=True), [alone("bodil", cut=True)]
        assert eventually(lambda: len(printed()) == 2)
        traces = harnesstrace.analyze().runs[0].trace_id
        (JOURNAL / ".judge").mkdir()
        (JOURNAL / ".judge/answer.txt").write_text("It quotes annika.")
        forget("--user", "annika")
        assert not holders("annika", erased, traces)
        receiver.status = 200
        kept.append(alone("cora", cut=True))
        assert eventually(lambda: len(received(receiver)) == 2)
    assert [span.attributes["harness.run.id"] for span in received(receiver)] == kept and len(printed()) == 3


def test_a_watch_that_follows_other_files_does_not_hold_forget_up(recording):
    alone("annika")
    Path("dumps").mkdir()
    with watching({}, "dumps"):
        assert eventually(lambda: list(JOURNAL.glob(".watch/*-wal")))
        assert "erased 1 of 1" in forget("--user", "annika")


@pytest.mark.parametrize("left", ["a large journal", "a small journal", "nothing"])
def test_no_index_keeps_lines_that_were_deleted_by_hand(left, recording, monkeypatch):
    for name in ("annika", "bodil") * 5:
        alone(name, cut=True)
    erased = run_ids()[::2]
    assert CliRunner().invoke(main, ["analyze", "-o", ".page.html"]).exit_code == 0
    Path(".page.html").unlink()
    assert len(holders("annika")) == 3
    (file,) = JOURNAL.glob("*.jsonl")
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if not any(each in line for each in erased)))
    if left == "nothing":
        file.unlink()
    if left == "a small journal":
        monkeypatch.setattr(indexed, "INDEXED_BYTES", 1 << 40)
    CliRunner().invoke(main, ["analyze"])
    assert not holders("annika")
