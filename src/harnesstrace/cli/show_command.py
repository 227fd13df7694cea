"""`harnesstrace show`."""

import sys

import click

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.choosing import runs_named
from harnesstrace.analysis.narrowing import narrowed
from harnesstrace.analysis.outcomes import Outcomes
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.timelines import timelines
from harnesstrace.cli.output import (
    config_option,
    cores,
    destination,
    name_the_journal,
    outcomes_option,
    progress,
    readable_twice,
)
from harnesstrace.report.one_run import write_run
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
    with (
        progress("Reading") as advance,
        narrowed(run, paths, scorer, cores(), advance) as (needed, originals),
        readable_twice(needed, scorer.project) as files,
    ):
        report = score_dumps(files, scorer, jobs=cores(), progress=advance)
        found = runs_named(run, report.runs)
        for each, steps in timelines(found, report, files, scorer.project, sys.maxsize // 2):
            each.timeline, each.file = steps, originals.get(each.file or "", each.file)
    if not paths:
        name_the_journal(scorer.project)
    with destination(None) as stream:
        for each in found:
            write_run(each, scorer.criteria, stream, full=full)
