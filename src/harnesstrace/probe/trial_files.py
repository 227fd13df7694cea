"""The files in a trial's folder, through which the probe and the agent's processes tell each other things."""

import json
import os
import threading
from pathlib import Path
from typing import Any, Final

from harnesstrace.capture.blocking_io import own_io

PLAN, STDIN, RESULTS = "plan.json", "stdin", "results.json"
"""From the probe: what to do, what the harness is to read, and the recorded results of a replay's tools."""
FOUND, COVERED, STUBBED = "found.json", "covered.json", "stubbed.txt"
"""The functions that were found, the tools that have a stub, and those whose stub has run."""
TURNS = "turns.txt"
"""A line for each turn that a service has been given."""
GIVEN, MISSES = "given.txt", "misses.txt"
"""What of a recording has come again (replies, results, questions and decisions), and the tools with no result."""
APPROVALS, RESUMED = "approvals.json", "resumed.txt"
"""The recorded decisions of people, and those that the replay gave to a framework without the application."""
BLOCKED, UNWRITTEN, STOPPED = "blocked.txt", "unwritten.txt", "stopped.txt"
"""The addresses and the paths that were refused, and why the agent was stopped."""
DENIED: Final = "*denied*"
"""A line of `STUBBED`: a recorded hook has refused a call or put it off, which explains a stub that does not run."""


@own_io
def add_line(file: Path, line: str) -> None:
    with file.open("a", encoding="utf-8", errors="replace") as stream:
        stream.write(f"{line}\n")


def lines_of(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8").splitlines() if file.exists() else []


def write_json(file: Path, value: Any) -> None:
    """Replace the file in one step, since other threads and processes read and write it too."""
    draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    draft.write_text(json.dumps(value))
    draft.replace(file)


def read_json(file: Path, default: Any = None) -> Any:
    return json.loads(file.read_text()) if file.exists() else default
