"""`harnesstrace probe`."""

import shlex
import sys
from typing import Any

import click

from harnesstrace.capture.setup import session_alone
from harnesstrace.cli.output import ReportOptions, cores, destination, progress, report_options
from harnesstrace.cli.sandbox_options import journal_for, sandbox_options
from harnesstrace.probe import runner
from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.scenarios.effects import FACT
from harnesstrace.probe.scenarios.provocations import PROVOCATIONS
from harnesstrace.probe.targets.command import CommandTarget
from harnesstrace.probe.targets.preset import load_preset
from harnesstrace.probe.targets.python import PythonTarget, Service
from harnesstrace.probe.targets.trial import ProbeError, Target
from harnesstrace.report.console import console_on, table
from harnesstrace.report.text import one_line
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.project import Project, load_project


@click.command("probe")
@click.argument("words", nargs=-1, metavar="[-- CMD...]")
@click.option(
    "--harness",
    metavar="NAME",
    help="Probe a command-line harness: claude-code, codex, openclaw, deepseek, or the path of a preset file. "
    "CMD, if given, is the path of its program.",
)
@click.option("--only", metavar="NAME", multiple=True, help="Play only this provocation. Can be repeated.")
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Play each provocation N times.")
@click.option(
    "--turn", metavar="MODULE:FUNCTION", help="Probe a chat service by calling FUNCTION(message, conversation_id)."
)
@click.option(
    "--decide",
    metavar="MODULE:FUNCTION",
    help="With --turn: answer approvals by calling FUNCTION(approved, conversation_id).",
)
@sandbox_options
@click.option(
    "--jobs", "-j", type=click.IntRange(1), help="Play this many provocations at once. Default: one per core."
)
@click.option("--list", "listing", is_flag=True, help="List the provocations, and exit.")
@report_options
def command(
    words: tuple[str, ...],
    harness: str | None,
    only: tuple[str, ...],
    repeat: int,
    safe: tuple[str, ...],
    turn: str | None,
    decide: str | None,
    hosts: tuple[str, ...],
    writable: tuple[str, ...],
    spans: str | None,
    timeout: float | None,
    jobs: int | None,
    listing: bool,
    **options: Any,
) -> None:
    """Test a harness in difficult situations.

    CMD, such as `python agent.py`, is started once for each provocation: a huge result, a failing tool, a broken stream
    and so on. A scripted model answers it, so no API key is needed. Stubs replace its tools, except those that you name
    with --safe. The runs are then scored.
    """
    if listing:
        with destination(None) as stream:
            table(console_on(stream), None, [(each.name, each.summary) for each in PROVOCATIONS.values()], indent=0)
        return
    _check_usage(words, harness, safe, turn, decide)
    output_options = ReportOptions(**options)
    project = load_project(output_options.config)
    service = Service(turn, decide, project.settings.policy) if turn else None
    scorer = output_options.scorer(_probe_policy(project))
    scorer.graded = False
    with journal_for(spans) as journal:
        sandbox = Sandbox(hosts, writable)
        chosen = runner.select(only)
        target: Target = (
            CommandTarget(load_preset(harness), sandbox, next(iter(words), None), timeout)
            if harness
            else PythonTarget(words or [sys.executable], sandbox, safe, timeout or 120, service)
        )
        with session_alone(str(journal)), progress("Probing") as advance:
            played = runner.play(target, chosen, journal, repeat, jobs or cores(), advance)
        if not played.trials:
            if output_options.format in (None, "text"):
                for line in ("There is no score: no provocation could be played.", *target.notices()):
                    click.echo(one_line(line))
            raise ProbeError("; ".join(f"{', '.join(names)}: {reason}" for reason, names in played.skipped.items()))
        report = output_options.score([str(journal)], scorer)
    report.notices += [
        *played.own_failures,
        *target.notices(),
        *(f"not played ({reason}): {', '.join(names)}" for reason, names in played.skipped.items()),
    ]
    given = [("--harness", harness), ("--turn", turn), ("--decide", decide), *(("--safe", each) for each in safe)]
    given += [*(("--allow-host", each) for each in hosts), *(("--allow-write", each) for each in writable)]
    _add_repeat_commands(report, [word for option, value in given if value for word in (option, value)], words)
    output_options.deliver(report, scorer.project)


def _check_usage(
    words: tuple[str, ...], harness: str | None, safe: tuple[str, ...], turn: str | None, decide: str | None
) -> None:
    if not (harness or words or turn) or (harness and (len(words) > 1 or safe or turn)):
        raise click.UsageError("give `-- python agent.py`, --turn, or `--harness NAME` with at most the program's path")
    if (decide and not turn) or (turn and len(words) > 1):
        raise click.UsageError("--decide needs --turn, and with --turn the command is at most a Python interpreter")


def _probe_policy(project: Project) -> Project:
    """Keep only the policy's scoring keys, and turn the agent layer off, since a probe has no real task or model."""
    own = project.settings.policy
    policy = Policy(
        pinned_facts=(FACT,),
        weights=own.weights,
        off=(*own.off, "agent"),
        accept=own.accept,
        enforce=own.enforce,
        wording=own.wording,
        criteria=own.criteria,
    )
    return project._replace(settings=project.settings.model_copy(update={"policy": policy, "contracts": ()}))


def _add_repeat_commands(report: Report, options: list[str], words: tuple[str, ...]) -> None:
    provocations = {run.id: run.labels.get("provocation", "") for run in report.runs}
    for finding in (*report.findings, *report.differences):
        only = ["--only", provocations[finding.examples[0].run]]
        finding.repeat = shlex.join(["harnesstrace", "probe", *options, *only, *(("--", *words) if words else ())])
