"""Langfuse: a trace from the page or the API, and the rows of its bulk exports, in either spelling of their keys."""

from collections.abc import Iterator
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.ingest.coerce import (
    SPAN_ID,
    TRACE_ID,
    as_dict,
    as_str,
    derived_id,
    dicts,
    first,
    fitted_id,
    nanoseconds,
)
from harnesstrace.ingest.containers.attributes import flattened, loose, retyped
from harnesstrace.ingest.dialects.platforms import LANGFUSE
from harnesstrace.ingest.errors.problems import ProblemKind, Refusal
from harnesstrace.ingest.payloads import decoded
from harnesstrace.ingest.stored_span import StoredSpan

_OF_AN_OBSERVATION: Final = frozenset({"parentobservationid", "level", "usagedetails", "modelparameters"})
_OF_A_TRACE: Final = frozenset({"bookmarked", "htmlpath"})
_OUR_OWN: Final = (
    "harnesstrace's own spans, whose text and events Langfuse has moved; analyze the journal, or run `watch`"
)


def recognises(record: dict[str, Any]) -> bool:
    if isinstance(record.get("observations"), list) and ("trace" in record or "id" in record):
        return True
    fields = loose(record)
    return _is_an_observation(fields) or _is_a_trace(fields) or _is_a_score(fields)


def _is_an_observation(fields: dict[str, Any]) -> bool:
    return {"id", "traceid", "type", "starttime"} <= fields.keys() and not _OF_AN_OBSERVATION.isdisjoint(fields)


def _is_a_trace(fields: dict[str, Any]) -> bool:
    return {"id", "timestamp"} <= fields.keys() and not _OF_A_TRACE.isdisjoint(fields)


def _is_a_score(fields: dict[str, Any]) -> bool:
    return {"id", "traceid", "name", "value", "datatype"} <= fields.keys()


def read(record: dict[str, Any]) -> Iterator[StoredSpan]:
    fields = loose(record)
    if _is_an_observation(fields):
        yield _observation(fields)
        return
    if _is_a_score(fields):
        yield from _score(fields)
        return
    trace = loose(record.get("trace")) or fields
    observations = dicts(record.get("observations")) or dicts(trace.get("observations"))
    for each in map(loose, observations):
        yield _observation({**each, "traceid": each.get("traceid") or trace.get("id"), **_owners(trace)})
    for each in map(loose, dicts(record.get("scores")) or dicts(trace.get("scores"))):
        yield from _score({"traceid": trace.get("id"), **each})
    if not observations:  # Its observations may lie in another file.
        yield _beside(trace.get("id"), trace, _labels(trace))


def _owners(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: fields[key] for key in ("sessionid", "userid") if fields.get(key)}


def _labels(fields: dict[str, Any]) -> dict[str, Any]:
    names = {"sessionid": "session.id", "userid": semconv.USER_ID}
    return {names[key]: value for key, value in _owners(fields).items()}


def _beside(trace_id: Any, fields: dict[str, Any], attributes: dict[str, Any]) -> StoredSpan:
    time, own_id = nanoseconds(fields.get("timestamp")), derived_id(SPAN_ID, fields.get("id"))
    return StoredSpan(fitted_id(trace_id, TRACE_ID), own_id, None, "langfuse record", time, time, attributes)


def _score(fields: dict[str, Any]) -> Iterator[StoredSpan]:
    result = {
        semconv.EVALUATION_NAME: fields.get("name"),
        semconv.EVALUATION_SCORE: fields.get("value"),
        semconv.EVALUATION_LABEL: fields.get("stringvalue"),
    }
    if fields.get("traceid"):  # A score may be a session's.
        yield _beside(fields["traceid"], fields, result)


def _observation(fields: dict[str, Any]) -> StoredSpan:
    metadata = as_dict(decoded(fields.get("metadata")))
    own = {
        LANGFUSE.kind: fields.get("type"),
        LANGFUSE.input: fields.get("input"),
        LANGFUSE.output: fields.get("output"),
        LANGFUSE.model: first(fields, "model", "providedmodelname"),
        LANGFUSE.usage: fields.get("usagedetails") or fields.get("usage"),
    }
    original = flattened(as_dict(decoded(metadata.get("attributes"))))
    if semconv.RUN_ID in original:
        raise Refusal(_OUR_OWN, ProblemKind.FOREIGN)
    start = nanoseconds(fields.get("starttime"))
    return StoredSpan(
        fitted_id(fields["traceid"], TRACE_ID),
        fitted_id(fields.get("id"), SPAN_ID),
        fitted_id(fields.get("parentobservationid"), SPAN_ID) or None,
        as_str(fields.get("name")),
        start,
        nanoseconds(fields.get("endtime")) or start,
        original | _labels(fields) | {name: value for name, value in own.items() if value is not None},
        fields.get("level") == "ERROR",
        as_str(fields.get("statusmessage")),
        resource=retyped(flattened(as_dict(decoded(metadata.get("resourceAttributes"))))),
    )
