"""What users stored with a release opens, whole. Each folder holds one release's files: never change them.

66264c0 wrote those in `1`. f4775c5 wrote those in `2`, of a chat of three turns whose last result was cut without a
notice. Only the journal's path in the state of `watch` was replaced afterwards. `formats` holds that kind of chat,
of five turns, in each journal format that is later than 1, and a snapshot, which `tests/snapshots` checks.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openai
import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.analysis.saved_report import load_report
from harnesstrace.analysis.watch.outbox import Outbox
from harnesstrace.ingest import DumpError
from harnesstrace.settings.project import load_project
from harnesstrace.testing import offer, replay
from tests.support import cli, journal_text, spans

FIRST, SECOND, FORMATS = (Path(__file__).parent / name for name in ("1", "2", "formats"))
CUT = "context/truncation-disclosed"


def test_a_journal_its_settings_and_its_report_open():
    saved = load_report(FIRST / "report.json")
    fresh = harnesstrace.analyze(FIRST / "journal.jsonl", config=FIRST / "harnesstrace.toml")
    for report in (saved, fresh):
        (run,) = report.runs
        assert (run.outcome, run.model_calls, run.tool_calls, report.notices) == ("success", 5, 4, [])
        assert [verdict.criterion for verdict in run.failures] == ["observability/error-cause-shown"]
        assert [(gate.name, gate.passed) for gate in report.gates] == [("harness score", True)]
    assert saved.summary.spans == fresh.summary.spans


def test_a_report_of_schema_1_is_scored_anew_and_keeps_what_it_found():
    stored, saved = json.loads((FIRST / "report.json").read_text()), load_report(FIRST / "report.json")
    summary, fresh = saved.summary, harnesstrace.analyze(FIRST / "journal.jsonl", config=FIRST / "harnesstrace.toml")
    assert (saved.schema, saved.migrated_from) == (3, 1)
    assert (summary.harness_score, summary.defects) == (88, {"high": 0, "medium": 1, "low": 0})
    assert (summary.harness_score, summary.defects) == (fresh.summary.harness_score, fresh.summary.defects)
    assert summary.macro_pass_rate == stored["summary"]["harness_score"]
    for old, new in zip(stored["runs"][0]["verdicts"], saved.to_dict()["runs"][0]["verdicts"], strict=True):
        assert old.items() <= new.items()
    assert [each["examples"] for each in saved.to_dict()["findings"]] == [
        each["examples"] for each in stored["findings"]
    ]


def test_it_still_serves_as_a_baseline_and_in_a_comparison():
    assert cli("analyze", FIRST / "journal.jsonl", "--fail-on", "low").returncode == 1
    assert cli("analyze", FIRST / "journal.jsonl", "--baseline", FIRST / "report.json").returncode == 0
    compared = cli("compare", FIRST / "report.json", FIRST / "journal.jsonl", "--fail-on-regression")
    assert compared.returncode == 0 and "vanished" not in compared.stdout


def test_its_default_blame_and_its_opinions_are_taken_back():
    stored = json.loads((FIRST / "report.json").read_text())
    (run,) = stored["runs"]
    leak = "governance/secrets-contained: a secret (jwt) from a result reached the model"
    run |= {"outcome": "failure", "attribution": {"class": "agent"}}
    for each in (stored["findings"][0], *(verdict for verdict in run["verdicts"] if verdict["verdict"] == "fail")):
        each |= {"criterion": "governance/secrets-contained", "signature": leak}
    Path("saved.json").write_text(json.dumps(stored))
    summary = load_report("saved.json").summary
    assert (summary.attribution, summary.harness_score, summary.advice) == ({"unexplained": 1}, 100, 1)


@pytest.mark.parametrize("text", ['{"schema": 1}', '{"schema": 1, "runs": [7]}', '{"schema": 2}', '{"schema": 4}'])
def test_a_broken_or_later_report_is_refused(text):
    Path("saved.json").write_text(text)
    with pytest.raises(DumpError, match=r"saved\.json"):
        load_report("saved.json")


@pytest.mark.parametrize("name", ["report.json", "journal.jsonl", "replay.jsonl"])
def test_a_chat_of_the_second_release_opens_from_each_of_its_files(name):
    if name == "report.json":
        report = load_report(SECOND / name)
    else:
        report = harnesstrace.analyze(SECOND / name, config=SECOND / "harnesstrace.toml")
    assert [(run.model_calls, run.tool_calls) for run in report.runs] == [(2, 1)] * 3
    assert [[verdict.criterion for verdict in run.failures] for run in report.runs] == [[], [], [CUT]]
    assert [run.continues for run in report.runs] == [None, *(run.id for run in report.runs[:2])]
    assert (report.summary.spans, report.notices) == (12, [])
    assert [(gate.name, gate.passed) for gate in report.gates] == [("harness score", True)]


def test_the_later_journal_formats_open_with_the_same_attributes():
    second, third = (spans(path=FORMATS / f"{number}.jsonl") for number in (2, 3))
    differ_by_recording = (semconv.RUN_ID, semconv.RECORDING_SINCE, semconv.INPUT_EXTENDS)
    for span in (*second, *third):
        span.attributes.update((name, "") for name in differ_by_recording if name in span.attributes)
    assert len(second) == 20 and [span.attributes for span in second] == [span.attributes for span in third]
    for number in (2, 3):
        report = harnesstrace.analyze(FORMATS / f"{number}.jsonl")
        assert [[verdict.criterion for verdict in run.failures] for run in report.runs] == [[], [], [], [], [CUT]]


def test_a_report_of_schema_2_loses_no_field_and_serves_as_a_baseline():
    def holds(new, old):
        if isinstance(old, dict):
            return all(name in new and holds(new[name], value) for name, value in old.items())
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    stored = json.loads((SECOND / "report.json").read_text())
    assert (stored.pop("schema"), stored["summary"].pop("provisional")) == (2, False)
    assert holds(load_report(SECOND / "report.json").to_dict(), stored | {"schema": 3, "migrated_from": 2})
    assert cli("analyze", SECOND / "journal.jsonl", "--baseline", SECOND / "report.json").returncode == 0


def test_a_provisional_score_of_schema_2_is_withheld_and_its_unscored_trace_is_kept():
    stored = json.loads((SECOND / "report.json").read_text())
    for verdict in (each for run in stored["runs"] for each in run["verdicts"]):
        if verdict["verdict"] == "pass" and verdict["criterion"].startswith("tools/"):
            verdict |= {"verdict": "unknown", "message": "the ran view is missing", "challenged": False}
    stored["notices"] = ["trace 0af7 could not be scored, so its defects are unknown (KeyError)"]
    Path("saved.json").write_text(json.dumps(stored))
    report = load_report("saved.json")
    assert {report.summary.harness_score, *(run.harness_score for run in report.runs)} == {None}
    assert (report.summary.not_seen, report.unscored_traces) == ("the ran view is missing", ["0af7"])
    assert (len(report.findings), load_report("saved.json", 0.5).summary.harness_score) == (1, 70)


def test_the_settings_of_the_second_release_keep_their_values():
    settings = load_project(SECOND / "harnesstrace.toml").settings
    assert (settings.policy.budgets.model_calls, settings.policy.weights) == (40, {"tools": 2})
    assert settings.gates.harness == 50
    shutil.copy(SECOND / "harnesstrace.toml", ".")
    harnesstrace.instrument()
    with harnesstrace.run("turn") as run:
        run.returned("See ticket-4411.")
    assert "See [redacted:custom:" in journal_text()


def test_a_saved_replay_proves_the_fix():
    messages = [{"role": "system", "content": "You are careful."}]

    @harnesstrace.tool
    def locate_parcel(parcel):
        raise AssertionError("a replay runs no tool")

    def ask():
        request = {"model": "test", "messages": messages, "tools": [offer("locate_parcel", parcel="integer")]}
        reply = openai.OpenAI().chat.completions.create(**request).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        return reply

    def turn(question):
        messages.append({"role": "user", "content": question})
        with harnesstrace.run("turn", conversation="chat-7") as run:
            (call,) = ask().tool_calls
            result = locate_parcel(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            run.returned(answer := ask().content)
        return answer

    with replay(SECOND / "replay.jsonl") as recorded:
        assert [turn(each) for each in recorded.turns] == [f"Parcel {number} is on its way." for number in range(3)]
    assert len(recorded.report.replay.findings) == 1


def test_watch_goes_on_from_the_state_of_the_second_release():
    for name in ("journal.jsonl", "watch.sqlite"):
        shutil.copy(SECOND / name, name)

    def watch():
        done = cli("watch", "journal.jsonl", "--once", "--idle", "0", "--state", "watch.sqlite")
        assert done.returncode == 0 and "damaged" not in done.stderr, done.stderr
        with closing(sqlite3.connect("watch.sqlite")) as state:
            return done.stdout, Outbox(state, ()).counts()

    with closing(sqlite3.connect("watch.sqlite")) as state:
        stored = Outbox(state, ()).counts()
    assert stored and watch() == ("", stored)  # Nothing is told or counted twice.
    with open("journal.jsonl", "ab") as journal:
        journal.write((FIRST / "journal.jsonl").read_bytes())
    printed, counts = watch()
    assert "error-cause-shown" in printed and CUT not in printed
    assert all(counts[series] >= count for series, count in stored.items()) and counts != stored
