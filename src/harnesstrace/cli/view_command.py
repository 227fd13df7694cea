"""`harnesstrace view`."""

import contextlib
import sys
import webbrowser

import click

from harnesstrace.analysis.outcomes import Outcomes
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli.output import config_option, name_the_journal
from harnesstrace.cli.page_server import PageServer
from harnesstrace.settings.project import load_project


@click.command("view")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any that is free.")
@click.option("--outcomes", metavar="FILE", help="Task outcomes, as for analyze.")
@config_option
def command(paths: tuple[str, ...], port: int, outcomes: str | None, config: str | None) -> None:
    """Serve the HTML report, with every step of every run, and follow the dumps as they grow."""
    if "-" in paths:
        raise click.BadParameter("it cannot follow standard input", param_hint="PATH")
    scorer = Scorer(load_project(config), Outcomes(outcomes) if outcomes else None, marks=True)
    with PageServer(paths, scorer, port) as server:
        if not paths:
            name_the_journal(scorer.project)
        click.echo(server.url)
        if sys.stdout.isatty():
            webbrowser.open(server.opener())
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
