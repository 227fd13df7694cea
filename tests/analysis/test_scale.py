"""Shuffled, parallel and distributed analyses give the local report."""

import json
import random
import threading
from pathlib import Path

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace.analysis import scorer
from harnesstrace.analysis.parallel import local, partitioning, workers
from harnesstrace.criteria import criterion
from harnesstrace.ingest import Event, StoredSpan
from harnesstrace.scoring.gates import check_gates
from harnesstrace.settings.gates_table import Gates
from tests.story import LOG, Story
from tests.support import cli, journal_text


@pytest.fixture(autouse=True)
def interleaved():
    for number in range(40):
        with Story().told(task=number) as s:
            s.call(LOG[:2000], LOG[: 2000 - number % 2 * 1000])
            s.end()
            harnesstrace.outcome(number % 3)
    lines = journal_text().splitlines(keepends=True)
    random.Random(1).shuffle(lines)
    lines.insert(50, '{"resourceSpans": [broken\n')
    Path("dumps").mkdir()
    for part in range(3):
        Path(f"dumps/{part}.jsonl").write_text("".join(lines[part::3]))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_large_dump_goes_through_partitions(jobs, monkeypatch):
    whole = harnesstrace.analyze("dumps")
    for module, name in (
        (local, "IN_MEMORY_BYTES"),
        (local, "PARTITION_BYTES"),
        (workers, "_BYTES_PER_JOB"),
        (partitioning, "PIECE_BYTES"),
        (partitioning, "_BUFFER_BYTES"),
    ):
        monkeypatch.setattr(module, name, 50_000)
    assert harnesstrace.analyze("dumps", jobs=jobs) == whole
    assert (whole.summary.runs, whole.findings[0].runs, len(whole.notices)) == (40, 20, 1)


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as made:
        yield made


@pytest.mark.filterwarnings("ignore")
def test_on_dask_the_report_equals_the_local_one_also_when_a_worker_is_killed(cluster, tmp_path):
    folder, busy, go_on = str(tmp_path / "dumps"), tmp_path / "busy", tmp_path / "go on"

    @criterion("tools/pause")
    def pause(run):
        import os
        import time

        if not go_on.exists():
            (tmp_path / f"{os.getpid()}").write_text(str(os.getpid()))
            (tmp_path / f"{os.getpid()}").replace(busy)
        while not go_on.exists():
            time.sleep(0.02)
        return []

    def kill_a_busy_worker():
        while not busy.exists() and not go_on.exists():
            threading.Event().wait(0.02)
        psutil.Process(int(busy.read_text())).kill()
        go_on.touch()

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    survived = harnesstrace.analyze(folder, cluster=cluster.scheduler_address, criteria=[pause])
    assert busy.exists() and survived == harnesstrace.analyze(folder, criteria=[pause])
    by_url = json.loads(
        cli("analyze", f"file://{folder}/*.jsonl", "--cluster", cluster.scheduler_address, "--format", "json").stdout
    )
    assert [{**run, "file": None} for run in by_url["runs"]] == [
        {**run, "file": None} for run in harnesstrace.analyze(folder).to_dict()["runs"]
    ]


def test_a_trace_that_cannot_be_replayed_costs_none_of_those_beside_it(monkeypatch):
    whole, real = harnesstrace.analyze("dumps"), scorer.fingerprint_of
    odd = whole.runs[3]
    monkeypatch.delenv("HARNESSTRACE_STRICT")
    monkeypatch.setattr(scorer, "fingerprint_of", lambda run: real(None if run.id == odd.id else run))
    report = harnesstrace.analyze("dumps")
    assert report.runs == [run for run in whole.runs if run is not odd]
    (notice,) = set(report.notices) - set(whole.notices)
    assert notice == f"trace {odd.trace_id} could not be scored, so its defects are unknown (AttributeError)"
    assert report.unscored_traces == [odd.trace_id]
    report.notices = []
    assert [gate.passed for gate in check_gates(report, Gates(coverage=0))] == [False]


def test_verdicts_as_parquet():
    parquet = pytest.importorskip("pyarrow.parquet")
    assert cli("analyze", "dumps", "--parquet", "verdicts.parquet").returncode == 0
    failed = [row for row in parquet.read_table("verdicts.parquet").to_pylist() if row["verdict"] == "fail"]
    assert {(row["criterion"], row["severity"], len(row["span_ids"])) for row in failed} == {
        ("context/truncation-disclosed", "high", 2)
    }
    assert sorted(int(dict(row["labels"])["task"]) for row in failed) == list(range(1, 40, 2))


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(st.characters()), st.lists, max_leaves=4))
@example("\ud800")
@example(2**70)
def test_a_span_comes_out_of_its_partition_as_it_went_in(value):
    span = StoredSpan("ab", "cd", attributes={"a": value}, events=[Event("e", body=value)])
    assert list(partitioning.decode_blocks(block for _, block in partitioning.partition([span], 3))) == [span]
