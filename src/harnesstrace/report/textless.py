"""Takes all recorded text out of a report. Labels, and the names of tools, hooks and code, stay."""

import re
from typing import Final

from msgspec import UNSET
from msgspec.structs import replace

from harnesstrace.scoring.report_model import Evidence, Location, Report, RunVerdict, Timeline

_LEFT_OUT: Final = "(text left out)"
_NAME: Final = re.compile(r"[\w.:/() -]{0,64}")


def leave_text_out(report: Report) -> None:
    for run in report.runs:
        run.verdicts, run.others = list(map(_verdict, run.verdicts)), tuple(map(_verdict, run.others))
        run.prompt, run.words = None, ""
        if run.timeline is not None:
            bare = {"detail": "", "panes": (), "request": [], "added": [], "dropped": []}
            run.timeline = Timeline([replace(row, name=_name(row.name), **bare) for row in run.timeline.rows], [])
    for finding in report.findings:
        finding.tool = finding.tool and ", ".join(map(_name, finding.tool.split(", ")))
        for example in finding.examples:
            example.evidence, example.location = _evidence(example.evidence), _location(example.location)
            example.message = _LEFT_OUT if finding.judged else example.message


def _verdict(verdict: RunVerdict) -> RunVerdict:
    if not verdict.message:
        return verdict
    return replace(
        verdict,
        message=_LEFT_OUT if verdict.judged else verdict.message,  # A judge's reason quotes the evidence.
        evidence=_evidence(verdict.evidence),
        tool=verdict.tool and _name(verdict.tool),
        location=_location(verdict.location),
    )


def _evidence(evidence: tuple[Evidence, ...]) -> tuple[Evidence, ...]:
    return tuple(replace(each, excerpt=_LEFT_OUT, pieces=UNSET) for each in evidence)


def _location(location: Location | None) -> Location | None:
    return location if location is None or _NAME.fullmatch(location.step[-64:]) else replace(location, step="a step")


def _name(name: str) -> str:
    """A model may write anything in the place of a tool's name."""
    return name if _NAME.fullmatch(name) else _LEFT_OUT
