"""Attributes as stores and tables bend them -> attributes as they were recorded."""

from functools import lru_cache
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.ingest.coerce import as_dict, as_int, dicts, parsed
from harnesstrace.ingest.containers import otlp_json

_STRUCTURED: Final = frozenset(
    {
        semconv.INPUT_MESSAGES,
        semconv.OUTPUT_MESSAGES,
        semconv.TOOL_DEFINITIONS,
        semconv.TOOL_ARGUMENTS,
        semconv.TOOL_RESULT,
        semconv.SYSTEM_INSTRUCTIONS,
        "input.value",
        "output.value",
        "metadata",
        "tool.parameters",
        "llm.invocation_parameters",
    }
)
_STRUCTURED_ENDINGS: Final = (".arguments", ".call.result", ".json_schema", ".metadata", ".parameters")
"""With `_STRUCTURED`: attributes whose value is one document, however a store has nested it."""

_NOT_TEXT: Final = frozenset(
    {
        semconv.ATTEMPT,
        semconv.CACHE_CREATION_TOKENS,
        semconv.CACHE_READ_TOKENS,
        semconv.CACHE_WRITE_TOKENS,
        semconv.CHECK_PASSED,
        semconv.CODE_RELAYS,
        semconv.CODE_STACK,
        semconv.CONTEXT_AFTER,
        semconv.CONTEXT_BEFORE,
        semconv.DURABLE,
        semconv.EXIT_CODE,
        semconv.FILE_SIZE,
        semconv.FINISH_REASONS,
        semconv.HTTP_STATUS,
        semconv.IMPLICIT,
        semconv.INPUT_COUNT,
        semconv.INPUT_KEPT,
        semconv.INPUT_PARTIAL,
        semconv.INPUT_TOKENS,
        semconv.JOB_AWAITED,
        semconv.LOSS_COUNT,
        semconv.MISSING_HOOKS,
        semconv.OMITTED,
        semconv.OUTCOME_SUCCESS,
        semconv.OUTLIVED,
        semconv.OUTPUT_TOKENS,
        semconv.PID,
        semconv.RECORDER_ERRORS,
        semconv.REGISTERED_HOOKS,
        semconv.REGISTERED_TOOLS,
        semconv.REPORTED_INPUT_TOKENS,
        semconv.REPORTED_OUTPUT_TOKENS,
        semconv.REQUEST_BYTES,
        semconv.REQUEST_STREAM,
        semconv.RUN_SPANS,
        semconv.SECRETS,
        semconv.SEQUENCE,
        semconv.SERVER_HISTORY,
        semconv.SERVER_PORT,
        semconv.SIGNAL,
        semconv.TIMED_OUT,
        semconv.UNFINISHED,
        semconv.UNSAVED,
        semconv.VERSION,
        semconv.WATCHED_TOOLS,
        semconv.WORKSPACE_WATCHED,
    }
)
_LONGEST_PREFIX: Final = 256
"""A tree under a longer name stays whole, since each of its leaves would repeat that name. No dialect has one."""


def retyped(attributes: dict[str, Any]) -> dict[str, Any]:
    """Gives our numbers, flags and lists their types back, after a store that keeps only text."""
    for name, value in attributes.items():
        if isinstance(value, str) and (name in _NOT_TEXT or name.startswith(semconv.LIMIT_PREFIX)):
            restored = parsed(value.lower() if value in ("True", "False") else value)
            if name == semconv.INPUT_KEPT and isinstance(restored, list):
                restored = [as_int(number) for number in restored]
            attributes[name] = value if restored is None else restored
    otlp_json.check_version(attributes)
    return attributes


def pairs(value: object) -> dict[str, Any]:
    """Read attributes from a map, a map as JSON text, OTLP's typed pairs, or those of Jaeger and Go's SDK."""
    value = parsed(value)
    items = dicts(value)
    if not items:
        return as_dict(value)
    if "Key" in items[0]:
        return {str(item.get("Key")): as_dict(item.get("Value")).get("Value") for item in items}
    if "type" not in items[0] and isinstance(items[0].get("value"), dict):
        return otlp_json.attributes_of(items)
    return {str(item.get("key")): item.get("value") for item in items}


def flattened(attributes: dict[str, Any]) -> dict[str, Any]:
    """Turn a tree of attributes back into dotted names. A table's empty cells are left out."""
    flat: dict[str, Any] = {}
    for name, value in attributes.items():
        _flatten(name, value, flat)
    return flat


def _stays_whole(name: str) -> bool:
    return name in _STRUCTURED or name.endswith(_STRUCTURED_ENDINGS) or len(name) > _LONGEST_PREFIX


def _flatten(name: str, value: Any, flat: dict[str, Any]) -> None:
    if value is None or value != value:
        return
    if not isinstance(value, dict | list) or _stays_whole(name):
        flat[name] = value
    elif isinstance(value, dict):
        for key, item in value.items():
            _flatten(f"{name}.{key}", item, flat)
    elif value and all(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            _flatten(f"{name}.{index}", item, flat)
    else:
        flat[name] = value


@lru_cache(maxsize=1024)
def _bare(key: str) -> str:
    return key.lower().replace("_", "").replace(".", "").replace(" ", "")


def loose(value: object) -> dict[str, Any]:
    """Return the table with case, underscores, spaces and dots removed from its keys."""
    # The first spelling wins: ClickHouse views add `duration` in milliseconds after `Duration`.
    return {_bare(key): item for key, item in reversed(as_dict(value).items())}
