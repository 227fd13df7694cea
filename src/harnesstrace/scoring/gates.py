"""Gates for CI, in layers: task success, then the harness, then replanning."""

from collections import Counter
from collections.abc import Iterator

from harnesstrace.scoring.findings import SEVERITY_ORDER
from harnesstrace.scoring.harness_score import crashed_criteria
from harnesstrace.scoring.report_model import SAME_BEHAVIOUR, GateResult, Report, Rerun, RunReport, Score, Summary
from harnesstrace.scoring.statistics import difference
from harnesstrace.settings.gates_table import Gates


def check_gates(report: Report, gates: Gates, baseline: Report | None = None) -> Iterator[GateResult]:
    """Check each gate that is set. If a criterion crashed, or a trace could not be scored, all of them fail."""
    crash = scoring_failure(report)
    for result in _results(report, gates, baseline):
        yield GateResult(result.name, False, crash) if crash else result


def scoring_failure(report: Report) -> str | None:
    """Say what broke while the runs were scored, if anything did."""
    if crashed_criteria(report.summary.criteria):
        return report.summary.no_score
    if report.unscored_traces:
        return f"trace {report.unscored_traces[0]} could not be scored, so its defects are unknown"
    return None


def _results(report: Report, gates: Gates, baseline: Report | None) -> Iterator[GateResult]:
    summary = report.summary
    if gates.task_success is not None:
        yield _at_least("task success", summary.task_success, gates.task_success, "no run has an outcome")
    yield from _harness_gates(report, gates, baseline)
    if gates.coverage is not None:
        yield _at_least("coverage", summary.coverage, gates.coverage, "no criterion applied")
    if gates.replanning is not None:
        score = summary.replanning.score if summary.replanning else None
        yield _at_least("replanning score", score, gates.replanning, "no event was scored")


def _harness_gates(report: Report, gates: Gates, baseline: Report | None) -> Iterator[GateResult]:
    """Check the gates on the harness. None of them passes where there is no score."""
    summary = report.summary
    no_score = "; ".join(filter(None, (summary.no_score, summary.not_seen)))
    if gates.harness is not None:
        yield _at_least("harness score", summary.harness_score, gates.harness, no_score)
    for name, least in gates.components.items():
        part = summary.components.get(name, Score(None, None))
        yield _at_least(f"{name} score", part.score, least, no_score or _why_unscored(part, summary))
    if gates.severity or baseline:
        result = _no_findings(report, gates.severity or "low", baseline)
        yield GateResult(result.name, False, no_score) if no_score and result.passed else result


def _why_unscored(component: Score, summary: Summary) -> str:
    if component.coverage is not None and component.coverage < summary.least_coverage:
        return f"its coverage is {100 * component.coverage:g}%, and a score needs {100 * summary.least_coverage:g}%"
    return "none of its criteria was challenged"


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


def behaviour_gates(report: Report) -> Iterator[GateResult]:
    """Comparing nothing is no pass."""
    if (found := report.behaviour) is None or not found.must_match:
        return
    if found.changes:
        more = f", and {len(found.changes) - 1} more" * (len(found.changes) > 1)
        yield GateResult(SAME_BEHAVIOUR, False, found.changes[0].summary + more)
    elif found.not_compared or not found.compared:
        yield GateResult(SAME_BEHAVIOUR, False, f"not every {found.unit} could be compared")
    else:
        yield GateResult(SAME_BEHAVIOUR, True, f"as in {found.against}")


def replay_gates(rerun: Rerun, report: Report, *, findings_too: bool) -> Iterator[GateResult]:
    if crash := scoring_failure(report):
        yield GateResult("criteria ran", False, crash)
    yield GateResult("recording followed", not rerun.departures, next(iter(rerun.departures), "from start to end"))
    failing = ("not reached", "still there", "new") if findings_too else ("not reached",)
    standing = [
        f"{each.criterion} is {each.status}"
        for each in rerun.findings
        if each.layer == "harness" and each.status in failing
    ]
    if findings_too or standing:
        yield GateResult("replayed findings", not standing, ", ".join(standing) or "none is left")
