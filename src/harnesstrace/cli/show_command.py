"""`harnesstrace show`."""

import sys

import click

from harnesstrace.analysis.load_run import load_run
from harnesstrace.analysis.outcomes import Outcomes
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli.output import config_option, cores, destination, name_the_journal, progress
from harnesstrace.redaction import Redactor
from harnesstrace.report.one_run import write_run
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.timeline import timeline
from harnesstrace.settings.project import load_project


@click.command("show")
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--full", is_flag=True, help="Print tools' results whole too, and the hooks that changed nothing.")
@click.option("--outcomes", metavar="FILE", help="Task outcomes, as for analyze.")
@config_option
def command(run: str, paths: tuple[str, ...], full: bool, outcomes: str | None, config: str | None) -> None:
    """Show a run's dialogue, with the evidence for each finding.

    RUN is a run's or a trace's id, the start of one, a conversation's id, or `last`.
    """
    scorer = Scorer(load_project(config), Outcomes(outcomes) if outcomes else None, marks=True)
    with progress("Reading") as advance:
        found = load_run(run, paths, scorer, cores(), advance)
    if not paths:
        name_the_journal(scorer.project)
    with destination(None) as stream:
        for each, whole in found:
            each.timeline = timeline(whole, Excerpter(Redactor(scorer.project.redact)), sys.maxsize // 2)
            write_run(each, scorer.criteria, stream, full=full)
