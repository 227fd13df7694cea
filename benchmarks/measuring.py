"""Runs a command apart from this process, and prints the table's rows."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.peers import ROOT

HARNESSTRACE = (sys.executable, "-m", "harnesstrace")
_QUIET = {
    "DO_NOT_TRACK": "1",
    "TRACELOOP_TELEMETRY": "false",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Cost(NamedTuple):
    cpu: float
    """Seconds, of all its processes."""
    wall: float
    memory: float
    """The peak in MiB, with shared pages counted once."""


def environment(home):
    return {**_QUIET, "PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(ROOT)}


def release_in(folder):
    """Put the source of 0.2.0 in this new folder, and return it."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", "f4775c5", "src", "instrumentations"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def printed(python, module, *arguments):
    """The JSON that one of these modules prints."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", f"benchmarks.{module}", *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=environment(folder), capture_output=True, text=True, timeout=120)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def measured(*command, status=0):
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.1):
            try:
                family = [top := psutil.Process(process.pid), *top.children(recursive=True)]
                peak.append(sum(each.memory_full_info().pss for each in family))
            except psutil.Error:
                pass

    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "said"), "w+") as said:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said, cwd=folder, env=environment(folder))
        threading.Thread(target=watch, daemon=True).start()
        _, ending, usage = os.wait4(process.pid, 0)
        process.returncode, wall = os.waitstatus_to_exitcode(ending), time.monotonic() - start
        done.set()
        if process.returncode != status:
            sys.exit(f"{command} failed: {Path(said.name).read_text()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, max(peak) / 2**20)


def table(title, *columns):
    print(f"\n| {' | '.join((title, *columns))} |\n{'|---' * (len(columns) + 1)}|", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
