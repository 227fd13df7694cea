"""A run's spans as rows, with a lane for each child."""

from collections.abc import Callable, Container

from harnesstrace import semconv
from harnesstrace.runs.evidence import Citable
from harnesstrace.runs.whole_run import Run
from harnesstrace.scoring.report_model import TimelineRow
from harnesstrace.wire.messages import Content


def timeline(run: Run, cited: Container[str], most: int, shorten: Callable[[Content, int], str]) -> list[TimelineRow]:
    """At most `most` rows, and beyond that those that a finding cites."""
    steps: dict[str, Citable] = {
        step.span_id: step
        for step in (*run.agents, *run.model_calls, *run.hooks, *run.processes, *run.files, *run.checks)
    }
    steps |= {step.span_id: step for call in run.tool_calls for step in (*call.records, *call.runs)}
    lanes = {child.span_id: number for number, child in enumerate(run.children, 1)}
    places: dict[str | None, tuple[int, int]] = {}
    rows: list[TimelineRow] = []
    for span in run.spans.values():
        lane, depth = places.get(span.parent_id, (0, 0))
        lane, kind = lanes.get(span.span_id, lane), span.attributes.get(semconv.KIND)
        places[span.span_id] = (lane, depth + bool(kind))
        if kind and (len(rows) < most or span.span_id in cited):
            unfinished = span.attributes.get(semconv.UNFINISHED)
            status = (
                "unfinished" if unfinished else span.attributes.get(semconv.STATUS) or ("error" if span.error else "ok")
            )
            detail = shorten(steps[span.span_id].cite().content, 140) if span.span_id in steps else ""
            times = round((span.start - run.start) / 1e6, 1), round(max(0, span.end - span.start) / 1e6, 1)
            rows.append(
                TimelineRow(
                    span.span_id,
                    shorten(str(kind), 20),
                    shorten(span.name, 80),
                    lane,
                    depth,
                    *times,
                    shorten(str(status), 20),
                    detail,
                )
            )
    return rows
