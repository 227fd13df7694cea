"""Groups failures across runs, so that many runs give a short list of things to fix."""

from collections.abc import Mapping, Sequence

from harnesstrace.criteria.definition import Criterion, Severity
from harnesstrace.scoring.report_model import Example, FindingGroup, RunReport

EXAMPLES = 3
SEVERITY_ORDER = {severity.value: rank for rank, severity in enumerate(Severity)}


def findings(runs: Sequence[RunReport], criteria: Mapping[str, Criterion]) -> list[FindingGroup]:
    """Group the runs' failures and unexplained differences. Sort them by layer, severity and number of runs."""
    found: dict[tuple[str, str | None], FindingGroup] = {}
    tools: dict[tuple[str, str | None], set[str | None]] = {}
    for run in runs:
        counted = set()
        for verdict in (*run.verdicts, *run.others):
            if not verdict.signature:
                continue
            criterion, key = criteria[verdict.criterion], (verdict.signature, verdict.accepted)
            if key not in found:
                about = (
                    criterion.id,
                    verdict.layer,
                    (Severity.LOW if verdict.unexplained else criterion.severity).value,
                    verdict.tool,
                    criterion.summary,
                    criterion.fix,
                )
                found[key] = FindingGroup(
                    verdict.signature,
                    *about,
                    accepted=verdict.accepted,
                    judged=verdict.judged,
                    basis=verdict.basis,
                    unexplained=verdict.unexplained,
                )
            tools.setdefault(key, set()).add(verdict.tool)
            if key not in counted:
                counted.add(key)
                finding = found[key]
                finding.runs += 1
                finding.failed_tasks += run.outcome == "failure"
                if len(finding.examples) < EXAMPLES:
                    finding.examples.append(Example(run.id, verdict.message, verdict.evidence, verdict.location))
                finding.setting = finding.setting or verdict.setting
    for key, names in tools.items():
        found[key].tool = ", ".join(sorted(filter(None, names))[:5]) or None
    return sorted(found.values(), key=worst_first)


def worst_first(finding: FindingGroup) -> tuple[bool, int, bool, int, int, str]:
    layer = ("harness", "advice", "agent").index(finding.layer)
    severity = SEVERITY_ORDER[finding.severity]
    return finding.accepted is not None, layer, finding.unexplained, severity, -finding.runs, finding.signature
