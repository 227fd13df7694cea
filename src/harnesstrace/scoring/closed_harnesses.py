"""Advice on coverage for a harness whose code the user cannot change."""

import re
from typing import Final

from harnesstrace import semconv
from harnesstrace.runs.model.run import Run

PRESETS: Final = {"claude-code": "claude-code", "codex": "codex", "pi": "openclaw", "claude-agent-sdk": "claude-code"}
"""By a transcript's format or a framework, the probe's preset for its harness."""
_NEEDS_CODE: Final = re.compile(r": (?:call|put|tell why with) (.*(?:harnesstrace\.|run\.stopped))?.*")
"""Advice to the end of its line. The group is set if it names our API."""
_OF_THE_WIRE: Final = ("the asked", "the shown", "the dump does not hold whole requests")


def fitted(message: str, run: Run) -> str:
    if not any(_NEEDS_CODE.findall(message)):
        return message
    root = run.agents[0] if run.agents else None
    preset = PRESETS.get(run.source or (root and root.framework) or "")
    if root is not None and semconv.PROXIED in run.spans[root.span_id].attributes:
        way = "a proxy cannot see that; `harnesstrace probe --harness` tests it"
    elif preset and preset != "openclaw" and message.startswith(_OF_THE_WIRE):
        way = f"record with `harnesstrace run --harness {preset} -- CMD`"
    elif preset and run.source:
        way = f"a transcript does not hold that; `harnesstrace probe --harness {preset}` tests it"
    else:
        return message
    return _NEEDS_CODE.sub(lambda advice: f": {way}" if advice[1] else advice[0], message)
