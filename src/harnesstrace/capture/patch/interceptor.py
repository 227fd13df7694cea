"""The one interface through which the probe reaches into a recording process."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from harnesstrace.capture.spans.live_span import Span
from harnesstrace.wire.model_request import ModelRequest


class ToolFunction(NamedTuple):
    """What an instrumentation knows of a tool's function, so that a stub can take its place."""

    only_relays: bool = False
    """It is the framework's own way to a child or to an MCP server, and does no work itself."""
    as_result: Callable[[Any], Any] | None = None
    """Gives a value the shape that the function's caller expects."""
    check_arguments: Callable[[], object] | None = None
    """Raises what the function would, if it validates its own arguments."""


class Interceptor(Protocol):
    """Told of each model request and each tool's invocation, before it happens."""

    def before_request(self, host: str | None, port: int | None, here: Span | None, request: ModelRequest) -> None: ...
    def before_tool(self, call: Any, span: Span) -> None: ...
