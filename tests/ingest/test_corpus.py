"""Real public traces."""

import json

import pytest

import harnesstrace
from harnesstrace.ingest import DumpError
from tests.support import CORPUS, needs_corpus

pytestmark = needs_corpus
MANIFEST = json.loads((CORPUS / "manifest.json").read_text()) if CORPUS.is_dir() else []
FILES = {entry["path"]: entry["facts"] for entry in (MANIFEST["files"] if isinstance(MANIFEST, dict) else MANIFEST)}
NO_TRACES = ("tau_ground_truth.json", "events.json", "logs.json")
DEFECTS = {"codex/example-session.jsonl": [("context/truncation-accurate", 2)]}


@pytest.mark.parametrize("path", FILES)
def test_a_file_is_read_whole_and_has_no_false_alarm(path):
    if path.endswith(NO_TRACES):
        with pytest.raises(DumpError):
            harnesstrace.analyze(CORPUS / path)
        return
    report, facts = harnesstrace.analyze(CORPUS / path), FILES[path]
    # A session's subagent files are read with it.
    family = [facts, *(own for name, own in FILES.items() if name.startswith(f"{path.removesuffix('.jsonl')}/"))]
    assert report.summary.tool_calls == sum(each["tool_calls"] for each in family)
    assert facts["spans"] in (None, report.summary.spans)
    if not path.startswith("codex/"):  # There the manifest only estimates them.
        assert report.summary.model_calls == sum(each["model_calls"] for each in family)
    assert [(v.criterion, v.places) for run in report.runs for v in run.failures] == DEFECTS.get(path, [])
    assert not [verdict for run in report.runs for verdict in run.verdicts if "crashed" in verdict.message]


def test_the_whole_folder_is_read_and_foreign_files_are_named():
    report = harnesstrace.analyze(CORPUS)
    assert [finding.criterion for finding in report.findings if finding.layer == "harness"] == [
        "context/truncation-accurate"
    ]
    assert any("README.md" in notice for notice in report.notices)


def test_a_result_records_reward_is_its_outcome():
    report = harnesstrace.analyze(CORPUS / "labelled-agentrx-tau/tau_dataset_failed.json")
    assert (report.summary.task_success, report.summary.outcomes_known, report.runs[0].labels.keys() >= {"task"}) == (
        0,
        29,
        True,
    )


def test_subagents_that_report_late_are_delivered():
    (run,) = harnesstrace.analyze(CORPUS / "claude-code/full-lifecycle.jsonl").runs
    assert len(run.delegations) == 12 and all(stages.presented for stages in run.delegations)


MORE = json.loads((CORPUS / "more/manifest.json").read_text()) if CORPUS.is_dir() else []
NOT_AS_COUNTED = {
    "langfuse/langgraph-python-2025-08-22.trace.json": {"tool_calls": 1},  # It is a plain span with a call's id.
    "tau2-bench/gpt-4.1_airline.json": {"model_calls": 206},  # No model wrote the 20 greetings.
}


@pytest.mark.parametrize(
    "entry", [each for each in MORE if each["facts"]["model_calls"]], ids=lambda each: each["path"]
)
def test_a_platforms_export_or_a_log_is_read_whole(entry):
    report, facts = (
        harnesstrace.analyze(CORPUS / "more" / entry["path"]),
        entry["facts"] | NOT_AS_COUNTED.get(entry["path"], {}),
    )
    assert (report.summary.model_calls, report.summary.tool_calls) == (facts["model_calls"], facts["tool_calls"])
    assert (report.notices, [run.failures for run in report.runs if run.failures]) == ([], [])
