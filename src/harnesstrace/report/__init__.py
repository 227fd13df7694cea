"""Writes a report in each output format."""

import importlib
from collections.abc import Callable
from typing import TextIO

from harnesstrace.scoring.report_model import Report

FORMATS = {
    "text": "terminal",
    "json": "json",
    "html": "html",
    "markdown": "markdown",
    "junit": "junit",
    "sarif": "sarif",
}
"""Each format's module, which has a `write(report, stream)`."""


def write(report: Report, format: str, stream: TextIO) -> None:
    writer: Callable[[Report, TextIO], None] = importlib.import_module(f"{__name__}.{FORMATS[format]}").write
    writer(report, stream)


def _scorecard(report: Report) -> str:
    from harnesstrace.report.html import scorecard

    return scorecard(report)


Report._repr_html_ = _scorecard
