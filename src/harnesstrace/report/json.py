"""The JSON report, and its schema."""

from typing import Any, TextIO

import msgspec

from harnesstrace.scoring.report_model import Report


def write(report: Report, stream: TextIO) -> None:
    """Write the report with one run on each line, so that its whole text is never in memory."""
    head = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(report, runs=[])), indent=2).decode()
    stream.write(head[: head.rindex("[") + 1])
    for index, run in enumerate(report.runs):
        stream.write(f"{',' if index else ''}\n    {msgspec.json.encode(run).decode()}")
    stream.write("\n  ]\n}\n")


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
