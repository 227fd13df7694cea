"""Options and steps shared by the commands that write a report."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import click

from harnesstrace import report as formats
from harnesstrace.analysis import files_of, gated, score_dumps
from harnesstrace.analysis.load_run import readable_twice
from harnesstrace.analysis.outcomes import Outcomes
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.period import ALL_TIME, Period
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.timelines import add_for_a_page
from harnesstrace.cli import GATE_FAILED
from harnesstrace.report.text import one_line
from harnesstrace.report.without_text import leave_text_out
from harnesstrace.scoring.gates import behaviour_gates, replay_gates
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.gates_table import Gates
from harnesstrace.settings.project import Project, load_project

_BY_SUFFIX = {".json": "json", ".html": "html", ".htm": "html", ".md": "markdown", ".xml": "junit", ".sarif": "sarif"}

config_option = click.option(
    "--config", metavar="FILE", help="The settings file. Default: the nearest harnesstrace.toml."
)
outcomes_option = click.option(
    "--outcomes", metavar="FILE", help="A CSV or JSON lines file that says which tasks succeeded, by run id or label."
)
_OPTIONS = (
    click.option(
        "--format",
        type=click.Choice(list(formats.FORMATS)),
        help="Default: chosen by the suffix of --output, or else text.",
    ),
    click.option("--output", "-o", metavar="FILE", help="Write the report to FILE instead of stdout."),
    outcomes_option,
    click.option(
        "--by",
        metavar="LABEL",
        multiple=True,
        help="Group the scores by a label, a resource attribute, `day`, or a pair such as harness,model.",
    ),
    click.option(
        "--fail-under", type=click.FloatRange(0, 100), metavar="N", help="Exit with 1 if the harness score is below N."
    ),
    click.option(
        "--fail-on",
        type=click.Choice(["high", "medium", "low"]),
        help="Exit with 1 on a defect of this severity or higher.",
    ),
    click.option(
        "--min-coverage",
        type=click.FloatRange(0, 1),
        metavar="SHARE",
        help="Give no score, and exit with 1, if a smaller share of the verdicts could be decided. By default a score "
        "needs 0.8, and --fail-on, --fail-under and --baseline need a score.",
    ),
    click.option(
        "--baseline",
        metavar="FILE",
        help="Exit with 1 only on defects that are new, or more frequent than in this saved JSON report.",
    ),
    click.option(
        "--judge", is_flag=True, help="Let the model in the settings' [judge] table decide what the rules cannot."
    ),
    click.option("--no-text", is_flag=True, help="Leave all recorded text out of the report."),
    click.option("--parquet", metavar="FILE", help="Also write the verdicts as Parquet."),
    click.option("--export-scores", is_flag=True, help="Also send the findings to the OTLP backend, as watch does."),
    config_option,
)


def report_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@dataclass
class ReportOptions:
    format: str | None
    output: str | None
    outcomes: str | None
    by: tuple[str, ...]
    fail_under: float | None
    fail_on: str | None
    min_coverage: float | None
    baseline: str | None
    judge: bool
    no_text: bool
    parquet: str | None
    export_scores: bool
    config: str | None

    def __post_init__(self) -> None:
        self.format = self.format or _BY_SUFFIX.get(Path(self.output or "").suffix.lower(), "text")
        for path in filter(None, (self.output, self.parquet)):
            if not Path(path).parent.is_dir():
                raise click.BadParameter(f"{Path(path).parent} is not a folder")

    def scorer(self, project: Project | None = None) -> Scorer:
        outcomes = Outcomes(self.outcomes) if self.outcomes else None
        project = project or load_project(self.config)
        project = project._replace(settings=project.settings.model_copy(update={"gates": self._gates(project)}))
        return Scorer(project, outcomes, judging=self.judge, marks=self.format == "html")

    def _gates(self, project: Project) -> Gates:
        """Return the project's gates, with those of the command line in their place."""
        given = {
            "harness": self.fail_under,
            "severity": self.fail_on,
            "coverage": self.min_coverage,
            "baseline": self.baseline and os.path.abspath(self.baseline),
        }
        return project.settings.gates.model_copy(update={k: v for k, v in given.items() if v is not None})

    def score(
        self,
        paths: Sequence[str],
        scorer: Scorer,
        jobs: int = 1,
        cluster: str | None = None,
        advance: Progress = lambda _: None,
        period: Period = ALL_TIME,
    ) -> Report:
        """Score the files. For an HTML report, also load the steps of the runs that matter most."""
        if not scorer.marks or cluster:
            return score_dumps(paths, scorer, self.by, jobs, cluster, advance, period)
        with readable_twice(paths, scorer.project) as files:
            are_copies = files != files_of(paths, scorer.project)
            report = score_dumps(files if are_copies else paths, scorer, self.by, jobs, None, advance, period)
            add_for_a_page(report, files if are_copies else paths, scorer)
        return report

    def deliver(self, report: Report, project: Project) -> None:
        """Apply the gates, write the report, and exit with its status."""
        gated(report, project, self._gates(project))
        if report.replay is not None:
            # Gates of the user's own decide which findings may stay.
            has_own = any(gate.name not in ("task success", "coverage", "replanning score") for gate in report.gates)
            report.gates += replay_gates(report.replay, report, findings_too=not has_own)
        report.gates += behaviour_gates(report)
        if self.no_text:
            leave_text_out(report, project.journal)
        with destination(self.output) as stream:
            formats.write(report, self.format or "text", stream)
        if self.parquet:
            from harnesstrace.report.parquet import write_parquet

            with path_in_errors(self.parquet):
                write_parquet(report, self.parquet)
        if self.export_scores:
            from harnesstrace.report.otlp.exporting import export_report

            click.echo(f"harnesstrace: {export_report(report)}", err=True)
        failed = [f"gate failed: {gate.name}: {gate.message}" for gate in report.gates if not gate.passed]
        for line in [*(report.notices[:20] if self.format != "text" or self.output else ()), *failed]:
            click.echo(f"harnesstrace: {one_line(line)}", err=True)
        if failed:
            sys.exit(GATE_FAILED)


@contextlib.contextmanager
def path_in_errors(path: str) -> Iterator[None]:
    """Add the path to an error that has none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = path
        raise


@contextlib.contextmanager
def destination(path: str | None) -> Iterator[TextIO]:
    if path and path != "-":
        with path_in_errors(path), open(path, "w", encoding="utf-8", errors="replace") as file:
            yield file
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    yield sys.stdout
    sys.stdout.flush()


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Show a progress bar if stderr is a terminal. It uses no thread, since workers are forked while it shows."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share, what=title: bar.update(task, completed=share, description=what, refresh=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def name_the_journal(project: Project) -> None:
    click.echo(f"harnesstrace: read the journal in {one_line(str(project.journal))}", err=True)
