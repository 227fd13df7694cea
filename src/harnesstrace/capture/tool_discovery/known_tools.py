"""What has been learnt about each tool's function, and when it is worth searching again."""

from types import CodeType
from typing import Final

from harnesstrace.capture.tool_discovery.names import Claim, ToolName
from harnesstrace.wire.messages import ToolDefinition

_FREE_MISSES: Final = 4
"""After so many calls that found nothing, a tool is searched for at its 8th, 16th... miss. It may be a remote one."""
_MOST_FUNCTIONS: Final = 16


class KnownTool:
    def __init__(self, definition: ToolDefinition, declared: str | None) -> None:
        self.name = ToolName(definition.name, declared)
        self.is_function = definition.type == "function"
        self.fields = fields_in(definition)
        self.functions: dict[CodeType, Claim] = {}
        self.path: set[str] = set()
        """The qualified names of the functions that were on the stack when it was called."""
        self.runs_elsewhere = False
        """It was seen in a context that the reply was not handed to, such as a queue's worker."""
        self.is_handed_over = False
        """It was seen in a task that had waited for the one that got the reply."""
        self.is_confirmed = False
        """The model has been shown a result of one of `functions`, and no call has run without them since."""
        self._misses = 0

    @property
    def needs_search(self) -> bool:
        if self.is_confirmed or not self.is_function:
            return False
        return self._misses <= _FREE_MISSES or self._misses.bit_count() == 1

    def add(self, code: CodeType, claim: Claim, path: set[str]) -> None:
        if code not in self.functions and len(self.functions) < _MOST_FUNCTIONS:
            self.functions = {**self.functions, code: max(claim, Claim.NEAR)}
            self._misses = 0
        self.path = self.path | path

    def note_call(self, is_confirmed: bool) -> None:
        self.is_confirmed = is_confirmed
        self._misses += not is_confirmed


def fields_in(tool: ToolDefinition) -> list[str] | None:
    """Return the names in the tool's schema, or None if that is not known."""
    fields = None if tool.parameters is None else tool.parameters.get("properties", {})
    return list(fields) if isinstance(fields, dict) else None
