"""Checks a value against a JSON Schema from a dump, which must neither fetch nor hang."""

import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

from harnesstrace.wire.jsontext import dumps, loads, loads_or

_FENCE = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_CONVERTED = re.compile(r'"(?:format": ?"|uniqueItems": ?true)')
_UNCHECKED = re.compile(r'"(?:format|pattern)": ?"')
_PLAIN_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool}
_REMARKS = {"type", "description", "title", "default"}
_OF_AN_OBJECT = _REMARKS | {"properties", "required", "additionalProperties"}


class Violation(NamedTuple):
    keyword: str
    path: str


def violations(value: Any, schema: dict[str, Any]) -> list[Violation] | None:
    """List how a value breaks a schema. Return None if the schema cannot be applied."""
    if _plainly_fits(value, schema):
        return []
    try:
        errors = _validator(dumps(schema)).iter_errors(value)
        return [
            Violation(str(error.validator), ".".join(map(str, error.absolute_path)))
            for error in errors
            if not _is_redacted(error.instance)
        ]
    except Exception:  # A schema that is itself broken fails in many ways.
        return None


def defaults_in(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the default of each field that declares one other than null."""
    fields = schema.get("properties")
    declared = fields.items() if isinstance(fields, dict) else ()
    return {
        key: field["default"] for key, field in declared if isinstance(field, dict) and field.get("default") is not None
    }


def declares_a_conversion(schema: dict[str, Any], key: object) -> bool:
    """Tell whether a field's type has several spellings, as a date, a path and a set have."""
    fields = schema.get("properties")
    field = dumps(fields.get(key)) if isinstance(fields, dict) else ""
    return bool(_CONVERTED.search(dumps(schema) if '"$ref"' in field else field))


def has_unchecked_rules(schema: dict[str, Any]) -> bool:
    """Tell whether a value with no violations may still break the schema, by a pattern or a format."""
    return bool(_UNCHECKED.search(dumps(schema)))


def _is_redacted(value: Any) -> bool:
    """Tell whether a value holds a placeholder, which hides the real value's length and type."""
    return isinstance(value, str) and "[redacted:" in value


def _plainly_fits(value: Any, schema: dict[str, Any]) -> bool:
    """Tell whether a few scalars fit a simple schema, fifty times faster than the validator."""
    fields = schema.get("properties")
    if not (isinstance(value, dict) and isinstance(fields, dict)):
        return False
    if not schema.keys() <= _OF_AN_OBJECT:
        return False
    for key, item in value.items():
        if (field := fields.get(key)) is None and key not in fields and "additionalProperties" not in schema:
            continue
        kind = (
            _PLAIN_TYPES.get(str(field.get("type"))) if isinstance(field, dict) and field.keys() <= _REMARKS else None
        )
        if kind is None or not isinstance(item, kind) or (isinstance(item, bool) and kind is not bool):
            return False
    required = schema.get("required", [])
    if required == list(value):
        return True
    return isinstance(required, list) and all(isinstance(key, str) and key in value for key in required)


@lru_cache(maxsize=512)
def _validator(text: str) -> Any:
    from referencing import Registry

    return _dialect()(_standard(loads(text)), registry=Registry())


@cache
def _dialect() -> Any:
    from jsonschema import Draft202012Validator, validators

    # Patterns are ECMAScript's, and may take exponential time.
    ignored = dict.fromkeys(("pattern", "patternProperties"), lambda *_: ())
    return validators.extend(Draft202012Validator, ignored)  # type: ignore[no-untyped-call]


def _standard(node: Any) -> Any:
    """Translate Gemini's and OpenAPI's spellings to JSON Schema. A field with a default is not required."""
    if isinstance(node, list):
        return [_standard(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {
        key: item if key in ("const", "enum") else _standard(item) for key, item in node.items() if key != "$schema"
    }
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = [kind.lower(), "null"] if schema.get("nullable") is True else kind.lower()
    if "patternProperties" in schema:
        schema.pop("additionalProperties", None)
    if isinstance(schema.get("required"), list) and isinstance(fields := schema.get("properties"), dict):
        optional = [key for key, field in fields.items() if isinstance(field, dict) and "default" in field]
        schema["required"] = [key for key in schema["required"] if key not in optional]
    return schema


def reply_breaks(text: str, schema: dict[str, Any]) -> bool | None:
    """Tell whether a reply, in a code block or bare, breaks the schema. None if it cannot be applied."""
    fenced = _FENCE.fullmatch(text)
    readings = [loads_or(fenced[1] if fenced else text, text), *([text] if schema.get("type") == "string" else [])]
    found = [violations(value, schema) for value in readings]
    return None if None in found else all(found)
