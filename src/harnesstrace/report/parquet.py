"""Verdicts as Parquet, one row for each run and criterion that applied, and for each further unexplained difference."""

import os

from harnesstrace.ingest import DumpError
from harnesstrace.scoring.report_model import Report

_RUNS_PER_GROUP = 2000


def write_parquet(report: Report, path: str | os.PathLike[str]) -> None:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise DumpError("--parquet needs pyarrow: install harnesstrace with its `parquet` extra") from None
    texts = (
        "run_id",
        "trace_id",
        "outcome",
        "attribution",
        "criterion",
        "layer",
        "severity",
        "verdict",
        "message",
        "tool",
        "accepted",
        "basis",
    )
    others = [
        ("judged", pa.bool_()),
        ("challenged", pa.bool_()),
        ("harness_score", pa.float64()),
        ("labels", pa.map_(pa.string(), pa.string())),
        ("span_ids", pa.list_(pa.string())),
        ("unexplained", pa.bool_()),
        ("sides", pa.list_(pa.struct([("view", pa.string()), ("excerpt", pa.string())]))),
    ]
    schema = pa.schema([*((name, pa.string()) for name in texts), *others], {"harnesstrace.schema": str(report.schema)})
    criteria = report.summary.criteria
    with parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, len(report.runs), _RUNS_PER_GROUP):
            rows = [
                (
                    *(run.id, run.trace_id, run.outcome, run.attribution.kind),
                    *(
                        v.criterion,
                        v.layer,
                        criteria[v.criterion].severity,
                        v.verdict,
                        v.message,
                        v.tool,
                        v.accepted,
                        v.basis,
                        v.judged,
                        v.challenged,
                    ),
                    *(run.harness_score, list(run.labels.items()), [each.span_id for each in v.evidence]),
                    v.unexplained,
                    [(each.view, each.excerpt) for each in v.evidence] if v.unexplained else None,
                )
                for run in report.runs[start : start + _RUNS_PER_GROUP]
                for v in (*run.verdicts, *(each for each in run.others if each.unexplained))
                if v.verdict != "n/a"
            ]
            writer.write_table(
                pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
            )
