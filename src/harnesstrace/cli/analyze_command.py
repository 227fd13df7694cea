"""`harnesstrace analyze`."""

import gc
import os
from typing import Any

import click

from harnesstrace.cli.output import ReportOptions, cores, name_the_journal, progress, report_options


@click.command("analyze")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@report_options
@click.option("--jobs", "-j", type=click.IntRange(1), help="Processes for a large dump. Default: all cores.")
@click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler. PATH may then be any fsspec URL.")
def command(paths: tuple[str, ...], jobs: int | None, cluster: str | None, **options: Any) -> None:
    """Score dumps: files, folders, globs, or - for stdin. Default: the journal."""
    output_options = ReportOptions(**options)
    if output_options.output and any(
        os.path.realpath(output_options.output) == os.path.realpath(path) for path in paths
    ):
        raise click.BadParameter("it would overwrite a dump", param_hint="--output")
    scorer = output_options.scorer()
    gc.freeze()  # What is loaded stays, and a worker that scanned it would have to copy it.
    gc.set_threshold(20_000, 5, 100)  # Replaying makes many small objects, and the default would rescan them.
    with progress("Scoring") as advance:
        report = output_options.score(paths, scorer, jobs or cores(), cluster, advance)
    if not paths:
        name_the_journal(scorer.project)
    output_options.deliver(report, scorer.project)
