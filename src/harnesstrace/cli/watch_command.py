"""`harnesstrace watch`."""

import contextlib
import logging
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import click

from harnesstrace.analysis.period import period_of
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.watch.courier import Courier
from harnesstrace.analysis.watch.follower import QUIET_SECONDS, Follower
from harnesstrace.analysis.watch.outbox import TERMINAL, Outbox
from harnesstrace.analysis.watch.scraping import Scraped
from harnesstrace.analysis.watch.state_file import open_state
from harnesstrace.capture.sinks.otlp_variables import SIGNALS, is_wanted, name_other_exporters, sdk_disabled
from harnesstrace.cli.output import config_option
from harnesstrace.ingest import DumpError, find_files
from harnesstrace.ingest.spellings import derived_id
from harnesstrace.report.text import one_line
from harnesstrace.settings.project import Project, load_project
from harnesstrace.settings.settings_file import hidden_folder

_POLL_SECONDS: Final = 0.25


@click.command("watch")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--prometheus", metavar="[HOST:]PORT", help="Serve the counters here. The host is 127.0.0.1 by default.")
@click.option(
    "--idle",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="A run that has not ended is scored as it stands after so long a silence.",
)
@click.option("--since", metavar="TIME", help="Pass over the runs that began before then, as for analyze.")
@click.option("--state", metavar="FILE", help="Where it keeps how far it has got. Default: in the journal's folder.")
@click.option("--once", is_flag=True, help="Deal with what is there, and exit.")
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
    """Follow the journal or a Collector's dumps, and print each run's findings as it closes.

    With the OTEL_* variables set, they go to the backend too, with no recorded text.
    """
    if "-" in paths:
        raise click.BadParameter("it cannot follow standard input", param_hint="PATH")
    scorer, start = Scorer(load_project(config), graded=False), period_of(since).since
    scorer.criteria  # noqa: B018 - a wrong id in the settings is told at once
    followed = [os.path.abspath(os.path.expanduser(path)) for path in paths or [scorer.project.journal]]
    if once:
        find_files(followed)
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    with contextlib.closing(open_state(Path(state) if state else _default_state(followed, scorer.project))) as database:
        outbox = Outbox(database, [each for each in SIGNALS if each != "metrics" and is_wanted(each)])
        follower, couriers = Follower(database, outbox, scorer, _tell), _couriers(outbox)
        database.commit()
        scraped = _serve(prometheus, outbox) if prometheus else None
        for path in followed:
            _tell(f"watching {path}" + ("" if os.path.exists(path) or "*" in path else ", which is not there yet"))
        while not stopped.is_set():
            follower.read(followed)
            scored = follower.score_some(idle, start, 0 if once else QUIET_SECONDS)
            _print(outbox)
            if scraped and scored:
                scraped.counts = outbox.counts()
            for courier in couriers:
                courier.step()
            if scored is None and (once or stopped.wait(_POLL_SECONDS)):
                break
        delivered = [courier.finish() for courier in couriers]
    if once and not all(delivered):
        raise DumpError("the backend did not take everything; the next `watch` sends the rest")


def _default_state(followed: Sequence[str], project: Project) -> Path:
    return hidden_folder(project.journal, ".watch") / f"{derived_id(16, *sorted(followed))}.sqlite"


def _couriers(outbox: Outbox) -> list[Courier]:
    logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)  # It would tell of every attempt.
    if sdk_disabled():
        _tell("nothing is sent over OTLP, since OTEL_SDK_DISABLED is true")
    for each in SIGNALS:
        name_other_exporters(each)
    return [Courier(each, outbox, _tell) for each in SIGNALS if is_wanted(each)]


def _serve(address: str, outbox: Outbox) -> Scraped:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write a port, or HOST:PORT", param_hint="--prometheus")
    scraped = Scraped(host.strip("[]") or "127.0.0.1", int(port), outbox.counts())
    _tell(f"serving http://{host or '127.0.0.1'}:{scraped.server.server_port}/metrics")
    return scraped


def _print(outbox: Outbox) -> None:
    while (waiting := outbox.lines(100))[0]:
        click.echo("\n".join(waiting[0]))
        outbox.settle(TERMINAL, waiting[1])


def _tell(notice: str) -> None:
    click.echo(f"harnesstrace: {one_line(notice)}", err=True)
