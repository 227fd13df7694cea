"""The command line. Each command is in a module of its own, which is imported only when it is needed."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import click

from harnesstrace._gc_tuning import collecting_rarely
from harnesstrace._version import __version__

COMMANDS = (
    "analyze",
    "show",
    "view",
    "watch",
    "explain",
    "compare",
    "run",
    "doctor",
    "probe",
    "replay",
    "confirm",
    "forget",
)
GATE_FAILED, BAD_INPUT = 1, 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        return importlib.import_module(f"{__name__}.{cmd_name}_command").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        ctx.with_resource(collecting_rarely())
        atexit.register(gc.freeze)  # Skip the garbage collection at exit, which only costs time.
        from harnesstrace.ingest.errors.problems import DumpError
        from harnesstrace.settings.settings_file import MissingExtra, SettingsError

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except KeyboardInterrupt:
            ctx.exit(130)
        except (DumpError, SettingsError, MissingExtra, OSError) as error:
            from harnesstrace.report.text import one_line

            cause = (
                f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
            )
            click.echo(f"harnesstrace: {one_line(cause)}", err=True)
            ctx.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="harnesstrace")
def main() -> None:
    """Was it the model, or my harness? Record an AI agent, and score the code around its model.

    To start, add `import harnesstrace; harnesstrace.instrument()` to your agent, run it, and then run
    `harnesstrace analyze`. `harnesstrace explain TERM` defines the words in a report.

    Exit status: 0 on success, 1 if a gate such as --fail-on failed, 2 for bad usage or input.
    """
