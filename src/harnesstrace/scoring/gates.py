"""Gates for CI, in layers: task success, then the harness, then replanning."""

from collections.abc import Collection, Iterator

from harnesstrace.scoring.findings import SEVERITY_ORDER
from harnesstrace.scoring.report_model import GateResult, Report
from harnesstrace.settings.gates_table import Gates


def known_findings(baseline: Report) -> set[tuple[str, str | None]]:
    return {(verdict.signature, verdict.tool) for run in baseline.runs for verdict in run.failures}


def check_gates(report: Report, gates: Gates, known: Collection[tuple[str, str | None]] = ()) -> Iterator[GateResult]:
    summary = report.summary
    if gates.task_success is not None:
        yield _at_least("task success", summary.task_success, gates.task_success, "no run has an outcome")
    if gates.harness is not None:
        yield _at_least("harness score", summary.harness_score, gates.harness, "no criterion was decided")
    for name, least in gates.components.items():
        component = summary.components.get(name)
        yield _at_least(
            f"{name} score", component.score if component else None, least, "none of its criteria was decided"
        )
    if gates.severity or gates.baseline:
        yield _no_findings(report, gates.severity or "low", known)
    if gates.coverage is not None:
        yield _at_least("coverage", summary.coverage, gates.coverage, "no criterion applied")
    if gates.replanning is not None:
        yield _at_least(
            "replanning score",
            summary.replanning.score if summary.replanning else None,
            gates.replanning,
            "no event was scored",
        )


def _at_least(name: str, value: float | None, least: float, why_none: str) -> GateResult:
    if value is None:
        return GateResult(name, False, why_none)
    return GateResult(name, value >= least, f"{value:g} is {'at least' if value >= least else 'below'} {least:g}")


def _no_findings(report: Report, severity: str, known: Collection[tuple[str, str | None]]) -> GateResult:
    name, criteria = "new findings" if known else "findings", report.summary.criteria
    if report.summary.harness_score is None:
        return GateResult(name, False, "no criterion was decided")
    fresh = {v.criterion for run in report.runs for v in run.failures if (v.signature, v.tool) not in known}
    bad = sorted(each for each in fresh if SEVERITY_ORDER[criteria[each].severity] <= SEVERITY_ORDER[severity])
    return GateResult(name, not bad, ", ".join(bad) or f"none of severity {severity} or worse")
