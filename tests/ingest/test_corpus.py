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
