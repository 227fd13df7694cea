"""`harnesstrace show`."""

import sys

import click

from harnesstrace.analysis.load_run import load_run
from harnesstrace.analysis.outcomes import Outcomes
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli.output import config_option, cores, destination, name_the_journal, outcomes_option, progress
from harnesstrace.redaction import Redactor
from harnesstrace.report.one_run import write_run
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.timeline import timeline
from harnesstrace.settings.project import load_project


@click.command("show")
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--full", is_flag=True, help="Print tool results in full, and list the hooks that changed nothing.")
@outcomes_option
@config_option
def command(run: str, paths: tuple[str, ...], full: bool, outcomes: str | None, config: str | None) -> None:
    """Print one run's dialogue and findings.

    RUN is `last`, or the id of a run, a trace or a conversation. The start of a run's or a trace's id is enough. It is
    looked up in PATH, or else in the journal.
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
