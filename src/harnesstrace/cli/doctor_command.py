"""`harnesstrace doctor`."""

import os
import sys
from pathlib import Path

import click
import msgspec

from harnesstrace.analysis.doctor import text
from harnesstrace.analysis.doctor.command import examine_command
from harnesstrace.analysis.doctor.diagnosis import Diagnosis, Gap
from harnesstrace.analysis.doctor.recorded_runs import examine, hook_gaps
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.cli import GATE_FAILED
from harnesstrace.cli.output import config_option, cores, destination
from harnesstrace.redaction import Redactor
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.settings.project import load_project

_WORDS = "harnesstrace.doctor.words"


class _Command(click.Command):
    """Keeps what follows `--` apart, which click would add to the paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta[_WORDS] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


@click.command("doctor", cls=_Command)
@click.argument("paths", nargs=-1, metavar="[PATH]... | -- CMD...")
@click.option("--format", type=click.Choice(["text", "json"]), help="Default: by the suffix of --output, or else text.")
@click.option("--output", "-o", metavar="FILE", help="Write the diagnosis to FILE instead of stdout.")
@click.option("--hooks", is_flag=True, help="List every hook point, and not only the missing ones.")
@click.option(
    "--runs", type=click.IntRange(1), default=100, show_default=True, metavar="N", help="Examine the latest N runs."
)
@config_option
def command(
    paths: tuple[str, ...], format: str | None, output: str | None, hooks: bool, runs: int, config: str | None
) -> None:
    """Say what was recorded, what was not, and how to mend that.

    With CMD, it records that program as `harnesstrace run` does, and examines what the program did. Otherwise it
    examines PATH, or else the journal. The exit status is 1 if there is a gap.
    """
    words: list[str] | None = click.get_current_context().meta.get(_WORDS)
    if words is not None and (paths or not words):
        raise click.UsageError("give either paths, or a command after --")
    if output and not Path(output).parent.is_dir():
        raise click.BadParameter(f"{Path(output).parent} is not a folder")
    is_json = format == "json" or (format is None and Path(output or "").suffix.lower() == ".json")
    scorer = Scorer(load_project(config))
    if words:
        found = examine_command(words, scorer, runs, spare_stdout=is_json and output in (None, "-"))
    else:
        found = _examine_paths(paths, scorer, runs)
    found.gaps += hook_gaps(found.libraries)
    redacted = Excerpter(Redactor(scorer.project.redact)).whole(msgspec.to_builtins(found))
    with destination(output) as stream:
        if is_json:
            stream.write(f"{msgspec.json.format(msgspec.json.encode(redacted), indent=2).decode()}\n")
        else:
            text.write(msgspec.convert(redacted, Diagnosis), stream, every_hook=hooks)
    if found.gaps:
        sys.exit(GATE_FAILED)


def _examine_paths(paths: tuple[str, ...], scorer: Scorer, runs: int) -> Diagnosis:
    folders = paths or (str(scorer.project.journal),)
    is_empty = not any(any(Path(folder).glob("[!.]*")) for folder in folders) and all(map(os.path.isdir, paths))
    found = Diagnosis() if is_empty else examine(paths, scorer, runs, cores())
    if not found.runs:
        what = f"no run is recorded in {', '.join(folders)}"
        found.gaps.append(Gap("not recorded", what, "run `harnesstrace doctor -- CMD` with your agent's command"))
    return found
