"""`harnesstrace probe`."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import click

from harnesstrace.cli import probe_scenarios
from harnesstrace.cli.output import ReportOptions, cores, destination, progress, report_options
from harnesstrace.cli.probe_scenarios import FuzzOptions, Result
from harnesstrace.cli.sandbox_options import journal_for, sandbox_options
from harnesstrace.probe import runner
from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.scenario_runner import scratch_folder
from harnesstrace.probe.scenarios.provocations import PROVOCATIONS, Provocation
from harnesstrace.probe.snapshot.check import SnapshotCheck
from harnesstrace.probe.targets.choice import play_on, target_for
from harnesstrace.probe.targets.outside import OutsideTarget
from harnesstrace.probe.targets.preset_draft import draft
from harnesstrace.probe.targets.python import PythonTarget, Service
from harnesstrace.probe.targets.trial import ProbeError, Target
from harnesstrace.probe.targets.warm import WarmTarget
from harnesstrace.probe.trial_scoring import TrialScorer, probe_policy
from harnesstrace.report.console import console_on, table
from harnesstrace.report.text import one_line
from harnesstrace.scoring.report_model import Report
from harnesstrace.settings.project import load_project

_FEW_PROVOCATIONS: Final = 6
"""So few are as quick in fresh processes as in workers, whose findings must be confirmed."""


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
@click.option(
    "--fuzz",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Instead of the provocations, search for so long for scenarios that break the harness.",
)
@click.option("--seed", type=int, metavar="N", help="With --fuzz: the same seed gives the same scenarios.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="With --fuzz: stop after N new scenarios.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    default="harnesstrace-scenarios",
    show_default=True,
    metavar="DIR",
    help="With --fuzz: save the smallest failing scenarios here. A snapshot takes in all that are here.",
)
@click.option(
    "--scenario",
    "files",
    metavar="FILE",
    multiple=True,
    help="Play this saved scenario, or add it to the snapshot. Can be repeated.",
)
@click.option(
    "--snapshot",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Compare the harness's behaviour with this file, and exit with 1 if it differs.",
)
@click.option("--update", is_flag=True, help="With --snapshot: write the file.")
@click.option("--init", is_flag=True, help="Write a preset for CMD from its first request, and exit.")
@click.option("--port", type=click.IntRange(1, 65535), help="Serve the scripted model on this port of 127.0.0.1.")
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
    fuzz: float | None,
    seed: int | None,
    count: int | None,
    save: Path,
    files: tuple[str, ...],
    snapshot: Path | None,
    update: bool,
    init: bool,
    port: int | None,
    hosts: tuple[str, ...],
    writable: tuple[str, ...],
    spans: str | None,
    timeout: float | None,
    jobs: int | None,
    listing: bool,
    **options: Any,
) -> None:
    """Test a harness in difficult situations.

    CMD, such as `python agent.py`, is run once for each provocation: a huge result, a failing tool, a broken stream
    and so on. A scripted model answers it, so no API key is needed. In CMD, {url} is that model's address. Only stubs
    are called, and the tools that you name with --safe. The runs are then scored.
    """
    if listing:
        with destination(None) as stream:
            table(console_on(stream), None, [(each.name, each.summary) for each in PROVOCATIONS.values()], indent=0)
        return None
    _check_usage(words, harness, safe, turn, decide)
    _check_the_mode(harness, turn, bool(only or repeat > 1), fuzz, (seed, count) != (None, None), files, init)
    _check_the_snapshot(snapshot, update, any((fuzz, init, only, repeat > 1)), options["output"])
    output_options = ReportOptions(**options)
    project = load_project(output_options.config)
    scorer = output_options.scorer(probe_policy(project, of_scenarios=bool(fuzz or files or snapshot)))
    scorer.scripted = True
    rules, chosen = TrialScorer(scorer.project), runner.select(only)
    sandbox, jobs = Sandbox(hosts, writable, port or 0), 1 if port else jobs or cores()
    service = Service(turn, decide, project.settings.policy) if turn else None
    target = target_for(words, harness, service, sandbox, safe, timeout)
    if init and isinstance(target, PythonTarget):
        return _write_a_preset(target, words)
    saved = [*probe_scenarios.saved_in(save), *map(Path, files)] if snapshot else []
    check = SnapshotCheck(snapshot, update, saved, scorer.project, jobs) if snapshot else None
    with journal_for(spans) as journal:

        def play(target: Target) -> Result:
            if check:
                with progress("Playing") as advance:
                    check.play(target, journal, advance)
                return Result([], {})
            if fuzz:
                return probe_scenarios.fuzz(target, rules, journal, jobs, FuzzOptions(fuzz, seed, count, save))
            if files:
                return probe_scenarios.play_again(target, rules, journal, files, jobs)
            # A failure that comes only sometimes might not come again to be confirmed.
            if isinstance(target, PythonTarget) and repeat == 1 and len(chosen) > _FEW_PROVOCATIONS and not port:
                target = WarmTarget(target, rules, jobs)
            return _provoke(chosen, journal, repeat, jobs, output_options.format == "text", target)

        result = play_on(target, play)
        report = output_options.score([str(journal)], scorer)
    report.notices += result.notices
    if result.ran_no_tool and not report.findings:
        report.summary.harness_score = None
        report.summary.no_score = "the harness did not run an ordinary call, so what it does with results is unknown"
    if check:
        check.conclude(report)
    given: dict[str, Sequence[object]] = {
        "--harness": [harness],
        "--turn": [turn],
        "--decide": [decide],
        "--safe": safe,
        "--allow-host": hosts,
        "--allow-write": writable,
        "--port": [port],
        "--snapshot": [snapshot],
    }
    _add_repeat_commands(report, result, given, words)
    try:
        output_options.deliver(report, scorer.project)
    finally:
        probe_scenarios.tell(result.saved, on_stdout=output_options.format == "text" and not output_options.output)


def _provoke(chosen: list[Provocation], journal: Path, repeat: int, jobs: int, as_text: bool, target: Target) -> Result:
    with progress("Probing") as advance:
        played = runner.play(target, chosen, journal, repeat, jobs, advance)
    if not played.trials:
        for line in ("There is no score: no provocation could be played.", *target.notices()) if as_text else ():
            click.echo(one_line(line))
        raise ProbeError("; ".join(f"{', '.join(names)}: {reason}" for reason, names in played.skipped.items()))
    skipped = [f"not played ({reason}): {', '.join(names)}" for reason, names in played.skipped.items()]
    count = len(chosen) - sum(map(len, played.skipped.values()))
    share = [f"played {count} of {len(chosen)} provocations"] if skipped else []
    result = Result([*played.own_failures, *target.notices(), *share, *skipped], {})
    if missed := [each.name for each in chosen if each.name in played.missed]:
        result.notices.append(f"unknown, since the harness ran no tool for the probe's call: {', '.join(missed)}")
    result.ran_no_tool = "plain" in missed
    return result


def _write_a_preset(agent: PythonTarget, words: tuple[str, ...]) -> None:
    files = [word for word in words[1:] if os.path.isfile(word)]
    name = Path(files[0] if files else words[0]).stem
    if (path := Path(f"{name}-preset.toml")).exists():
        raise ProbeError(f"{path} is there already: move it away, or probe with --harness {path}")
    target = OutsideTarget(agent)
    with scratch_folder() as folder:
        target.discover(folder)
    text, left = draft(name, words, target.first_request)
    path.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {one_line(str(path))}. Left to do:")
    for step in (*left, f"run `{shlex.join(['harnesstrace', 'probe', '--harness', str(path)])}`"):
        click.echo(f"  - {one_line(step)}")


def _check_usage(
    words: tuple[str, ...], harness: str | None, safe: tuple[str, ...], turn: str | None, decide: str | None
) -> None:
    if not (harness or words or turn) or (harness and (len(words) > 1 or safe or turn)):
        raise click.UsageError("give `-- python agent.py`, --turn, or `--harness NAME` with at most the program's path")
    if (decide and not turn) or (turn and len(words) > 1):
        raise click.UsageError("--decide needs --turn, and with --turn the command is at most a Python interpreter")


def _check_the_mode(
    harness: str | None,
    turn: str | None,
    selects: bool,
    fuzz: float | None,
    tunes_the_search: bool,
    files: tuple[str, ...],
    init: bool,
) -> None:
    if sum(map(bool, (fuzz, files, init, selects))) > 1:
        raise click.UsageError("--fuzz, --scenario and --init go neither together, nor with --only or --repeat")
    if init and (harness or turn):
        raise click.UsageError("--init takes only a command after --")
    if tunes_the_search and not fuzz:
        raise click.UsageError("--seed and --count need --fuzz")


def _check_the_snapshot(snapshot: Path | None, update: bool, has_another_mode: bool, output: str | None) -> None:
    if (update and not snapshot) or (snapshot and has_another_mode):
        raise click.UsageError("--update needs --snapshot, which goes with none of --fuzz, --init, --only and --repeat")
    if snapshot and output and os.path.realpath(output) == os.path.realpath(snapshot):
        raise click.UsageError("--output would overwrite the snapshot")


def _add_repeat_commands(
    report: Report, result: Result, given: dict[str, Sequence[object]], words: tuple[str, ...]
) -> None:
    """Give each finding the command that shows it again. `given` has the values of the options that it needs."""
    options = [word for option, values in given.items() for value in values if value for word in (option, str(value))]
    names = {run.id: run.labels.get("provocation", "") for run in report.runs}
    for finding in (*report.findings, *report.differences):
        name = names[finding.examples[0].run]
        which = result.options.get(name, [] if report.behaviour else ["--only", name])
        finding.repeat = shlex.join(["harnesstrace", "probe", *options, *which, *(("--", *words) if words else ())])
