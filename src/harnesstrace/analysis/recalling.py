"""Some runs of a report, whole again, from a second look at their traces."""

from collections.abc import Iterator, Sequence

from harnesstrace.analysis.scorer import by_trace
from harnesstrace.ingest.io.read_traces import spans_of_traces
from harnesstrace.runs import build_run, spans_by_run
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.report_model import Report, RunReport
from harnesstrace.settings.project import Project


def recalled(
    runs: Sequence[RunReport], report: Report, files: Sequence[str], project: Project
) -> Iterator[tuple[RunReport, Run]]:
    known = {run.id: run for run in report.runs}
    earlier = [known[run.continues] for run in runs if run.continues in known]
    traces = by_trace(spans_of_traces(files, {run.trace_id for run in (*runs, *earlier)}))
    spans = {run_id: own for trace in traces.values() for run_id, own in spans_by_run(trace).items()}
    for run in (each for each in runs if each.id in spans):
        past = [spans[run.continues]] if run.continues in spans else []
        if built := build_run(run.id, spans[run.id], project.settings.policy, (), past):
            yield run, built.run
