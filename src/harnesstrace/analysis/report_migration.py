"""Migrates a saved report of schema 1. Its verdicts stay, and all that follows from them is computed anew."""

from typing import Any, Final

import msgspec

from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.criteria.definition import Layer
from harnesstrace.scoring import scores
from harnesstrace.scoring.findings import worst_first
from harnesstrace.scoring.harness_score import of_the_harness, rates, score_of
from harnesstrace.scoring.report_model import SCHEMA, Attribution, Report

_PASSED_UNCHALLENGED: Final = ("context/history-retained", "tools/arguments-valid")
"""Schema 1 passed these on every request or call, whether or not their hazard arose."""


def from_schema_1(saved: dict[str, Any]) -> Report:
    """Migrate a report. Raises `ValueError`, `LookupError`, `TypeError` or `AttributeError` on other data."""
    for run in saved["runs"]:
        _attribution(run["attribution"])
        for verdict in (*run["verdicts"], *run.get("others", ())):
            _verdict(verdict)
    report = msgspec.convert({**saved, "schema": SCHEMA, "migrated_from": 1}, Report)
    severities = {name: rate.severity for name, rate in report.summary.criteria.items()}
    severities |= {name: criterion.severity.value for name, criterion in catalogue().items()}
    for finding in report.findings:
        finding.severity = severities.get(finding.criterion, finding.severity)
        finding.layer = "advice" if _is_advice(finding.signature) else finding.layer
        finding.basis = "judge" if finding.judged else None
    report.findings.sort(key=worst_first)
    for each in report.runs:
        score = score_of(of_the_harness(rates(each.verdicts, severities)), report.weights, each.model_calls > 0)
        each.harness_score, each.coverage = score.score, score.coverage
        if each.outcome == "success" and not each.failures:
            each.attribution = Attribution("inconclusive" if score.score is None else "clean")
    scale = scores.Scale(report.weights, severities)
    counted = sum(criterion.layer is Layer.HARNESS for criterion in catalogue().values())
    report.summary = scores.summarise(report.runs, report.findings, report.summary.spans, scale, counted)
    report.groups = {key: scores.grouped(report.runs, scores.label_names(key), scale) for key in report.groups}
    report.delivery = scores.delivery(report.runs, scale)
    return report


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
