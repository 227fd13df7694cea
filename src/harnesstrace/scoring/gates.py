"""Gates for CI, in layers: task success, then the harness, then replanning."""

from collections import Counter
from collections.abc import Iterator

from harnesstrace.scoring.findings import SEVERITY_ORDER
from harnesstrace.scoring.harness_score import LEAST_COVERAGE, NOTHING_CHALLENGED, crashed_criteria
from harnesstrace.scoring.report_model import GateResult, Report, Rerun, RunReport, Summary
from harnesstrace.scoring.statistics import difference
from harnesstrace.settings.gates_table import Gates

NOT_SCORED = "could not be scored, so its defects are unknown"


def check_gates(report: Report, gates: Gates, baseline: Report | None = None) -> Iterator[GateResult]:
    """Check each gate that is set. If a criterion crashed, or a trace could not be scored, all of them fail."""
    crash = report.summary.no_score if crashed_criteria(report.summary.criteria) else None
    crash = crash or next((each for each in report.notices if each.startswith("trace ") and NOT_SCORED in each), None)
    for result in _results(report, gates, baseline):
        yield GateResult(result.name, False, crash) if crash else result


def _results(report: Report, gates: Gates, baseline: Report | None) -> Iterator[GateResult]:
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
    """Return why too little was seen for a harness gate to pass. A lower `coverage` gate accepts less."""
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
    # Another schema's messages, and so its signatures, are not ours.
    by_signature = not (baseline and baseline.migrated_from)
    known = _runs_with_each_finding(baseline.runs, by_signature) if baseline else Counter()
    alike = _of_the_same_tasks(baseline.runs, report.runs) if baseline else []
    usual, bad = _runs_with_each_finding(alike, by_signature), set()
    for key, count in _runs_with_each_finding(report.runs, by_signature).items():
        criterion = key[0]
        if SEVERITY_ORDER[report.summary.criteria[criterion].severity] > SEVERITY_ORDER[severity]:
            continue
        if key not in known:
            bad.add(criterion)
        elif (change := difference((usual[key], len(alike)), (count, len(report.runs)))) and change[1][0] > 0:
            bad.add(f"{criterion} (in {count} of {len(report.runs)} runs, up from {usual[key]} of {len(alike)})")
    message = ", ".join(sorted(bad)) or f"none of severity {severity} or worse"
    return GateResult("new findings" if known else "findings", not bad, message)


def _runs_with_each_finding(runs: list[RunReport], by_signature: bool) -> Counter[tuple[str, str, str | None]]:
    return Counter(
        key
        for run in runs
        for key in {(each.criterion, each.signature if by_signature else "", each.tool) for each in run.failures}
    )


def _of_the_same_tasks(earlier: list[RunReport], now: list[RunReport]) -> list[RunReport]:
    """Return the earlier runs to compare with, so that running only failing tasks is no regression."""

    def task(run: RunReport) -> tuple[str | None, ...]:
        return run.labels.get("task"), run.labels.get("provocation")

    tasks = set(map(task, now))
    return [run for run in earlier if task(run) in tasks] if tasks <= set(map(task, earlier)) else earlier


def replay_gates(rerun: Rerun, summary: Summary, *, findings_too: bool) -> Iterator[GateResult]:
    if crashed_criteria(summary.criteria):
        yield GateResult("criteria ran", False, summary.no_score or "")
    yield GateResult("recording followed", not rerun.departures, next(iter(rerun.departures), "from start to end"))
    failing = ("not reached", "still there", "new") if findings_too else ("not reached",)
    standing = [
        f"{each.criterion} is {each.status}"
        for each in rerun.findings
        if each.layer == "harness" and each.status in failing
    ]
    if findings_too or standing:
        yield GateResult("replayed findings", not standing, ", ".join(standing) or "none is left")
