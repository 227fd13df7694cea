"""Prepares the spans of a run that crossed hops, so that the builder can read them as those of one process."""

from collections.abc import Iterable
from typing import Any, Final

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.build.mixed_keys import under_one_key
from harnesstrace.semconv import Kind, Status

_NO_CALLS: Final = (None, Kind.RUN, Kind.AGENT, Kind.JOB)
_CONVERSATION_LABELS: Final = (f"{semconv.LABEL_PREFIX}conversation", f"{semconv.LABEL_PREFIX}session")


def is_a_job(span: StoredSpan) -> bool:
    return span.attributes.get(semconv.KIND) == Kind.JOB


def settle_jobs(spans: list[StoredSpan]) -> list[StoredSpan]:
    """Take and return spans that each come after their parent.

    A job that its sender waited for stays in its place, and an agent in it is the sender's child. Any other job becomes
    a root of its own within the run.
    """
    spans = _end_lost_attempts(under_one_key(spans))
    by_id = {span.span_id: span for span in spans}
    last_step: dict[str | None, StoredSpan] = {}
    for span in spans:
        last_step[span.parent_id] = max(span, last_step.get(span.parent_id, span), key=_end_of)
    return [
        _as_root(span)
        if is_a_job(span) and not _is_awaited(span, by_id.get(span.parent_id or ""), last_step.get(span.span_id, span))
        else span
        for span in spans
    ]


def _end_of(span: StoredSpan) -> float:
    return float("inf") if read_steps.flag(span.attributes, semconv.UNFINISHED) else span.end


def _is_awaited(job: StoredSpan, sender: StoredSpan | None, last_step: StoredSpan) -> bool:
    if sender is None:
        return False
    if semconv.JOB_AWAITED in job.attributes:
        return read_steps.flag(job.attributes, semconv.JOB_AWAITED)
    # The job itself ends only after its result is sent, which may be after the sender has it.
    return _end_of(last_step) <= _end_of(sender)


def _as_root(job: StoredSpan) -> StoredSpan:
    attributes = job.attributes | {
        semconv.KIND: Kind.RUN.value,
        semconv.AGENT_NAME: job.attributes.get(semconv.NAME, ""),
        semconv.IMPLICIT: True,
        semconv.VERSION: semconv.FORMAT,
    }
    if attributes.get(semconv.JOB_SENDER) not in _NO_CALLS:  # What a tool sends off is no turn of the conversation.
        attributes = {name: value for name, value in attributes.items() if name not in _CONVERSATION_LABELS}
    return replace(job, attributes=attributes)


def _end_lost_attempts(spans: list[StoredSpan]) -> list[StoredSpan]:
    """End what a killed worker left open, at the time when its job was delivered again."""
    next_start: dict[Any, int] = {}
    lost_at: dict[str | None, int] = {}
    for job in sorted(_named_jobs(spans), key=lambda job: -job.start):
        if (id := str(job.attributes[semconv.JOB_ID])) in next_start:
            lost_at[job.span_id] = next_start[id]
        next_start[id] = job.start
    if not lost_at:
        return spans
    settled = []
    for span in spans:
        if span.parent_id in lost_at:
            lost_at.setdefault(span.span_id, lost_at[span.parent_id])
        if span.span_id not in lost_at or semconv.UNFINISHED not in span.attributes:
            settled.append(span)
        elif span.attributes.get(semconv.KIND) != Kind.MODEL:  # Such a start record holds no request.
            attributes = span.attributes | {semconv.STATUS: Status.CANCELLED.value}
            del attributes[semconv.UNFINISHED]
            settled.append(replace(span, attributes=attributes, end=max(span.start, lost_at[span.span_id] - 1)))
    return settled


def _named_jobs(spans: Iterable[StoredSpan]) -> Iterable[StoredSpan]:
    return (span for span in spans if is_a_job(span) and semconv.JOB_ID in span.attributes)
