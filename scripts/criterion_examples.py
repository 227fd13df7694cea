"""Runs each criterion's failing story from the tests, and collects the finding as that criterion's example."""

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.report.console import shortened
from harnesstrace.report.reference import ExampleFinding
from harnesstrace.scoring.report_model import Evidence

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.criteria.stories import told

# Digests and placeholders are keyed by a random key of the run.
DIGEST = re.compile(r"\b[0-9a-f]{16}\b|(?<=:)[0-9a-f]{8}(?=\])")


def example_of(criterion: str, folder: str) -> ExampleFinding:
    """Run the story away from this machine's settings, and blank what differs from one recording to the next."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "HARNESSTRACE_"))}
    with (
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, environment, clear=True, HARNESSTRACE_DIR=f"{folder}/journal"),
    ):
        verdicts = told(criterion, bad=True).report().verdicts
    for verdict in verdicts:
        if verdict.criterion == criterion and verdict.verdict == "fail":
            cited = [Evidence("", each.view, shortened(DIGEST.sub("…", each.excerpt))) for each in verdict.evidence]
            return ExampleFinding(verdict.message, cited)
    sys.exit(f"the story of {criterion} does not fail it, so there is no example")


def examples() -> dict[str, ExampleFinding]:
    with tempfile.TemporaryDirectory() as top:  # Removed only at the end, since one story leaves a process behind.
        return {name: example_of(name, tempfile.mkdtemp(dir=top)) for name in catalogue()}
