"""Run -> verdicts. Write a criterion of your own with the names here."""

from harnesstrace.align.call_views import argument_alignment, result_alignment
from harnesstrace.align.diff.alignment import Alignment, Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.criteria.definition import Criterion, Layer, Severity, criterion
from harnesstrace.criteria.requirements import seen, text_shown
from harnesstrace.criteria.verdicts import (
    Basis,
    Finding,
    Verdict,
    advised,
    failed,
    missing,
    passed,
    unexplained,
    unknown,
)
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall

__all__ = [
    "Agent",
    "Alignment",
    "Basis",
    "Criterion",
    "Fate",
    "Finding",
    "Layer",
    "ModelCall",
    "Run",
    "Severity",
    "ToolCall",
    "Verdict",
    "View",
    "advised",
    "align",
    "argument_alignment",
    "criterion",
    "failed",
    "missing",
    "passed",
    "result_alignment",
    "seen",
    "text_shown",
    "unexplained",
    "unknown",
]
