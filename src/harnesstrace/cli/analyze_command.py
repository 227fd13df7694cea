"""`harnesstrace analyze`."""

import gc
import os
from datetime import UTC, datetime
from typing import Any

import click

from harnesstrace.analysis.period import period_of
from harnesstrace.cli.output import ReportOptions, cores, name_the_journal, progress, report_options
from harnesstrace.report.text import counted, moment
from harnesstrace.scoring.report_model import Report


@click.command("analyze")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@report_options
@click.option("--jobs", "-j", type=click.IntRange(1), help="Processes for a large dump. Default: all cores.")
@click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler. PATH may then be any fsspec URL.")
@click.option(
    "--since", metavar="TIME", help="Only runs that began then or later: a date, a time in UTC, or 30m, 12h, 7d."
)
@click.option("--until", metavar="TIME", help="Only runs that began before then.")
def command(
    paths: tuple[str, ...], jobs: int | None, cluster: str | None, since: str | None, until: str | None, **options: Any
) -> None:
    """Score dumps: files, folders, globs, or - for stdin. Default: the journal."""
    output_options = ReportOptions(**options)
    if output_options.output and any(
        os.path.realpath(output_options.output) == os.path.realpath(path) for path in paths
    ):
        raise click.BadParameter("it would overwrite a dump", param_hint="--output")
    scorer, period = output_options.scorer(), period_of(since, until)
    gc.freeze()  # What is loaded stays, and a worker that scanned it would have to copy it.
    with progress("Scoring") as advance:
        report = output_options.score(paths, scorer, jobs or cores(), cluster, advance, period)
    if not paths:
        name_the_journal(scorer.project)
    if not paths and since is None and (remark := _on_old_runs(report)):
        click.echo(f"harnesstrace: {remark}", err=True)
    output_options.deliver(report, scorer.project)


def _on_old_runs(report: Report) -> str | None:
    """A defect that was fixed stays in the journal."""
    if len(report.runs) < 2:
        return None
    remark = f"this covers every run since {moment(report.runs[0].start)}"
    last_seen = {verdict.signature: at for at, run in enumerate(report.runs) for verdict in run.failures}
    gone = [at for at in last_seen.values() if at + 1 < len(report.runs)]
    if not gone:
        return f"{remark}; --since leaves old ones out"
    newer = report.runs[max(gone) + 1 :]
    since = (
        datetime.fromtimestamp(newer[0].start // 10**6 / 1000, UTC).replace(tzinfo=None).isoformat("T", "milliseconds")
    )
    return (
        f"{remark}. {counted(len(gone), 'finding')} did not occur in the newest {counted(len(newer), 'run')}: "
        f"see --since {since}"
    )
