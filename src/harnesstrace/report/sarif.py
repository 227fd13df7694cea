"""SARIF 2.1.0: a result for each finding and unexplained difference.

Accepted ones are left out, since GitHub ignores `suppressions`.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from harnesstrace._version import __version__
from harnesstrace.report.text import fix_of, listed, no_score_lines, one_line, where
from harnesstrace.scoring.report_model import FindingGroup, Location, Report
from harnesstrace.settings.settings_file import FILE_NAME

_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
_LITERAL = str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\", "{": "{{", "}": "}}"})
"""In a message, brackets make a link and braces a placeholder."""


def write(report: Report, stream: TextIO) -> None:
    summary = report.summary
    findings = [finding for finding in listed(report) if finding.layer == "harness" and not finding.accepted]
    rules = [
        {
            "id": finding.criterion,
            "shortDescription": {"text": finding.summary},
            "fullDescription": {"text": f"{finding.summary} Fix: {finding.fix}"[:1024]},
            "help": {"text": finding.fix or finding.summary},
            "defaultConfiguration": {"level": _LEVELS[summary.criteria[finding.criterion].severity]},
        }
        for finding in {finding.criterion: finding for finding in findings}.values()
    ]
    run: dict[str, Any] = {
        "tool": {"driver": {"name": "harnesstrace", "version": __version__, "rules": rules}},
        "results": [_result(finding, report.summary.runs) for finding in findings],
        "properties": {
            "defects": summary.defects,
            "cleanRuns": summary.clean_runs,
            "criteriaChallenged": summary.challenged,
            "harnessScore": summary.harness_score,
            "unexplainedDifferences": summary.differences,
            "coverage": summary.coverage,
        },
    }
    if lines := no_score_lines(summary):
        notification = {"level": "warning", "message": {"text": " ".join(lines).translate(_LITERAL)}}
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": [notification]}]
    json.dump(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]},
        stream,
        indent=2,
    )
    stream.write("\n")


def _result(finding: FindingGroup, runs: int) -> dict[str, Any]:
    example, digest = finding.examples[0], hashlib.sha256(finding.signature.encode()).hexdigest()
    step = f", at {example.location.step}" if example.location else ""
    kind = "Unexplained difference: " if finding.unexplained else ""
    result: dict[str, Any] = {
        "ruleId": finding.criterion,
        "level": _LEVELS[finding.severity],
        "message": {
            "text": one_line(
                f"{kind}{example.message} ({where(finding, runs)}){step}. Fix: {fix_of(finding)}"
            ).translate(_LITERAL)
        },
        "locations": [
            {
                "physicalLocation": _physical(example.location),
                "logicalLocations": [{"name": one_line(each.run), "kind": "run"} for each in finding.examples],
            }
        ],
        "partialFingerprints": {"signature/v1": digest, "primaryLocationLineHash": f"{digest[:16]}:1"},
        "occurrenceCount": finding.runs,
        "properties": {
            "basis": finding.basis,
            "unexplained": finding.unexplained,
            "evidence": [
                {"spanId": each.span_id, "view": each.view, "excerpt": each.excerpt} for each in example.evidence
            ],
        },
    }
    return result


def _physical(location: Location | None) -> dict[str, Any]:
    """Locate a finding in a file of the repository, since GitHub shows no alert for any other."""
    for place in location.places() if location else ():
        if place.file and (path := _from_here(place.file)):
            return {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": max(1, place.line or 1)}}
    stubs = (Path(FILE_NAME), Path("pyproject.toml"), Path("README.md"), *sorted(Path().glob("[!.]*")))
    path = next((each.name for each in stubs if each.is_file()), FILE_NAME)
    return {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": 1}}


def _from_here(file: str) -> str | None:
    """Return a project file's path from the repository's top, or from the working folder if there is none."""
    if file.startswith(("/", "~", "..")):
        return None
    folders = (Path.cwd(), *Path.cwd().parents)
    top = next((each for each in folders if (each / ".git").exists()), folders[0])
    found = next((each / file for each in folders[: folders.index(top) + 1] if os.path.isfile(each / file)), None)
    return found.relative_to(top).as_posix() if found else None
