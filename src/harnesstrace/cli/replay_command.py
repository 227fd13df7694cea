"""`harnesstrace replay`."""

import os
import re
import shlex
import shutil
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
from harnesstrace.probe.replay import starts
from harnesstrace.probe.replay.compare import add_fates
from harnesstrace.probe.replay.player import Player
from harnesstrace.probe.replay.read_approvals import approvals_in
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.replay.save import missing_from, save
from harnesstrace.probe.replay.tool_results import hand_over
from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.scenarios.toolbox import Plan, Toolbox, UserTurn
from harnesstrace.probe.targets.python import PythonTarget, Service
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
    help="Save the recorded run to FILE, or into that folder, with secrets redacted. CMD is then optional.",
)
@click.option(
    "--turn", metavar="MODULE:FUNCTION", help="Call FUNCTION(message, conversation_id) instead of starting CMD."
)
@click.option(
    "--decide",
    metavar="MODULE:FUNCTION",
    help="With --turn: give each recorded decision by calling FUNCTION(approved, conversation_id).",
)
@click.option("--resume", metavar="'CMD...'", help="With {task} in CMD: start this command for each later turn.")
@click.option(
    "--approve",
    metavar="TEXT",
    help="What a user of CMD types to approve a call, if not y. With no recorded decision, the calls that ran get it.",
)
@click.option("--deny", metavar="TEXT", help="What a user of CMD types to deny a call, if not n.")
@sandbox_options
@report_options
def command(
    run: str,
    paths: tuple[str, ...],
    words: list[str],
    saved: str | None,
    turn: str | None,
    decide: str | None,
    resume: str | None,
    approve: str | None,
    deny: str | None,
    safe: tuple[str, ...],
    hosts: tuple[str, ...],
    writable: tuple[str, ...],
    spans: str | None,
    timeout: float | None,
    **options: Any,
) -> None:
    """Rerun a recorded run, to test a fix.

    CMD, such as `python agent.py`, gets the recorded model replies and tool results, and the user's messages on
    standard input. If an argument is {task}, CMD is started for each message, with the message there. People's
    recorded decisions are given again. No API key is needed, and no real tool runs unless you name it with --safe. The
    exit status is 1 if a defect remains, or if the agent departs from the recording.

    RUN is `last`, or the id of a run, a trace or a conversation. It is looked up in PATH, or else in the journal.
    Earlier turns of its conversation are replayed too.
    """
    if not (words or turn or saved):
        raise click.UsageError("give `-- python agent.py`, --turn or --save")
    if decide and not turn:
        raise click.UsageError("--decide needs --turn")
    later_words = _later_command(words, resume, turn)
    output_options = ReportOptions(**options)
    scorer = output_options.scorer()
    project, scorer.graded = scorer.project, False
    later: list[str] = []
    entries, runs = zip(*load_run(run, paths, Scorer(project), cores(), whole_chat=True, later=later), strict=True)
    if saved and (saved.endswith(("/", os.sep)) or os.path.isdir(saved)):
        saved = os.path.join(saved, re.sub(r"[^\w-]", "_", runs[-1].id) + ".jsonl")
    dumps = set(map(os.path.realpath, files_of(paths, project)))
    if any(os.path.realpath(each) in dumps for each in (saved, output_options.output) if each):
        raise click.UsageError("--save or --output would overwrite one of the input files")
    tape = Recording(runs)
    if saved:
        save(runs, saved, Redactor(project.redact))
        click.echo(f"harnesstrace: saved {counted(len(runs), 'run')} in {one_line(saved)}", err=True)
        for gap in missing_from(runs, later):
            click.echo(f"harnesstrace: warning: only part of a conversation was saved: {one_line(gap)}", err=True)
    if not (words or turn):
        return
    service = Service(turn, decide, project.settings.policy) if turn else None
    seconds = (timeout or 600) * (len(tape.turns()) if later_words else 1)
    if not seconds:
        raise ProbeError(f"the recording has no message of a user to put in the place of {starts.TASK}")
    started = starts.each_turn(words, later_words) if later_words else words or [sys.executable]
    sandbox = Sandbox(hosts, writable)
    target = PythonTarget(started, sandbox, safe, seconds, service)
    with (
        journal_for(spans) as journal,
        tempfile.TemporaryDirectory(prefix="replay-", ignore_cleanup_errors=True) as scratch,
    ):
        folder = Path(scratch).resolve()
        hand_over(tape.results, approvals_in(runs, approve, deny, bool(decide)), folder)
        typed = [] if later_words else tape.turns()
        (folder / STDIN).write_text("".join(f"{' '.join(each.splitlines())}\n" for each in typed), encoding="utf-8")
        player = Player(tape, folder, safe, sandbox.is_closed)
        _play(player, tape.turns(), target, journal, tape.may_not_run(entries))
        report = output_options.score([str(journal)], scorer)
        add_fates(report, entries, tape, player)
    if report.replay and report.replay.departures:
        report.notices += missing_from(runs, later)
    report.notices += target.notices()
    output_options.deliver(report, project)


def _later_command(words: list[str], resume: str | None, turn: str | None) -> list[str] | None:
    """Return the command for the turns after the first, if the turns are arguments."""
    if resume is None and not starts.takes_turns(words):
        return None
    try:
        later = words if resume is None else shlex.split(resume)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--resume") from None
    if turn or not (starts.takes_turns(words) and starts.takes_turns(later)):
        raise click.UsageError(
            f"CMD and --resume each need {starts.TASK} as a whole argument, or as --option={starts.TASK}, and no --turn"
        )
    for program in (words[0], later[0]):
        if shutil.which(program) is None:
            raise ProbeError(f"cannot start {program}: no such program")
    return later


def _play(player: Player, turns: list[str], target: PythonTarget, journal: Path, exempt: set[str]) -> None:
    plan = Plan(turns=tuple(UserTurn("user", text, goes_on=at > 0) for at, text in enumerate(turns)))
    ended = target.run(Trial("", Toolbox({}), plan, player.folder, journal), player, exempt)
    if not player.requests:
        raise ProbeError(f"the agent sent no request to the scripted model: {last_words(ended)}")
    if not any(journal.glob("*.jsonl")):
        raise ProbeError(
            "the agent was not recorded: it must be a Python program that has harnesstrace in its environment"
        )
    if ended.code is None:
        player.departures.append("the agent did not end in time (see --timeout)")
