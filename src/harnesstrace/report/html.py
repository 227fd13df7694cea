"""One HTML file, with no outside request. Recorded text enters it only escaped, or as JSON that becomes text nodes."""

import base64
import hashlib
from collections import Counter
from importlib import resources
from typing import Any, TextIO

import jinja2
import msgspec
from markupsafe import Markup

from harnesstrace.report import text
from harnesstrace.scoring.report_model import Report, RunReport
from harnesstrace.scoring.scores import Scale, grouped

MOST_ROWS = 150_000
"""Of all timelines together. Past that, runs without a finding go without theirs."""
_MOST_CELLS = 400


def write(report: Report, stream: TextIO) -> None:
    files = resources.files(__package__).joinpath("page")
    style, script, template = (
        files.joinpath(name).read_text(encoding="utf-8") for name in ("style.css", "script.js", "page.html")
    )
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_inert, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        points=text.points,
        percent=text.percent,
        within=text.within,
        counted=text.counted,
        anchor=anchor,
        tone=text.tone,
    )
    page = environment.from_string(template).generate(
        report=report,
        summary=report.summary,
        text=text,
        matrix=Counter((run.outcome, _result(run)) for run in report.runs),
        heat=_heat(report),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(text.inert(msgspec.json.encode(_runs(report)).decode().replace("<", "\\u003c"), "\\\\")),
    )
    stream.writelines(page)


def anchor(signature: str) -> str:
    return f"finding-{hashlib.sha256(signature.encode()).hexdigest()[:10]}"


def _inert(value: Any) -> Any:
    return text.inert(value) if type(value) is str else value


def _result(run: RunReport) -> str:
    return "failed" if run.failures else "undecided" if run.harness_score is None else "held"


def _heat(report: Report) -> dict[str, Any]:
    scale = Scale(report.weights, {name: rate.severity for name, rate in report.summary.criteria.items()})
    cells = {
        (group.labels["harness"], group.labels["model"]): group
        for group in grouped(report.runs, ("harness", "model"), scale)
    }
    cells = dict(sorted(cells.items(), key=lambda item: -item[1].runs)[:_MOST_CELLS])
    return {"harnesses": sorted({key[0] for key in cells}), "models": sorted({key[1] for key in cells}), "cells": cells}


def _runs(report: Report) -> list[dict[str, Any]]:
    """Those that need a look come first."""
    room, found = MOST_ROWS, []
    for run in sorted(report.runs, key=lambda run: (not run.failures, run.outcome != "failure")):
        room -= len(run.timeline or ())
        verdicts = [*run.verdicts, *run.others]
        found.append(
            {
                **{
                    name: getattr(run, name)
                    for name in (
                        "id",
                        "name",
                        "labels",
                        "outcome",
                        "coverage",
                        "attribution",
                        "replanning",
                        "seconds",
                    )
                },
                "spent": text.spent(run.tokens, run.cost),
                "score": run.harness_score,
                "result": _result(run),
                "turns": run.model_calls,
                "findings": [
                    {**msgspec.to_builtins(v), "anchor": anchor(v.signature)} for v in verdicts if v.signature
                ],
                "unknown": [(v.criterion, v.message) for v in verdicts if v.verdict == "unknown"],
                "timeline": run.timeline if room >= 0 else None,
                "spans": run.spans,
            }
        )
    return found
