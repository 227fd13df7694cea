"""`harnesstrace explain`."""

from itertools import groupby

import click
from rich.console import Console

from harnesstrace.analysis.criteria_selection import all_criteria
from harnesstrace.cli.output import config_option, destination
from harnesstrace.criteria.definition import Criterion
from harnesstrace.report.console import console_on, evidence, heading, say
from harnesstrace.report.reference import definitions, example_findings
from harnesstrace.report.text import sentence
from harnesstrace.settings.project import load_project
from harnesstrace.settings.settings_file import SettingsError, did_you_mean


@click.command("explain")
@click.argument("words", nargs=-1, metavar="[NAME]")
@config_option
def command(words: tuple[str, ...], config: str | None) -> None:
    """Explain a criterion or a term, or list all criteria.

    NAME is a criterion such as tools/call-answered, a component such as tools, or a term such as coverage.
    """
    known, name = all_criteria(load_project(config)), " ".join(words)
    chosen = [each for id, each in known.items() if name in ("", id, each.component, id.partition("/")[2])]
    term = name.lower() if name.lower() in definitions() else name.lower().removesuffix("s")
    if not chosen and term not in definitions():
        raise SettingsError(f"no criterion or term is called {name!r}{did_you_mean(name, [*known, *definitions()])}")
    with destination(None) as stream:
        console = console_on(stream)
        if not chosen:
            say(console, f"{term}: {definitions()[term]}")
        elif name and len(chosen) == 1:
            _describe(console, chosen[0])
        else:
            for component, members in groupby(chosen, lambda each: each.component):
                heading(console, component)
                for each in members:
                    say(console, f"{each.id} ({each.severity})", 2, "cyan")
                    say(console, each.summary, 6)


def _describe(console: Console, criterion: Criterion) -> None:
    say(console, f"{criterion.id} ({criterion.severity} severity, {criterion.layer} layer)", style="bold")
    for paragraph in filter(None, (criterion.summary, criterion.reason, criterion.fix and f"Fix: {criterion.fix}")):
        console.print()
        say(console, paragraph)
    if example := example_findings().get(criterion.id):
        heading(console, "Example of a finding")
        say(console, sentence(example.message), 2)
        evidence(console, example.evidence, 4)
