"""Migrates a saved report of schema 1 or 2. Its verdicts stay, and all that follows from them is computed anew."""

import re
from collections.abc import Mapping
from typing import Any, Final

import msgspec

from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.criteria.definition import Layer
from harnesstrace.scoring import scores
from harnesstrace.scoring.findings import worst_first
from harnesstrace.scoring.report_model import SCHEMA, Attribution, Report

_PASSED_UNCHALLENGED: Final = ("context/history-retained", "tools/arguments-valid")
"""Schema 1 passed these on every request or call, whether or not their hazard arose."""
_NOT_SCORED: Final = re.compile(r"trace (\S+) could not be scored")
"""Before schema 3, only a notice told of such a trace."""


def migrate(saved: dict[str, Any], least_coverage: float) -> Report:
    """Migrate a report. Raises `ValueError`, `LookupError`, `TypeError` or `AttributeError` on other data."""
    version = saved["schema"]
    if version == 1:
        for run in saved["runs"]:
            _attribution(run["attribution"])
            for verdict in (*run["verdicts"], *run.get("others", ())):
                _verdict(verdict)
    report = msgspec.convert(
        {**saved, "schema": SCHEMA, "migrated_from": saved.get("migrated_from") or version}, Report
    )
    report.unscored_traces = sorted({found[1] for each in report.notices if (found := _NOT_SCORED.match(each))})
    severities = {name: rate.severity for name, rate in report.summary.criteria.items()}
    if version == 1:
        severities |= {name: criterion.severity.value for name, criterion in catalogue().items()}
        report.summary.harness_criteria = sum(each.layer is Layer.HARNESS for each in catalogue().values())
        _regrade_findings(report, severities)
    _score_anew(report, scores.Scale(report.weights, severities, least_coverage))
    return report


def _regrade_findings(report: Report, severities: Mapping[str, str]) -> None:
    for finding in report.findings:
        finding.severity = severities.get(finding.criterion, finding.severity)
        finding.layer = "advice" if _is_advice(finding.signature) else finding.layer
        finding.basis = "judge" if finding.judged else None
    report.findings.sort(key=worst_first)


def _score_anew(report: Report, scale: scores.Scale) -> None:
    for run in report.runs:
        score, _ = scale.total(scale.rates([run]), [run])
        run.harness_score, run.coverage = score.score, score.coverage
        if run.outcome == "success" and not run.failures:
            run.attribution = Attribution("inconclusive" if score.score is None else "clean")
    old = report.summary
    report.summary = scores.summarise(report.runs, report.findings, old.spans, scale, old.harness_criteria)
    report.groups = {key: scores.grouped(report.runs, scores.label_names(key), scale) for key in report.groups}
    report.delivery = scores.delivery(report.runs, scale)


def _is_advice(signature: str) -> bool:
    return signature.startswith("governance/secrets-contained: ") and signature.endswith(" reached the model")


def _verdict(verdict: dict[str, Any]) -> None:
    criterion = catalogue().get(verdict["criterion"])
    trivial = criterion is not None and (criterion.invariant or criterion.id in _PASSED_UNCHALLENGED)
    verdict["challenged"] = bool(verdict.get("signature")) or (verdict["verdict"] == "pass" and not trivial)
    if _is_advice(verdict.get("signature", "")):
        verdict["layer"] = "advice"
    if verdict.get("judged"):
        verdict["basis"] = "judge"


def _attribution(attribution: dict[str, Any]) -> None:
    """Correct an attribution of schema 1, which blamed the agent wherever it found nothing else."""
    if attribution["class"] == "unlinked" or (attribution["class"] == "agent" and not attribution.get("criterion")):
        attribution["class"] = "unexplained"
