"""Gates for CI, in layers: task success, then the harness, then replanning."""

from collections.abc import Iterator

from harnesstrace.scoring.findings import SEVERITY_ORDER
from harnesstrace.scoring.harness_score import LEAST_COVERAGE, NOTHING_CHALLENGED
from harnesstrace.scoring.report_model import GateResult, Report, Rerun, RunVerdict, Summary
from harnesstrace.settings.gates_table import Gates


def check_gates(report: Report, gates: Gates, baseline: Report | None = None) -> Iterator[GateResult]:
    summary = report.summary
    if gates.task_success is not None:
        yield _at_least("task success", summary.task_success, gates.task_success, "no run has an outcome")
    for result in _harness_gates(report, gates, baseline):
        objection = _too_little_seen(summary, gates)
        yield GateResult(result.name, False, objection) if objection and (result.passed or summary.no_score) else result
    if gates.coverage is not None:
        yield _at_least("coverage", summary.coverage, gates.coverage, "no criterion applied")
    if gates.replanning is not None:
        score = summary.replanning.score if summary.replanning else None
        yield _at_least("replanning score", score, gates.replanning, "no event was scored")


def _harness_gates(report: Report, gates: Gates, baseline: Report | None) -> Iterator[GateResult]:
    summary = report.summary
    if gates.harness is not None:
        yield _at_least("harness score", summary.harness_score, gates.harness, NOTHING_CHALLENGED)
    for name, least in gates.components.items():
        score = summary.components[name].score if name in summary.components else None
        yield _at_least(f"{name} score", score, least, "none of its criteria was challenged")
    if gates.severity or baseline:
        yield _no_findings(report, gates.severity or "low", baseline)


def _too_little_seen(summary: Summary, gates: Gates) -> str | None:
    """Why no gate on the harness can pass. A lower `coverage` gate says that the user knows."""
    if summary.no_score:
        return summary.no_score
    least = LEAST_COVERAGE if gates.coverage is None else min(gates.coverage, LEAST_COVERAGE)
    if (coverage := summary.coverage or 0) < least:
        return f"the score is provisional at a coverage of {coverage:g}: record more, or set --min-coverage lower"
    return None


def _at_least(name: str, value: float | None, least: float, why_none: str) -> GateResult:
    if value is None:
        return GateResult(name, False, why_none)
    holds = value >= least
    return GateResult(name, holds, f"{value:g} is {'at least' if holds else 'below'} {least:g}")


def _no_findings(report: Report, severity: str, baseline: Report | None) -> GateResult:
    def key(verdict: RunVerdict) -> tuple[str, str | None]:
        # Another schema's messages, and so its signatures, are not ours.
        return verdict.criterion if baseline and baseline.migrated_from else verdict.signature, verdict.tool

    known = {key(verdict) for run in baseline.runs for verdict in run.failures} if baseline else set()
    fresh = {verdict.criterion for run in report.runs for verdict in run.failures if key(verdict) not in known}
    bad = sorted(
        each for each in fresh if SEVERITY_ORDER[report.summary.criteria[each].severity] <= SEVERITY_ORDER[severity]
    )
    return GateResult(
        "new findings" if known else "findings", not bad, ", ".join(bad) or f"none of severity {severity} or worse"
    )


def replay_gates(rerun: Rerun, *, findings_too: bool) -> Iterator[GateResult]:
    yield GateResult("recording followed", not rerun.departures, next(iter(rerun.departures), "to its end"))
    failing = ("not reached", "still there", "new") if findings_too else ("not reached",)
    standing = [
        f"{each.criterion} is {each.status}"
        for each in rerun.findings
        if each.layer == "harness" and each.status in failing
    ]
    if findings_too or standing:
        yield GateResult("replayed findings", not standing, ", ".join(standing) or "none is left")
