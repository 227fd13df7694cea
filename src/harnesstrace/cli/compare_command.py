"""`harnesstrace compare`."""

import sys

import click
import msgspec

from harnesstrace.analysis import analyze
from harnesstrace.analysis.saved_report import is_report, load_report
from harnesstrace.cli import GATE_FAILED
from harnesstrace.cli.output import config_option, cores, destination, name_the_journal
from harnesstrace.report.changes import write_markdown, write_text
from harnesstrace.report.text import one_line
from harnesstrace.scoring.comparison import compare
from harnesstrace.settings.project import load_project


@click.command("compare")
@click.argument("before")
@click.argument("after", required=False)
@click.option("--format", type=click.Choice(["text", "json", "markdown"]), default="text", help="Default: text.")
@click.option("--output", "-o", metavar="FILE", help="Write the comparison to FILE instead of stdout.")
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if a harness criterion got worse.")
@config_option
def command(
    before: str, after: str | None, format: str, output: str | None, fail_on_regression: bool, config: str | None
) -> None:
    """Compare two sets of runs, criterion by criterion.

    BEFORE and AFTER are recorded traces or saved JSON reports. AFTER is the journal by default. Runs that have the same
    `task` label are compared with each other.
    """
    project = load_project(config)
    reports = [
        load_report(path, project.settings.gates.least_coverage)
        if path and is_report(path)
        else analyze(path or (), config=config, jobs=cores())
        for path in (before, after)
    ]
    if after is None:
        name_the_journal(project)
    for notice in (*reports[0].notices[:10], *reports[1].notices[:10]):
        click.echo(f"harnesstrace: {one_line(notice)}", err=True)
    comparison = compare(*reports)
    with destination(output) as stream:
        if format == "json":
            stream.write(msgspec.json.format(msgspec.json.encode(comparison)).decode() + "\n")
        else:
            (write_text if format == "text" else write_markdown)(comparison, stream)
    causes = [shift.criterion for shift in comparison.regressed] or ["one side has no score"] * (
        None in comparison.harness_score
    )
    if fail_on_regression and causes:
        click.echo(f"harnesstrace: gate failed: regression: {', '.join(causes)}", err=True)
        sys.exit(GATE_FAILED)
