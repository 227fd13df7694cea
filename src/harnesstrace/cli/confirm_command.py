"""`harnesstrace confirm`."""

import os
from pathlib import Path
from typing import TextIO

import click
import msgspec
from rich.text import Text

from harnesstrace.analysis.confirm.experiment import Confirmations, carry_out, experiments, within
from harnesstrace.analysis.confirm.permutation_test import FEWEST_SAMPLES
from harnesstrace.analysis.judge.chat_endpoint import ChatEndpoint
from harnesstrace.analysis.load_run import load_run
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli.output import config_option, cores, destination
from harnesstrace.redaction import Redactor
from harnesstrace.report.console import console_on, say, table
from harnesstrace.report.text import counted, one_line
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.settings.project import load_project

_STYLES = {"confirmed": "bold red", "not confirmed": "bold", "untestable": "dim"}
_MOST_ACTIONS = 3


@click.command("confirm")
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--base-url", required=True, metavar="URL", help="An OpenAI-compatible endpoint. No other is called.")
@click.option("--model", metavar="NAME", help="Default: the recorded one.")
@click.option("--api-key-env", metavar="NAME", help="The variable that holds the key. Without it, no key is sent.")
@click.option(
    "--samples", type=click.IntRange(FEWEST_SAMPLES, 50), default=8, show_default=True, help="Of each request."
)
@click.option("--max-calls", type=click.IntRange(0), default=100, show_default=True, help="Retries included.")
@click.option("--max-tokens", type=click.IntRange(0), default=1_000_000, show_default=True, help="Of input, estimated.")
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=120, metavar="SECONDS", help="For one call."
)
@click.option("--dry-run", is_flag=True, help="Only say how many calls and tokens it would take.")
@click.option("--format", type=click.Choice(["text", "json"]), help="Default: by the suffix of --output, or text.")
@click.option("--output", "-o", metavar="FILE", help="Write the result here, and not to stdout.")
@config_option
def command(
    run: str,
    paths: tuple[str, ...],
    base_url: str,
    model: str | None,
    api_key_env: str | None,
    samples: int,
    max_calls: int,
    max_tokens: int,
    timeout: float,
    dry_run: bool,
    format: str | None,
    output: str | None,
    config: str | None,
) -> None:
    """Ask a model whether a run's defects changed its next step. No tool runs.

    Each request is sent as it was and as it should have been, several times each. RUN is as for `show`.
    """
    if not base_url.startswith(("http://", "https://")):
        raise click.BadParameter("it must begin with http:// or https://", param_hint="--base-url")
    if api_key_env and not os.environ.get(api_key_env):
        raise click.BadParameter("no variable of that name is set", param_hint="--api-key-env")
    scorer = Scorer(load_project(config))
    quote = Excerpter(Redactor(scorer.project.redact))
    found = load_run(run, paths, scorer, cores())
    wanted = [each for _, one in found for each in experiments(one, scorer.criteria.values(), quote)]
    planned = list(within(wanted, samples, max_calls, max_tokens))
    testable = [each for each in planned if each.sides]
    calls, tokens = 2 * samples * len(testable), samples * sum(each.tokens() for each in testable)
    plan = (
        f"testing {len(testable)} of {counted(len(planned), 'finding')} "
        f"takes {calls} calls and about {tokens:,} input tokens"
    )
    click.echo(f"harnesstrace: {plan}", err=True)
    if dry_run:
        return
    with destination(output) as stream:
        endpoint = ChatEndpoint(base_url, api_key_env, timeout, max_calls)
        for experiment in testable:
            carry_out(experiment, endpoint, model, samples, quote)
        result = Confirmations(samples=samples, calls=endpoint.calls, findings=[each.finding for each in planned])
        if (format or Path(output or "").suffix.lower().removeprefix(".")) == "json":
            stream.write(msgspec.json.format(msgspec.json.encode(result).decode()) + "\n")
        else:
            _write(result, stream)


def _write(result: Confirmations, stream: TextIO) -> None:
    console = console_on(stream)
    for finding in result.findings:
        say(
            console,
            Text.assemble((finding.verdict.upper(), _STYLES[finding.verdict]), " ", (finding.criterion, "bold")),
        )
        say(console, one_line(finding.message), 2)
        rows = []
        for title, counts in (("as it was", finding.as_it_was), ("as it should be", finding.as_it_should_be)):
            commonest = list(counts.items())[:_MOST_ACTIONS]
            rows += [("" if at else title, str(count), action) for at, (action, count) in enumerate(commonest)]
            if rest := sum(counts.values()) - sum(count for _, count in commonest):
                rows.append(("", str(rest), "others"))
        table(console, None, rows, right=[1], indent=4)
        say(console, one_line(finding.reason) + ("" if finding.p_value is None else f" (p = {finding.p_value:g})"), 2)
        console.print()
    if not result.findings:
        say(console, "The run has no finding.")
