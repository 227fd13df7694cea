"""`harnesstrace explain`."""

from itertools import groupby

import click

from harnesstrace.analysis.criteria_selection import all_criteria
from harnesstrace.cli.output import config_option, destination
from harnesstrace.report.console import console_on, heading, say
from harnesstrace.settings.project import load_project
from harnesstrace.settings.settings_file import SettingsError, did_you_mean


@click.command("explain")
@click.argument("criterion", required=False)
@config_option
def command(criterion: str | None, config: str | None) -> None:
    """List the criteria, or give one's reason and fix. CRITERION may also be a component."""
    known = all_criteria(load_project(config))
    chosen = [each for id, each in known.items() if criterion in (None, id, each.component, id.partition("/")[2])]
    if not chosen:
        raise SettingsError(f"no criterion is called {criterion!r}{did_you_mean(criterion or '', known)}")
    with destination(None) as stream:
        console = console_on(stream)
        if criterion and len(chosen) == 1:
            one = chosen[0]
            say(console, f"{one.id} ({one.severity} severity, {one.layer} layer)", style="bold")
            for paragraph in filter(None, (one.summary, one.reason, one.fix and f"Fix: {one.fix}")):
                console.print()
                say(console, paragraph)
            return
        for component, members in groupby(chosen, lambda each: each.component):
            heading(console, component)
            for each in members:
                say(console, f"{each.id} ({each.severity})", 2, "cyan")
                say(console, each.summary, 6)
