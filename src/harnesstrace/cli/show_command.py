"""`harnesstrace show`."""

import sys

import click

from harnesstrace.analysis import score_dumps
from harnesstrace.analysis.outcomes import Outcomes
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli.output import config_option, cores, destination, name_the_journal, progress
from harnesstrace.ingest import DumpError
from harnesstrace.report.one_run import write_run
from harnesstrace.settings.project import load_project


@click.command("show")
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--outcomes", metavar="FILE", help="Task outcomes, as for analyze.")
@config_option
def command(run: str, paths: tuple[str, ...], outcomes: str | None, config: str | None) -> None:
    """Show one run's timeline, with the evidence for each finding.

    RUN is a run's id, the start of one, or `last`.
    """
    scorer = Scorer(load_project(config), Outcomes(outcomes) if outcomes else None)
    with progress("Reading") as advance:
        if run == "last" and "-" not in paths:
            run = next((each.id for each in score_dumps(paths, scorer, jobs=cores(), progress=advance).runs[-1:]), run)
        scorer.only, scorer.timeline_rows = "" if run == "last" else run, sys.maxsize
        found = score_dumps(paths, scorer, jobs=cores(), progress=advance).runs
    found = found[-1:] if run == "last" else [each for each in found if each.id == run] or found
    if len(found) != 1:
        many = f"{len(found)} runs have an id that starts with {run!r}, such as {found[0].id}" if found else ""
        raise DumpError(many or f"no run has an id that starts with {run!r}; `harnesstrace analyze` lists them")
    if not paths:
        name_the_journal(scorer.project)
    with destination(None) as stream:
        write_run(found[0], scorer.criteria, stream)
