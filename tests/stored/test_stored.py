"""What users stored with a release opens, whole. Each folder holds one format version's files: never change them."""

import json
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.analysis.saved_report import load_report
from harnesstrace.ingest import DumpError
from tests.support import cli


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def test_a_journal_its_settings_and_its_report_open(folder):
    saved = load_report(folder / "report.json")
    fresh = harnesstrace.analyze(folder / "journal.jsonl", config=folder / "harnesstrace.toml")
    for report in (saved, fresh):
        (run,) = report.runs
        assert (run.outcome, run.model_calls, run.tool_calls, report.notices) == ("success", 5, 4, [])
        assert [verdict.criterion for verdict in run.failures] == ["observability/error-cause-shown"]
        assert [(gate.name, gate.passed) for gate in report.gates] == [("harness score", True)]
    assert saved.summary.spans == fresh.summary.spans


FIRST = Path(__file__).parent / "1"


def test_a_report_of_schema_1_is_scored_anew_and_keeps_what_it_found():
    stored, saved = json.loads((FIRST / "report.json").read_text()), load_report(FIRST / "report.json")
    summary, fresh = saved.summary, harnesstrace.analyze(FIRST / "journal.jsonl", config=FIRST / "harnesstrace.toml")
    assert (saved.schema, saved.migrated_from) == (2, 1)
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


@pytest.mark.parametrize("text", ['{"schema": 1}', '{"schema": 1, "runs": [7]}', '{"schema": 3}'])
def test_a_broken_or_later_report_is_refused(text):
    Path("saved.json").write_text(text)
    with pytest.raises(DumpError, match=r"saved\.json"):
        load_report("saved.json")
