"""Makes a call's arguments from its tool's schema, in each of the ways that a scenario can ask for."""

import json
from typing import Any, Final

from harnesstrace.probe.scenarios.scenario import Arguments
from harnesstrace.probe.scenarios.schema_examples import example
from harnesstrace.runs.model.json_schema import violations
from harnesstrace.wire.messages import ToolDefinition

_TEXTS: Final = {
    "edge whitespace": "    {}\n",
    "several lines": "{}:\n\tfirst\r\n\n\tsecond",
    "other letters": '{} "Tromsø" 鷺 🪶 \\n',
}


def arguments_for(tool: ToolDefinition, kind: Arguments, marker: str) -> dict[str, Any] | str:
    """Return the arguments, with the marker in each free text. A strict tool's always fit its schema."""
    schema, text = tool.parameters or {"type": "object"}, _TEXTS.get(kind, "{}").format(marker)
    valid: dict[str, Any] = example(schema, text)
    if kind in ("every field", "nulls"):
        every: dict[str, Any] = example({**schema, "required": list(schema.get("properties") or ())}, text)
        if kind == "nulls":
            every |= {name: None for name in every if not violations({**every, name: None}, schema)}
        return every
    if tool.strict:
        return valid
    if kind == "broken JSON":
        return f"{json.dumps(valid)[:-1]}, oops}}"
    return {"no fields": {}, "an extra field": {**valid, "remark": text}}.get(kind, valid)
