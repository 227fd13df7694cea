"""Runs a command with recording on, and diagnoses it, even where it left no span."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

import msgspec

from harnesstrace.analysis.doctor.diagnosis import Command, Diagnosis, Gap, Interpreter, Library
from harnesstrace.analysis.doctor.recorded_runs import examine, failure_gap
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture.checkup import Launch, ProcessNotes, launch_of
from harnesstrace.capture.launcher import CHECKUP_VARIABLE, recording_environment
from harnesstrace.capture.sinks.journal_folder import JOURNAL_FILE, files_in
from harnesstrace.scoring.next_step import USE_THE_PROXY
from harnesstrace.semconv import HookState
from harnesstrace.settings.settings_file import SettingsError

_PYTHON: Final = re.compile(r"(?:python|pypy)[\d.]*w?(?:\.exe)?")
_PRESETS: Final = {"claude": "claude-code", "codex": "codex"}
"""By its program's name, the preset that records a command-line harness."""
_LOWEST_PYTHON: Final = (3, 11)
_ADD_THE_LINES: Final = "add `import harnesstrace; harnesstrace.instrument()` to the program"


def examine_command(words: Sequence[str], scorer: Scorer, most_runs: int, *, spare_stdout: bool) -> Diagnosis:
    """Run the command as `harnesstrace run` would. With `spare_stdout`, its output goes to stderr."""
    journal, since = os.path.abspath(scorer.project.journal), time.strftime("%Y%m%dT%H%M%S", time.gmtime())
    with tempfile.TemporaryDirectory(prefix="harnesstrace-", ignore_cleanup_errors=True) as folder:
        base = {**os.environ, "HARNESSTRACE_DIR": journal, CHECKUP_VARIABLE: folder}
        status = _run(words, recording_environment(base), spare_stdout)
        by_id = _read_notes(Path(folder))
    files = _journal_files(by_id, journal, since)
    found = examine(files, scorer, most_runs) if files else Diagnosis()
    processes = list(by_id.values())
    interpreters = (Interpreter(each.executable, each.python, each.obstacle is None) for each in processes)
    found.command = Command(os.path.basename(words[0]), status, list(dict.fromkeys(interpreters)))
    _add_libraries(found, processes)

    gaps = [*_crash(status, processes), *_unrecorded_requests(processes)]
    if not found.clients:
        found.gaps = [gap for gap in found.gaps if gap.kind != "model calls"]
        causes = [*_obstacles(words, processes), *_journal_gaps(processes, files)]
        gaps = [*causes, *gaps] or [_no_model_call(processes)]
    failures = [failure_gap(*failure) for each in processes for failure in each.failures.items()]
    found.gaps = list(dict.fromkeys([*gaps, *found.gaps, *failures]))
    return found


def _run(words: Sequence[str], environment: dict[str, str], spare_stdout: bool) -> int:
    try:
        child = subprocess.Popen(words, env=environment, stdout=sys.stderr if spare_stdout else None)
    except OSError as error:
        raise SettingsError(f"cannot start {words[0]}: {error.strerror}") from None
    # A server or a chat is ended with Ctrl-C, which the terminal sends to the program too. We go on to diagnose it.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    terminate = signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
    try:
        return child.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)


def _read_notes(folder: Path) -> dict[str, ProcessNotes]:
    """Return each process's notes by its id."""
    found = {}
    for path in sorted(folder.glob("*.json")):
        with contextlib.suppress(msgspec.DecodeError):  # It was killed while it started.
            found[path.stem] = msgspec.json.decode(path.read_bytes(), type=ProcessNotes)
    return found


def _journal_files(by_id: dict[str, ProcessNotes], journal: str, since: str) -> list[str]:
    """List the files that these processes wrote. A file's name begins with a time and its process's id."""
    folders = {journal, *(each.journal for each in by_id.values() if each.journal)}
    paths = (path for folder in folders for path, status in files_in(Path(folder)) if status.st_size)
    ours = (path for path in paths if JOURNAL_FILE.fullmatch(path.name) and path.name >= since)
    return sorted(str(path) for path in ours if path.name.split("-")[1] in by_id)


def _add_libraries(found: Diagnosis, processes: Sequence[ProcessNotes]) -> None:
    libraries = {library.name: library for library in found.libraries}
    for notes in (each for process in processes for each in process.libraries):
        library = libraries.setdefault(notes.name, Library(notes.name))
        library.version, library.tested_with = library.version or notes.version, notes.tested_with
        for point, state in notes.hooks.items():
            library.hooks[point] = min(state, library.hooks.get(point, state), key=list(HookState).index)
    found.libraries = list(libraries.values())


def _crash(status: int, processes: Sequence[ProcessNotes]) -> Iterator[Gap]:
    cause = next((each.crash for each in processes if each.crash), None)
    was_stopped = status in (-signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT, 128 + signal.SIGTERM)
    if status == 0 or was_stopped:
        return
    ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    what = f"the program {ending}{f' after {cause}' if cause else ''}, so it may not have reached all of its steps"
    step = "find out what ended it, such as a limit on memory" if status < 0 else "mend the error that it printed"
    yield Gap("crash", what, f"{step}, and run `doctor` again")


def _unrecorded_requests(processes: Sequence[ProcessNotes]) -> Iterator[Gap]:
    for request in (each for process in processes for each in process.requests if each.is_to_a_model):
        what = f"a request to {request.host} (…/{request.path}) went through http.client, and was not recorded"
        yield Gap("model calls", what, USE_THE_PROXY)


def _obstacles(words: Sequence[str], processes: Sequence[ProcessNotes]) -> Iterator[Gap]:
    """Yield what kept a Python from recording."""
    for each in (each for each in processes if each.obstacle):
        python = shlex.quote(each.executable)
        installer = f"{python} -m pip install" if each.has_pip else f"uv pip install --python {python}"
        install = f"`{installer} harnesstrace`"
        if tuple(map(int, re.findall(r"\d+", each.python)[:2])) < _LOWEST_PYTHON:
            yield Gap(
                "not recorded", f"{each.executable} is Python {each.python}, and harnesstrace needs 3.11", USE_THE_PROXY
            )
        elif each.obstacle == "not installed":
            yield Gap("not recorded", f"harnesstrace is not installed for {each.executable}", f"run {install}")
        else:
            what = f"harnesstrace could not start in {each.executable} ({each.obstacle})"
            yield Gap("not recorded", what, f"install it again with its dependencies: {install}")
    if not processes:
        yield _why_no_python(_through_shebang(words))
    for child in (child for each in processes for child in each.children):
        if child.program in _PRESETS or _skipping_options(child) or (_is_python(child) and not child.keeps_startup):
            yield _why_no_python(child)


def _through_shebang(words: Sequence[str]) -> Launch:
    """Return the launch of the Python that a script's first line names, or else that of the command."""
    with contextlib.suppress(OSError), open(shutil.which(words[0]) or words[0], "rb") as file:
        line = file.readline(512)
        if line.startswith(b"#!"):
            words = [*os.fsdecode(line[2:]).split(), *words] if b"python" in line else words
    # A launcher, such as `env` or `uv run`, may stand before it.
    start = next((at for at, word in enumerate(words) if _PYTHON.fullmatch(os.path.basename(word))), 0)
    return launch_of(words[start:])


def _is_python(launch: Launch) -> bool:
    return bool(_PYTHON.fullmatch(launch.program))


def _skipping_options(launch: Launch) -> list[str]:
    """Return the options by which a Python skips our start-up script."""
    return [f"-{flag}" for flag in "ISE" if _is_python(launch) and flag in launch.flags]


def _why_no_python(launch: Launch) -> Gap:
    if options := " and ".join(skipping := _skipping_options(launch)):
        step = f"leave out {options}" + ("" if "-S" in skipping else f", or {_ADD_THE_LINES}")
        return Gap("not recorded", f"{launch.program} was started with {options}, which skips our start-up", step)
    if _is_python(launch):
        what = f"{launch.program} was started without the PYTHONPATH that loads our start-up"
        return Gap("not recorded", what, _ADD_THE_LINES)
    if preset := _PRESETS.get(launch.program):
        step = f"record with `harnesstrace run --harness {preset} -- CMD`"
        return Gap("not recorded", f"{launch.program} is not a Python program", step)
    what = f"{launch.program} is not a Python program, and started no Python that reads PYTHONPATH"
    return Gap("not recorded", what, USE_THE_PROXY)


def _journal_gaps(processes: Sequence[ProcessNotes], files: Sequence[str]) -> Iterator[Gap]:
    for each in () if files else processes:
        if each.journal == "":
            yield Gap("not recorded", "the journal is turned off", "take out the setting `journal = false`")
        elif each.journal and not _can_be_written(Path(each.journal)):
            step = "set HARNESSTRACE_DIR to a folder that can be written"
            yield Gap("not recorded", f"the journal cannot be written in {each.journal}", step)


def _can_be_written(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _no_model_call(processes: Sequence[ProcessNotes]) -> Gap:
    """Explain, by the best evidence that there is, why a Python that was recording made no model call."""
    start = "no model call was recorded"
    if posts := _some(f"{each.host} (…/{each.path})" for process in processes for each in process.requests):
        step = "use the provider's Chat Completions endpoint, or its Responses or Messages one"
        return Gap("model calls", f"{start}: the program posted to {posts}, which is no model API that we know", step)
    if sockets := _some(f"{to} through {by}" for process in processes for by, to in process.connections):
        return Gap("model calls", f"{start}, though the program connected to {sockets}", USE_THE_PROXY)
    if clients := _some(name for process in processes for name in process.native_clients):
        return Gap(
            "model calls", f"{start}: the program imported {clients}, whose requests we cannot see", USE_THE_PROXY
        )
    if children := _some(each.program for process in processes for each in process.children):
        what = f"{start}: the program made no connection itself, and started {children}"
        return Gap("model calls", what, f"if one of those calls the model, {USE_THE_PROXY}")
    return Gap("model calls", f"{start}: the program made no connection", "give it a task that makes it call the model")


def _some(names: Iterator[str]) -> str:
    return ", ".join(list(dict.fromkeys(names))[:3])
