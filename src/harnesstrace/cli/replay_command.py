"""`harnesstrace replay`."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from typing import Any

import click

from harnesstrace.analysis import files_of
from harnesstrace.analysis.load_run import load_run
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.analysis.timelines import add_for_a_page
from harnesstrace.cli.output import ReportOptions, cores, progress, report_options
from harnesstrace.cli.sandbox_options import journal_for, sandbox_options
from harnesstrace.ingest import find_files
from harnesstrace.probe.replay import starts
from harnesstrace.probe.replay.recording import Recording
from harnesstrace.probe.replay.rerun import Conversation, Replayer
from harnesstrace.probe.replay.rerun_report import report_of
from harnesstrace.probe.replay.save import missing_from, save
from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.scenario_runner import scratch_folder
from harnesstrace.probe.targets.python import PythonTarget, Service
from harnesstrace.probe.targets.trial import ProbeError
from harnesstrace.probe.trial_scoring import copy_spans
from harnesstrace.redaction import Redactor
from harnesstrace.report.text import one_line
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.number_format import counted
from harnesstrace.settings.project import Project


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
@click.option("--strict", is_flag=True, help="Exit with 1 if a request, a tool's arguments or an answer differs.")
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
    strict: bool,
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
    Earlier turns of its conversation are replayed too. RUN may also be a file that --save wrote, or a folder of them.
    """
    if not (words or turn or saved):
        raise click.UsageError("give `-- python agent.py`, --turn or --save")
    if decide and not turn:
        raise click.UsageError("--decide needs --turn")
    later_words = _later_command(words, resume, turn)
    output_options = ReportOptions(**options)
    scorer = output_options.scorer()
    project, scorer.scripted = scorer.project, True
    later: list[str] = []
    is_a_path = run != "last" and os.path.exists(run)
    if is_a_path and (paths or saved):
        raise click.UsageError("a saved run, or a folder of them, goes with neither PATH nor --save")
    conversations = _saved_in(run, project) if is_a_path else [_load(run, paths, project, later)]
    runs = conversations[0].recording.runs
    if saved and (saved.endswith(("/", os.sep)) or os.path.isdir(saved)):
        saved = os.path.join(saved, re.sub(r"[^\w-]", "_", runs[-1].id) + ".jsonl")
    _refuse_to_overwrite([saved, output_options.output], files_of([run] if is_a_path else paths, project))
    if saved:
        _save(runs, saved, project, later)
    if not (words or turn):
        return
    service = Service(turn, decide, project.settings.policy) if turn else None
    turns = [len(each.recording.turns()) if later_words else 1 for each in conversations]
    if not all(turns):
        raise ProbeError(f"the recording has no message of a user to put in the place of {starts.TASK}")
    started = starts.each_turn(words, later_words) if later_words else words or [sys.executable]
    sandbox = Sandbox(hosts, writable)
    target = PythonTarget(started, sandbox, safe, (timeout or 600) * max(turns), service)
    with journal_for(spans) as journal, scratch_folder() as scratch:
        giving = approve, deny, bool(decide), not later_words
        replayer = Replayer(target, project, scratch, safe, sandbox.is_closed, *giving)
        with progress("Replaying") as advance:
            replays = replayer.replay_all(conversations, advance, finds_varying=strict or len(conversations) > 1)
        report = report_of(replays, scorer, output_options.by, later, strict=strict)
        for each in replays:
            copy_spans(each.journal, journal)
        if scorer.marks:
            add_for_a_page(report, [str(journal)], scorer)
    report.notices += target.notices()
    output_options.deliver(report, project)


def _load(run: str, paths: Sequence[str], project: Project, later: list[str]) -> Conversation:
    entries, runs = zip(*load_run(run, paths, Scorer(project), cores(), whole_chat=True, later=later), strict=True)
    return Conversation(runs[-1].id, entries, Recording(runs))


def _save(runs: Sequence[Run], file: str, project: Project, later: list[str]) -> None:
    save(runs, file, Redactor(project.redact))
    click.echo(f"harnesstrace: saved {counted(len(runs), 'run')} in {one_line(file)}", err=True)
    for gap in missing_from(runs, later):
        click.echo(f"harnesstrace: warning: only part of a conversation was saved: {one_line(gap)}", err=True)


def _saved_in(path: str, project: Project) -> list[Conversation]:
    scorer = Scorer(project)
    return [Conversation.saved_in(file, scorer) for file in find_files([path])]


def _refuse_to_overwrite(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    dumps = set(map(os.path.realpath, inputs))
    if any(os.path.realpath(each) in dumps for each in outputs if each):
        raise click.UsageError("--save or --output would overwrite one of the input files")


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
