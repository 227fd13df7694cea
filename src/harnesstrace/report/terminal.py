"""Writes the scorecard and the findings for a terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import TextIO

from rich.console import Console
from rich.text import Text

from harnesstrace.report import behaviour, profile, text
from harnesstrace.report.console import SEVERITY_STYLES, console_on, evidence, heading, say, score_style, table
from harnesstrace.report.text import points
from harnesstrace.scoring.number_format import NONE, counted, percent
from harnesstrace.scoring.profile.model import Profile
from harnesstrace.scoring.report_model import BehaviourChanges, FindingGroup, Group, Report

_MOST_FINDINGS = 30
_MOST_UNKNOWNS = 4
_MOST_NOTICES = 20
_BAR = 20
_DIFF_STYLES = {"-": "red", "+": "green"}


def write(report: Report, stream: TextIO) -> None:
    console = console_on(stream)
    if report.shows_findings:
        _scores_and_findings(console, report)
    if report.behaviour:
        if report.shows_findings:
            console.print()
        write_changes(console, report.behaviour)
    if not report.shows_findings:
        _notices(console, report)
    elif report.gates:
        heading(console, "Gates")
        results = {True: Text("pass", "green"), False: Text("FAIL", "bold red")}
        table(console, None, [(results[gate.passed], gate.name, gate.message) for gate in report.gates])


def write_changes(console: Console, found: BehaviourChanges) -> None:
    say(console, f"harnesstrace: {text.one_line(behaviour.headline(found))}", style="bold")
    for number, change in enumerate(found.changes):
        console.print()
        say(console, text.sentence(text.one_line(behaviour.title(change, found))), 2, "bold")
        if number < behaviour.MOST_CHANGES:
            for remark in behaviour.remarks(change, found):
                say(console, text.one_line(remark), 4)
            for line in change.diff:
                console.print(
                    Text(f"      {behaviour.diff_line(line)}", _DIFF_STYLES.get(line[:1], "dim")), soft_wrap=True
                )
    if found.varying:
        heading(console, "Values that vary from play to play, and are not compared")
        for each in found.varying[: behaviour.MOST_CHANGES]:
            say(console, text.one_line(each), 2)


def _scores_and_findings(console: Console, report: Report) -> None:
    summary = report.summary
    sizes = (
        (summary.runs, "run"),
        (summary.model_calls, "model call"),
        (summary.tool_calls, "tool call"),
    )
    say(
        console,
        f"harnesstrace: {', '.join(counted(*size) for size in sizes)}, {text.spent_in_all(summary)}",
        style="bold",
    )
    if lines := text.no_score_lines(summary):
        console.print()
        for line in lines:
            say(console, line, 2, "bold yellow")
    console.print()
    table(
        console,
        None,
        [(name, Text(value, "bold"), Text(remark, "dim")) for name, value, remark in text.headline(summary)],
        right=[1],
    )
    console.print()
    rows = [
        (
            name,
            Text(points(part.score), score_style(part.score)),
            _bar(console, part.score),
            percent(part.coverage),
            str(part.challenged),
        )
        for name, part in summary.components.items()
    ]
    table(console, ("component", "score", "", "coverage", "challenged"), rows, right=[1, 3, 4])
    if summary.outcomes_known:
        console.print()
        say(console, "Attribution: " + ", ".join(f"{count:,} {name}" for name, count in summary.attribution.items()), 2)
    _findings(console, report)
    if report.profile and profile.is_worth_showing(report.profile):
        write_profile(console, report.profile)
    _delegation(console, report)
    for labels, groups in report.groups.items():
        _groups(console, labels, groups)
    _gaps(console, report)
    _notices(console, report)
    if lines := text.replay_lines(report):
        heading(console, "Replay")
        for line in lines:
            say(console, text.one_line(line), 2, "green" if line.startswith("fixed") else "")


def _bar(console: Console, score: float | None) -> Text:
    full, empty = ("#", ".") if console.options.ascii_only else ("█", "░")
    filled = int((score or 0) * _BAR / 100)
    return (
        Text()
        if score is None
        else Text.assemble((full * filled, score_style(score)), (empty * (_BAR - filled), "dim"))
    )


def _findings(console: Console, report: Report) -> None:
    if not any(report.summary.defects.values()) and report.summary.model_calls:
        heading(console, "No harness finding in what was seen." if report.summary.no_score else "No harness finding.")
    for title, members in groupby(text.listed(report), text.section_of):
        findings = list(members)
        heading(console, title)
        for finding in findings[:_MOST_FINDINGS]:
            _finding(console, finding, report)
        if len(findings) > _MOST_FINDINGS:
            say(console, f"and {len(findings) - _MOST_FINDINGS} more: see --format html", 2, "dim")


def _finding(console: Console, finding: FindingGroup, report: Report) -> None:
    example, runs = finding.examples[0], report.summary.runs
    console.print()
    severity = (text.grade(finding).upper(), SEVERITY_STYLES[text.grade(finding)])
    say(
        console,
        Text.assemble(
            severity, " ", (finding.criterion, "bold"), (f"  {text.one_line(text.where(finding, runs))}", "dim")
        ),
        2,
    )
    say(console, text.sentence(example.message), 4)
    evidence(console, example.evidence, 6)
    if example.location:
        say(console, f"At: {text.one_line(text.place(example.location))}", 4, "cyan")
    if finding.accepted or text.fix_of(finding):
        say(
            console, f"Accepted: {finding.accepted}" if finding.accepted else f"Fix: {text.fix_of(finding)}", 4, "green"
        )
    if report.replay is None:  # A replay's runs are not in the journal, so `show` would not find them.
        command = text.one_line(finding.repeat or f"harnesstrace show {example.run}")
        console.print(Text(f"    {command}", "dim"), soft_wrap=True)  # Never wrapped, so that it can be copied.


def write_profile(console: Console, found: Profile, *, of_one_run: bool = False) -> None:
    heading(console, "Profile (affects no score or gate)")
    for lead in found.leads:
        console.print()
        say(console, text.sentence(lead.summary), 2, "bold")
        if lead.example:
            say(console, f"For example: {text.one_line(lead.example)}", 4)
        say(console, f"Change: {lead.change}.", 4, "green")
        if not of_one_run:
            console.print(Text(f"    harnesstrace show {text.one_line(lead.run)}", "dim"), soft_wrap=True)
    if found.tools:
        console.print()
        rows = [profile.tool_cells(use) for use in found.tools[: profile.MOST_TOOLS]]
        # A tool's name may be long, so it comes last.
        header, *cells = _known_columns(profile.TOOL_COLUMNS, rows, (1, 2, 3, 5, 6, 0))
        table(console, header, cells, right=range(len(header) - 1))
        if (more := len(found.tools) - profile.MOST_TOOLS) > 0:
            say(console, f"and {counted(more, 'more tool')}: see --format html", 2, "dim")
    console.print()
    say(console, profile.endings_line(found), 2)


def _delegation(console: Console, report: Report) -> None:
    plan = report.summary.replanning
    if report.delivery:
        heading(console, "Batched against asynchronous delivery")
        table(console, ("", "batched", "async"), text.delivery_rows(report.delivery), right=[1, 2])
    elif plan:
        heading(console, "Replanning")
        table(console, None, [(scenario, points(score)) for scenario, score in plan.scenarios.items()], right=[1])
    parents = report.groups.get("agent") if plan else None
    if plan and parents:
        heading(console, "Replanning by agent")
        columns = [group.replanning for group in parents]
        rows = [
            (name, *(points(each.scenarios.get(name) if each else None) for each in columns)) for name in plan.scenarios
        ]
        rows.append(("all", *(points(each.score if each else None) for each in columns)))
        table(console, ("", *(group.labels["agent"] for group in parents)), rows, right=range(1, len(parents) + 1))


def _groups(console: Console, labels: str, groups: list[Group]) -> None:
    """Write several tables, since the figures and their intervals do not fit in 80 columns."""
    heading(console, f"By {labels} (95% intervals)")
    rows = [[" / ".join(group.labels.values()), *text.group_cells(group)] for group in groups]
    for columns in ((0, 1, 2, 3, 4), (0, 5, 6), (0, 7, 8, 9)):
        header, *cells = _known_columns([labels, *text.GROUP_COLUMNS], rows, columns)
        if len(header) > 1:
            table(console, header, cells, right=range(1, len(header)))
            console.print()


def _known_columns(header: Sequence[str], rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[list[str]]:
    """Return these columns of the header and the rows, without any of which nothing is known."""
    known = [at for at in columns if any(row[at] != NONE for row in rows)]
    return [[row[at] for at in known] for row in (header, *rows)]


def _gaps(console: Console, report: Report) -> None:
    reasons = text.reasons_undecided(report.summary)
    remark = text.views_remark(report)
    if reasons or remark:
        heading(console, "Not decided")
        for reason, count in reasons[:_MOST_UNKNOWNS]:
            say(console, f"{counted(count, 'criterion')}: {text.one_line(reason)}", 2)
        if remark:
            say(console, text.one_line(remark), 2)


def _notices(console: Console, report: Report) -> None:
    if report.notices:
        heading(console, "Notices")
        for notice in report.notices[:_MOST_NOTICES]:
            console.print(Text("  " + text.one_line(notice)), soft_wrap=True)
        if len(report.notices) > _MOST_NOTICES:
            say(console, f"and {len(report.notices) - _MOST_NOTICES} more: see --format json", 2, "dim")
