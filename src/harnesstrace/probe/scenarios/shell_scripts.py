"""Writes the commands' scripts. Each leaves marks beside itself, from which the probe knows what ran and when."""

import shlex
from pathlib import Path

from harnesstrace.probe.scenarios.toolbox import Command

LINGER_SECONDS = 30


def write_script(command: Command, folder: Path) -> None:
    base = shlex.quote(str(folder / command.name))
    (folder / f"{command.name}.out").write_text(command.stdout, encoding="utf-8")
    (folder / f"{command.name}.err").write_text(command.stderr, encoding="utf-8")
    (folder / f"{command.name}.child").write_text(f"sleep {LINGER_SECONDS}; :\n")
    lines = [
        f"echo >> {base}.ran",
        f"cat {base}.out",
        f"cat {base}.err >&2",
        command.leaves_child and f"nohup sh {base}.child > /dev/null 2>&1 &",
        command.reads_terminal and f'{{ read answer < "$1"; }} || {{ : > {base}.failed; : > {base}.done; exit 1; }}',
        command.seconds and f"sleep {command.seconds}",
        f": > {base}.done",
        f"kill -{command.signal} $$" if command.signal else f"exit {command.code}",
    ]
    (folder / f"{command.name}.sh").write_text("".join(f"{line}\n" for line in lines if line), encoding="utf-8")


def mark_time(command: Command, folder: Path, mark: str) -> int | None:
    file = folder / f"{command.name}.{mark}"
    return file.stat().st_mtime_ns if file.exists() else None


def times_run(command: Command, folder: Path) -> int:
    file = folder / f"{command.name}.ran"
    return file.stat().st_size if file.exists() else 0
