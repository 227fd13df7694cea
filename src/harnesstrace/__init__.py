"""Was it the model, or my harness? Record an AI agent with OpenTelemetry, and score its harness.

import harnesstrace
harnesstrace.instrument()
"""

from typing import TYPE_CHECKING, Any

from harnesstrace._version import __version__

if TYPE_CHECKING:
    from harnesstrace.analysis import analyze
    from harnesstrace.capture.api import check, context, hook, inject, job, outcome, run, state, subagent, tool
    from harnesstrace.capture.setup import flush, instrument, uninstrument

__all__ = [
    "__version__",
    "analyze",
    "check",
    "context",
    "flush",
    "hook",
    "inject",
    "instrument",
    "job",
    "outcome",
    "run",
    "state",
    "subagent",
    "tool",
    "uninstrument",
]


def __getattr__(name: str) -> Any:
    """By name, so that recording and analysis each load nothing that only the other needs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for home in ("analysis",) if name == "analyze" else ("capture.api", "capture.setup"):
        module = __import__(f"{__name__}.{home}", fromlist=["_"])
        globals().update({each: value for each, value in vars(module).items() if each in __all__})
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
