"""`harnesstrace watch`."""

import contextlib
import logging
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path

import click

from harnesstrace.analysis.forget.erasure import folders_of
from harnesstrace.analysis.forget.journal_lines import is_journal_folder
from harnesstrace.analysis.period import period_of
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.watch.prometheus import PrometheusCollector
from harnesstrace.analysis.watch.watch_loop import WatchLoop
from harnesstrace.capture.sinks.journal_folder import WATCH_FOLDER
from harnesstrace.capture.sinks.otlp_variables import SIGNALS, name_other_exporters, sdk_disabled
from harnesstrace.cli.output import config_option
from harnesstrace.ingest import find_files
from harnesstrace.ingest.coerce import derived_id
from harnesstrace.report.text import one_line
from harnesstrace.settings.project import Project, load_project
from harnesstrace.settings.settings_file import hidden_folder


@click.command("watch")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--prometheus", metavar="[HOST:]PORT", help="Serve Prometheus metrics here. HOST is 127.0.0.1 by default."
)
@click.option(
    "--idle",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Score an unfinished run once it has recorded nothing for this long.",
)
@click.option(
    "--since", metavar="TIME", help="Skip older runs. TIME is a date, a time in UTC, or an age such as 30m or 7d."
)
@click.option("--state", metavar="FILE", help="Keep the progress in this file. Default: in the journal's folder.")
@click.option("--once", is_flag=True, help="Process the runs that are already recorded, and exit.")
@config_option
def command(
    paths: tuple[str, ...],
    prometheus: str | None,
    idle: float,
    since: str | None,
    state: str | None,
    once: bool,
    config: str | None,
) -> None:
    """Score new runs as they end, and send findings.

    It follows the journal, or the OTLP JSON lines in PATH, and prints each finding. If OTEL_EXPORTER_OTLP_ENDPOINT is
    set, it also sends the findings there, without any recorded text.
    """
    if "-" in paths:
        raise click.BadParameter("it cannot follow standard input", param_hint="PATH")
    scorer, start = Scorer(load_project(config), graded=False), period_of(since).since
    scorer.criteria  # noqa: B018 - a wrong id in the settings is reported at once
    followed = [os.path.abspath(os.path.expanduser(path)) for path in paths or [scorer.project.journal]]
    if once:
        find_files(followed)
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    scraped = _serve(prometheus) if prometheus else None
    file = _state_file(state, followed, scorer.project)
    _explain_variables()
    for notice in scorer.project.settings.policy.accept_notices():
        _log(notice)
    for path in followed:
        _log(f"watching {path}" + ("" if os.path.exists(path) or "*" in path else ", which is not there yet"))
    loop = WatchLoop(followed, scorer, idle, start, once, stopped, click.echo, _log, scraped)
    loop.run(file, is_ours=state is None)


def _state_file(named: str | None, followed: Sequence[str], project: Project) -> Path:
    """Choose the state file, and link to it from each followed journal, so that `forget` can find it."""
    if named:
        file = Path(named).absolute()
        if str(project.journal.absolute()) in followed:
            with contextlib.suppress(OSError):  # No recorder may have made the folder yet.
                project.journal.mkdir(mode=0o700, parents=True)
    else:
        file = hidden_folder(project.journal, WATCH_FOLDER).absolute() / f"{derived_id(16, *sorted(followed))}.sqlite"
    for folder in folders_of(followed):
        if is_journal_folder(folder, project.journal) and file.parent != folder / WATCH_FOLDER:
            with contextlib.suppress(OSError):  # The link is there already, or the folder is read-only.
                (hidden_folder(folder, WATCH_FOLDER) / f"link-{derived_id(16, str(file))}.sqlite").symlink_to(file)
    return file


def _explain_variables() -> None:
    logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)  # It would log every attempt.
    if sdk_disabled():
        _log("nothing is sent over OTLP, since OTEL_SDK_DISABLED is true")
    for each in SIGNALS:
        name_other_exporters(each)


def _serve(address: str) -> PrometheusCollector:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write a port, or HOST:PORT", param_hint="--prometheus")
    scraped = PrometheusCollector(host.strip("[]") or "127.0.0.1", int(port))
    _log(f"serving http://{host or '127.0.0.1'}:{scraped.server.server_port}/metrics")
    return scraped


def _log(notice: str) -> None:
    click.echo(f"harnesstrace: {one_line(notice)}", err=True)
