"""The tools that a request offers, in any provider's form."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.wire.jsontext import as_text
from harnesstrace.wire.messages import ToolDefinition

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def tool_choice(value: Any) -> str | None:
    """Normalise a tool choice in any form to `auto`, `none` or `required`. Naming a tool counts as `required`."""
    if isinstance(value, dict):
        nested = (value.get(key) for key in ("functionCallingConfig", "function_calling_config", "allowed_tools"))
        config = next((each for each in nested if isinstance(each, dict)), value)
        value = config.get("mode") or config.get("type")
    if not isinstance(value, str):
        return None
    if value.lower() in ("auto", "validated", "allowed_tools", "mode_unspecified"):
        return "auto"
    return "none" if value.lower() == "none" else "required"


def tool_definitions(tools: Any, prefix: str = "") -> Iterator[ToolDefinition]:
    """Read a list of tools. One in a namespace is named `namespace.name`, as its calls are."""
    for tool in tools if isinstance(tools, list) else ():
        if not isinstance(tool, dict):
            continue
        kind = str(tool.get("type") or "function")
        if kind == "namespace":
            yield from tool_definitions(tool.get("tools"), f"{tool.get('name')}.")
        elif declared := tool.get("functionDeclarations") or tool.get("function_declarations"):
            yield from tool_definitions(declared)
        else:
            inner = tool[kind] if isinstance(tool.get(kind), dict) else tool
            schema = next((inner[key] for key in _SCHEMA_KEYS if isinstance(inner.get(key), dict)), None)
            kind = "function" if "input_schema" in inner else kind if "name" in inner else "hosted"
            name = str(inner.get("name") or tool.get("type") or next(iter(tool), ""))
            description = as_text(inner.get("description"))
            yield ToolDefinition(prefix + name, schema, description, kind, inner.get("strict") is True)
