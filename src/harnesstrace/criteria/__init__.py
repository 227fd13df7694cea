"""Run -> verdicts. Write a criterion of your own with the names here."""

from harnesstrace.criteria.base import (
    Criterion,
    Finding,
    Layer,
    Severity,
    Verdict,
    criterion,
    failed,
    missing,
    passed,
    unknown,
)
from harnesstrace.runs.evidence import View
from harnesstrace.runs.whole_run import Run

__all__ = [
    "Criterion",
    "Finding",
    "Layer",
    "Run",
    "Severity",
    "Verdict",
    "View",
    "criterion",
    "failed",
    "missing",
    "passed",
    "unknown",
]
