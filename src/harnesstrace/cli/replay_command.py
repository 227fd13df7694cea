"""`harnesstrace replay`."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from harnesstrace.analysis import files_of
from harnesstrace.analysis.load_run import load_run
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli.output import ReportOptions, cores, report_options
from harnesstrace.cli.sandbox_options import journal_for, sandbox_options
from harnesstrace.probe.replay.compare import add_fates
from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.replay.save import save
from harnesstrace.probe.replay.tool_results import hand_over
from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.scenarios.toolbox import Plan, Toolbox, Turn
from harnesstrace.probe.targets.python import PythonTarget, Service, allowing
from harnesstrace.probe.targets.trial import ProbeError, Trial, last_words
from harnesstrace.probe.trial_files import STDIN
from harnesstrace.redaction import Redactor
from harnesstrace.report.text import counted, one_line


class _WithACommand(click.Command):
    """Splits off the words after `--`, which Click would otherwise parse as more paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["words"] = args[at + 1 :]
        return rest


@click.command("replay", cls=_WithACommand)
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]... [-- CMD...]")
@click.option(
    "--save",
    "saved",
    metavar="FILE",
    help="Save the recorded run to FILE, with secrets redacted. CMD is then optional.",
)
@click.option(
    "--turn", metavar="MODULE:FUNCTION", help="Call FUNCTION(message, conversation_id) instead of starting CMD."
)
@sandbox_options
@report_options
def command(
    run: str,
    paths: tuple[str, ...],
    words: list[str],
    saved: str | None,
    turn: str | None,
    safe: tuple[str, ...],
    hosts: tuple[str, ...],
    writable: tuple[str, ...],
    spans: str | None,
    timeout: float | None,
    **options: Any,
) -> None:
    """Rerun a recorded run, to test a fix.

    CMD, such as `python agent.py`, gets the recorded model replies and tool results, and the user's messages on
    standard input. No API key is needed, and no real tool runs unless you name it with --safe. The exit status is 1 if
    a defect remains, or if the agent departs from the recording.

    RUN is `last`, or the id of a run, a trace or a conversation. It is looked up in PATH, or else in the journal.
    Earlier turns of its conversation are replayed too.
    """
    if not (words or turn or saved):
        raise click.UsageError("give `-- python agent.py`, --turn or --save")
    output_options = ReportOptions(**options)
    scorer = output_options.scorer()
    project, scorer.graded = scorer.project, False
    dumps = set(map(os.path.realpath, files_of(paths, project)))
    if any(os.path.realpath(each) in dumps for each in (saved, output_options.output) if each):
        raise click.UsageError("--save or --output would overwrite one of the input files")
    entries, runs = zip(*load_run(run, paths, Scorer(project), cores(), whole_chat=True), strict=True)
    tape = Recording(runs)
    if saved:
        save(runs, saved, Redactor(project.redact))
        click.echo(f"harnesstrace: saved {counted(len(runs), 'run')} in {one_line(saved)}", err=True)
    if not (words or turn):
        return
    service = Service(turn, None, project.settings.policy) if turn else None
    target = PythonTarget(words or [sys.executable], Sandbox(hosts, writable), safe, timeout or 600, service)
    with (
        journal_for(spans) as journal,
        tempfile.TemporaryDirectory(prefix="replay-", ignore_cleanup_errors=True) as scratch,
    ):
        folder = Path(scratch).resolve()
        player = _play(tape, target, safe, folder, journal)
        report = output_options.score([str(journal)], scorer)
        add_fates(report, entries, tape, player, folder)
    report.notices += target.notices()
    output_options.deliver(report, project)


def _play(tape: Recording, target: PythonTarget, safe: tuple[str, ...], folder: Path, journal: Path) -> Player:
    turns, player = tape.turns(), Player(tape, allowing(folder, {}, safe))
    hand_over(tape.results, folder)
    (folder / STDIN).write_text("".join(f"{' '.join(each.splitlines())}\n" for each in turns), encoding="utf-8")
    plan = Plan(turns=tuple(Turn("user", text, goes_on=at > 0) for at, text in enumerate(turns)))
    ended = target.run(Trial("", Toolbox({}), plan, folder, journal), player, tape.not_always_run())
    if not player.requests:
        raise ProbeError(f"the agent sent no request to the scripted model: {last_words(ended)}")
    if not any(journal.glob("*.jsonl")):
        raise ProbeError(
            "the agent was not recorded: it must be a Python program that has harnesstrace in its environment"
        )
    if ended.code is None:
        player.departures.append("the agent did not end in time (see --timeout)")
    return player
