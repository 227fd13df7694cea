"""Makes a value that fits a JSON Schema."""

import math
from typing import Any

from harnesstrace.probe.scenarios.pattern_examples import text_matching

_FORMATS = {
    "date": "2030-01-02",
    "date-time": "2030-01-02T03:04:05Z",
    "time": "03:04:05",
    "duration": "PT5S",
    "email": "probe@example.com",
    "uri": "https://example.com/probe",
    "uuid": "00000000-0000-4000-8000-000000000001",
    "ipv4": "192.0.2.1",
}
_DEEPEST = 8


def example(schema: Any, text: str, root: Any = None, depth: int = 0) -> Any:
    """Make a value for the schema, with `text` in each free string.

    An object gets its required fields, or else its first.
    """
    root = schema if root is None else root
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return text
    if isinstance(reference := schema.get("$ref"), str):
        target = root
        for key in reference.split("/")[1:]:
            target = target.get(key, {})
        return example(target, text, root, depth + 1)
    if "const" in schema or schema.get("enum"):
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or schema.get("any_of"):
        return example(
            next((each for each in options if each.get("type") != "null"), options[0]), text, root, depth + 1
        )
    kinds = schema.get("type", "object" if "properties" in schema else "string")
    kind = str(next((each for each in kinds if each != "null"), "null") if isinstance(kinds, list) else kinds).lower()
    if kind == "object":
        fields = schema.get("properties") or {}
        wanted = schema.get("required") or list(fields)[: depth == 0]
        return {key: example(fields.get(key), text, root, depth + 1) for key in wanted}
    if kind == "array":
        items = schema.get("prefixItems") or [schema.get("items")] * max(schema.get("minItems", 0), depth < 4)
        return [example(item, text, root, depth + 1) for item in items]
    return _scalar(kind, schema, text)


def _scalar(kind: str, schema: dict[str, Any], text: str) -> Any:
    if kind in ("integer", "number"):
        low = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
        high = schema.get("maximum", schema.get("exclusiveMaximum", float("inf")) - (1 if kind == "integer" else 1e-3))
        value, step = min(low, high), schema.get("multipleOf")
        if not step:
            return value
        above = math.ceil(value / step) * step
        return above if above <= high else above - step
    if kind in ("boolean", "null"):
        return kind == "boolean" or None
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    if "pattern" in schema and (given := schema.get("examples") or [schema.get("default")])[0]:
        return given[0]
    if isinstance(pattern := schema.get("pattern"), str) and (matching := text_matching(pattern, text)):
        return matching
    return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
