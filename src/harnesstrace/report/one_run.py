"""One run's timeline and evidence, for a terminal."""

from collections.abc import Mapping
from typing import TextIO

from rich.console import Console
from rich.text import Text

from harnesstrace.criteria.definition import Criterion
from harnesstrace.report.console import SEVERITY_STYLES, console_on, evidence, heading, say, table
from harnesstrace.report.text import counted, one_line, percent, points, spent
from harnesstrace.scoring.report_model import RunReport


def write_run(run: RunReport, criteria: Mapping[str, Criterion], stream: TextIO) -> None:
    console = console_on(stream)
    say(console, one_line(f"Run {run.id}: {run.name}"), style="bold")
    facts = [
        ("labels", ", ".join(f"{name}={value}" for name, value in run.labels.items()) or "none"),
        *(("conversation", name) for name in filter(None, [run.conversation])),
        *(("goes on from", f"run {name}") for name in filter(None, [run.continues])),
        ("outcome", run.outcome),
        ("harness score", f"{points(run.harness_score)}, coverage {percent(run.coverage)}"),
        (
            "attribution",
            run.attribution.kind + (f", linked to {run.attribution.criterion}" if run.attribution.criterion else ""),
        ),
        (
            "size",
            f"{counted(run.model_calls, 'model call')}, {counted(run.tool_calls, 'tool call')}, "
            f"{spent(run.tokens, run.cost)}, {run.seconds:g} s",
        ),
    ]
    table(console, None, facts)
    found = [verdict for verdict in (*run.verdicts, *run.others) if verdict.signature]
    _timeline(
        console, run, {each.span_id: number for number, v in reversed(list(enumerate(found, 1))) for each in v.evidence}
    )
    for number, verdict in enumerate(found, 1):
        criterion = criteria[verdict.criterion]
        grade = "advice" if verdict.layer == "advice" else criterion.severity
        console.print()
        say(
            console,
            Text.assemble(
                (f"[{number}] {grade.upper()} ", SEVERITY_STYLES[grade]),
                (verdict.criterion, "bold"),
            ),
        )
        say(
            console,
            one_line(
                verdict.message
                + (f" ({verdict.places} times)" if verdict.places > 1 else "")
                + " (judged)" * verdict.judged
            ),
            4,
        )
        evidence(console, verdict.evidence, 10_000, 6)
        say(console, f"Accepted: {verdict.accepted}" if verdict.accepted else f"Fix: {criterion.fix}", 4, "green")
    for response in run.replanning:
        heading(console, one_line(f"Response to {response.event} ({response.scenario}): {points(response.score)}"))
        table(console, None, [(each.part, each.item, each.why, " ".join(each.span_ids)) for each in response.missed])
    if undecided := [verdict for verdict in run.verdicts if verdict.verdict == "unknown"]:
        heading(console, "Not decided")
        table(console, None, [(verdict.criterion, verdict.message) for verdict in undecided])


def _timeline(console: Console, run: RunReport, cited: Mapping[str, int]) -> None:
    heading(console, "Timeline")
    roles = {link.span_id: link.role for link in run.attribution.chain}
    for row in run.timeline or ():
        line = Text(f"{row.start / 1000:8.3f} s ", "dim") + Text(
            f"[{cited[row.span_id]}]".ljust(4) if row.span_id in cited else "    ", "bold red"
        )
        line.append("  " * min(row.depth, 8) + one_line(row.name))
        line.append(f" {one_line(row.status)}" if row.status != "ok" else "", "yellow")
        line.append(f" <{roles[row.span_id]}>" if row.span_id in roles else "", "bold magenta")
        line.append(f"  {one_line(row.detail)}", "dim")
        line.rstrip()
        console.print(line, no_wrap=True, overflow="ellipsis")
