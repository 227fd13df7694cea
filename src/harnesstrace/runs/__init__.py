"""Builds runs from spans: translates dialects, and joins the five views."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.dialects import translate
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.build.builder import Builder, in_order
from harnesstrace.runs.build.jobs import is_a_job, settle_jobs
from harnesstrace.runs.conversations.earlier_spans import comparable
from harnesstrace.runs.conversations.owners import labelled, standard_labels
from harnesstrace.runs.model.run import Run
from harnesstrace.semconv import Kind
from harnesstrace.settings.contracts import Contract
from harnesstrace.settings.policy import Policy
from harnesstrace.wire.genai_json import MessageTable


class BuiltRun(NamedTuple):
    """A run, and beside it what criteria must not see."""

    run: Run
    outcome: bool | None
    evaluations: list[dict[str, Any]]
    """The attributes of each `gen_ai.evaluation.*` result."""


def spans_by_run(trace: list[StoredSpan]) -> dict[str, list[StoredSpan]]:
    """Split a trace into runs, in our vocabulary. Another tracer's spans count only where we have none."""
    runs: dict[str, list[StoredSpan]] = {}
    others = []
    for span in trace:
        if semconv.RUN_ID not in span.attributes:
            others.append(span)
        elif span.attributes.get(semconv.KIND) != Kind.LOSS or semconv.UNREAD in span.attributes:
            runs.setdefault(str(span.attributes[semconv.RUN_ID]), []).append(span)
    if not runs and others:
        spans = translate(others)
        for span in spans[:1]:
            span.file = next((each.file for each in others if each.file), "")
        if any(span.attributes.get(semconv.KIND) in (Kind.MODEL, Kind.TOOL) for span in spans):
            runs[others[0].trace_id] = spans
    labels = standard_labels(others)
    return {run_id: labelled(spans, labels) for run_id, spans in runs.items()}


def evaluations_beside(trace: list[StoredSpan]) -> list[dict[str, Any]]:
    """Return the evaluations that another tracer put into the trace of one of our runs."""
    runs = {
        read_steps.text(span.attributes, semconv.RUN_ID)
        for span in trace
        if span.attributes.get(semconv.KIND) != Kind.LOSS
    }
    if len(runs) != 2 or None not in runs:
        return []
    return [found for span in trace if semconv.RUN_ID not in span.attributes for found in _evaluations(span)]


def build_run(
    run_id: str,
    spans: list[StoredSpan],
    policy: Policy,
    contracts: Sequence[Contract] = (),
    earlier: Sequence[list[StoredSpan]] = (),
    messages: MessageTable | None = None,
) -> BuiltRun | None:
    """Build a run. `earlier` has the spans of each run that it may continue, oldest first."""
    outcome, evaluations = None, []
    steps: list[StoredSpan] = []
    for span in sorted(spans, key=lambda span: span.start):
        if span.attributes.get(semconv.KIND) == Kind.OUTCOME:
            outcome = read_steps.flag(span.attributes, semconv.OUTCOME_SUCCESS)
            continue
        if (span.events or semconv.EVALUATION_NAME in span.attributes) and (found := _evaluations(span)):
            evaluations += found
            attributes = {
                name: item for name, item in span.attributes.items() if not name.startswith("gen_ai.evaluation.")
            }
            span = replace(span, attributes=attributes, events=[])
        steps.append(span)
    if all(map(is_a_job, steps)):
        return None
    run = Run(id=run_id, trace_id=steps[0].trace_id, policy=policy, spans={s.span_id: s for s in _prepared(steps)})
    run.start, run.end = steps[0].start, max(max(span.end, span.start) for span in steps)
    run.source = next(
        (str(span.attributes[semconv.SOURCE]) for span in steps if semconv.SOURCE in span.attributes), None
    )
    run.file = next((span.file for span in steps if span.file), None)
    run.lost = _unread(steps) if run.source else _lost(steps)
    past = comparable(list(earlier), steps) if earlier else []
    run.past_unseen = len(past) < len(earlier)
    run.past_has_gaps = any(map(_lost, past))
    earlier_spans = [span for each in past for span in _prepared(each) if span.span_id not in run.spans]
    Builder(run, messages or MessageTable()).build(earlier_spans)
    run.continues = _continued(run, past) if past else None
    _add_contracts(run, contracts)
    run.name = next((agent.name for agent in run.agents if agent.name), steps[0].name)
    return BuiltRun(run, outcome, evaluations)


def _prepared(spans: list[StoredSpan]) -> list[StoredSpan]:
    ordered = in_order(spans)
    return settle_jobs(ordered) if any(map(is_a_job, ordered)) else ordered


def _continued(run: Run, past: list[list[StoredSpan]]) -> str | None:
    earlier = {each.previous.span_id for each in run.model_calls if each.previous}
    earlier |= {call.asked.request.span_id for call in run.tool_calls if call.asked}
    jobs = {agent.job.id for agent in run.agents if agent.job}
    earlier |= {each.span_id for each in run.earlier_requests if each.agent.job and each.agent.job.id in jobs}
    span = next((span for spans in reversed(past) for span in spans if span.span_id in earlier), None)
    return str(span.attributes.get(semconv.RUN_ID, span.trace_id)) if span else None


def _add_contracts(run: Run, contracts: Sequence[Contract]) -> None:
    if not contracts and not run.contracts:
        return
    children = {child.name for child in run.children}
    run.contracts += [contract for contract in contracts if contract.applies_to(run.labels, children)]
    grading = {name for contract in run.contracts for name in contract.graded_checks}
    grading -= {required.name for required in run.policy.required_checks}
    run.graded = [check for check in run.checks if check.name in grading]
    run.checks = [check for check in run.checks if check.name not in grading or check.in_tool]


def _evaluations(span: StoredSpan) -> list[dict[str, Any]]:
    tables = (span.attributes, *(event.attributes for event in span.events))
    return [table for table in tables if semconv.EVALUATION_NAME in table]


def _unread(spans: list[StoredSpan]) -> int:
    return sum(read_steps.number(span.attributes, semconv.UNREAD) or 0 for span in spans)


def _lost(spans: list[StoredSpan]) -> int:
    numbers = {read_steps.number(span.attributes, semconv.SEQUENCE) for span in spans} - {None}
    counts = (
        read_steps.number(span.attributes, semconv.RUN_SPANS) for span in spans if semconv.RUN_SPANS in span.attributes
    )
    return max(
        0, max([*(number + 1 for number in numbers if number is not None), *filter(None, counts), 0]) - len(numbers)
    )
