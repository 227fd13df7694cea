"""SARIF 2.1.0, with one result for each finding."""

import hashlib
import json
from typing import Any, TextIO
from urllib.parse import quote

from harnesstrace._version import __version__
from harnesstrace.report.text import fix_of, one_line, where
from harnesstrace.scoring.report_model import FindingGroup, Location, Report
from harnesstrace.settings.settings_file import FILE_NAME

_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
_LITERAL = str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\", "{": "{{", "}": "}}"})
"""In a message, brackets make a link and braces a placeholder."""


def write(report: Report, stream: TextIO) -> None:
    summary = report.summary
    findings = [finding for finding in report.findings if finding.layer == "harness"]
    rules = [
        {
            "id": finding.criterion,
            "shortDescription": {"text": finding.summary},
            "help": {"text": finding.fix or finding.summary},
            "defaultConfiguration": {"level": _LEVELS[finding.severity]},
        }
        for finding in {finding.criterion: finding for finding in findings}.values()
    ]
    run = {
        "tool": {"driver": {"name": "harnesstrace", "version": __version__, "rules": rules}},
        "results": [_result(finding, report.summary.runs) for finding in findings],
        "properties": {
            "defects": summary.defects,
            "cleanRuns": summary.clean_runs,
            "criteriaChallenged": summary.challenged,
            "harnessScore": summary.harness_score,
            "provisional": summary.provisional,
            "coverage": summary.coverage,
        },
    }
    json.dump(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]},
        stream,
        indent=2,
    )
    stream.write("\n")


def _result(finding: FindingGroup, runs: int) -> dict[str, Any]:
    example = finding.examples[0]
    step = f", at {example.location.step}" if example.location else ""
    result: dict[str, Any] = {
        "ruleId": finding.criterion,
        "level": _LEVELS[finding.severity],
        "message": {
            "text": one_line(f"{example.message} ({where(finding, runs)}){step}. Fix: {fix_of(finding)}").translate(
                _LITERAL
            )
        },
        "locations": [
            {
                "physicalLocation": _physical(example.location),
                "logicalLocations": [{"name": one_line(each.run), "kind": "run"} for each in finding.examples],
            }
        ],
        "partialFingerprints": {"signature/v1": hashlib.sha256(finding.signature.encode()).hexdigest()},
        "occurrenceCount": finding.runs,
        "properties": {
            "basis": finding.basis,
            "evidence": [
                {"spanId": each.span_id, "view": each.view, "excerpt": each.excerpt} for each in example.evidence
            ],
        },
    }
    if finding.accepted:
        result["suppressions"] = [{"kind": "external", "justification": finding.accepted}]
    return result


def _physical(location: Location | None) -> dict[str, Any]:
    """GitHub wants a file of the repository. With no such line, it is the one in which a finding can be accepted."""
    if location is None or location.file is None or location.file.startswith(("/", "~")):
        return {"artifactLocation": {"uri": FILE_NAME}, "region": {"startLine": 1}}
    return {"artifactLocation": {"uri": quote(location.file)}, "region": {"startLine": max(1, location.line or 1)}}
