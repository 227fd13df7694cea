"""Runs a Python program again for each trial, with its libraries already imported.

`python -m harnesstrace.probe.targets.worker_process CHANNEL SCRIPT|-m MODULE [ARGUMENT...]`. Each line on the channel,
a socket's descriptor, holds a trial's variables as JSON. The answer to it is a line with the program's exit status.
"""

import json
import os
import runpy
import socket
import sys
import traceback
from pathlib import Path
from typing import Any

import msgspec

from harnesstrace.capture import functions, session
from harnesstrace.capture.environment import program
from harnesstrace.capture.spans import code_owners
from harnesstrace.probe.stubs.install import Stubs, prepare_for_a_replay
from harnesstrace.probe.trial_files import PLAN, STDIN, read_json
from harnesstrace.settings.recorder import PROBE_VARIABLE


def main() -> None:
    channel, words = socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]
    channel.set_inheritable(False)
    if words[0] != "-m":
        sys.path[0] = os.path.dirname(os.path.realpath(words[0]))
    ours, path, folder = set(sys.modules), sys.path[:], os.getcwd()
    for line in channel.makefile("rb"):
        os.environ.update(json.loads(line))
        plan = read_json(Path(os.environ[PROBE_VARIABLE]) / PLAN)
        status = _record(words, plan)
        if not plan["turn"]:  # A service stays loaded, as it does in a server.
            _forget_the_programs_modules(ours)
            sys.path[:] = path
            os.chdir(folder)
        channel.sendall(b"%d\n" % status)


def _record(words: list[str], plan: dict[str, Any]) -> int:
    """Run the program in a session of its own. Stubs stay in place before, between and after the sessions."""
    idle = session.active
    assert idle is not None and isinstance(idle.interceptor, Stubs)
    state = session.Session(msgspec.structs.replace(idle.settings, dir=os.environ["HARNESSTRACE_DIR"]))
    state.interceptor, state.listeners = idle.interceptor, [idle.interceptor.after_span]
    idle.interceptor.begin(folder := Path(os.environ[PROBE_VARIABLE]), plan)
    if (folder / STDIN).exists():
        _read_from(folder / STDIN)
    prepare_for_a_replay(idle.interceptor, folder, plan["port"])
    output = program.launched = program.Program()
    session.active = state
    status = _run(words)
    output.exited(status)
    state.close()
    session.active = idle
    return status


def _read_from(file: Path) -> None:
    with file.open("rb") as stream:
        os.dup2(stream.fileno(), 0)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115


def _run(words: list[str]) -> int:
    try:
        if words[0] == "-m":
            sys.argv = words[1:]
            runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = words[:]
            runpy.run_path(words[0], run_name="__main__")
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            return (ending.code or 0) & 0xFF
        print(ending.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _forget_the_programs_modules(ours: set[str]) -> None:
    for name, module in list(sys.modules.items()):
        file = functions.fields_of(module).get("__file__")
        if name in ours or type(file) is not str or not file.endswith(".py"):
            continue
        if functions.is_the_programs(file) and not code_owners.is_ours(file):
            del sys.modules[name]


if __name__ == "__main__":
    main()
