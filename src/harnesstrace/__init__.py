"""Was it the model, or my harness? Record an AI agent with OpenTelemetry, and score its harness.

import harnesstrace
harnesstrace.instrument()
"""

from typing import TYPE_CHECKING, Any

from harnesstrace._version import __version__
from harnesstrace.capture.api import check, context, hook, outcome, run, state, subagent, tool
from harnesstrace.capture.setup import flush, instrument, uninstrument

if TYPE_CHECKING:
    from harnesstrace.analysis import analyze

__all__ = [
    "__version__",
    "analyze",
    "check",
    "context",
    "flush",
    "hook",
    "instrument",
    "outcome",
    "run",
    "state",
    "subagent",
    "tool",
    "uninstrument",
]


def __getattr__(name: str) -> Any:
    if name != "analyze":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # By name, so that a recording process loads nothing that only analysis needs.
    return __import__(f"{__name__}.analysis", fromlist=[name]).analyze
