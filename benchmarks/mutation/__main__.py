"""Change one line of a real framework at a time, and count the silent defects that harnesstrace names."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.mutation import results
from benchmarks.mutation.agents import FRAMEWORKS
from benchmarks.mutation.stories import STORIES
from harnesstrace.probe import ScriptedModel
from harnesstrace.probe.sandbox.isolation import Sandbox

ROOT = Path(__file__).parents[2]


def play_framework(framework, options, folder):
    """Run a worker in the probe's sandbox, and move its journals to `folder`. Return its rows and whether it failed."""
    words = [sys.executable, "-m", "benchmarks.mutation.worker", framework, str(options.seed), str(options.count)]
    with tempfile.TemporaryDirectory(prefix="mutation-") as name, ScriptedModel() as model:
        scratch = Path(name).resolve()
        env = {
            **model.env,
            # An empty folder of certificates saves each new HTTP client the reading of the real ones.
            **dict.fromkeys(("HOME", "TMPDIR", "SSL_CERT_DIR"), name),
            "PYTHONPATH": str(ROOT),
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with Sandbox().around([*words, *options.story], model, [scratch]) as command:
            done = subprocess.run(
                command.words, pass_fds=command.descriptors, cwd=scratch, env=env, capture_output=True, errors="replace"
            )
        if done.returncode:
            print(f"{framework} could not be played to the end:\n{done.stderr[-3000:]}", file=sys.stderr)
        lines = [line for file in scratch.glob("rows.jsonl") for line in file.read_text("utf-8").splitlines()]
        rows = [results.Row(*json.loads(line)) for line in lines]
        for row in rows:
            if row.journal and (scratch / row.journal).is_dir():
                shutil.copytree(scratch / row.journal, folder / row.journal)
    return rows, done.returncode != 0


def measure(options, folder):
    """Play the mutants into the folder, and report. Return whether anything but a miss went wrong."""
    for limit in Sandbox().limits():
        print(f"Mutants have only a scratch folder and a scratch HOME: {limit}.", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    rows, has_failed = [], False
    with ThreadPoolExecutor(options.jobs) as pool:
        for more, failed in pool.map(
            lambda each: play_framework(each, options, folder), options.framework or FRAMEWORKS
        ):
            rows += more
            has_failed |= failed
            results.write_table(folder, rows)
    return results.report(folder, rows) > 0 or has_failed


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=50, help="mutants for each story of each framework")
    parser.add_argument("--framework", action="append", default=[], choices=FRAMEWORKS)
    parser.add_argument("--story", action="append", default=[], choices=STORIES)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="frameworks to play at once")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the table and the journals in this new folder")
    parser.add_argument("--rescore", type=Path, metavar="DIR", help="score a kept folder again, and play nothing")
    options = parser.parse_args(arguments)
    if options.rescore:
        if not (options.rescore / results.TABLE).is_file():
            parser.error(f"{options.rescore} has no {results.TABLE}: make it with --keep")
        rows = results.read_table(options.rescore)
        rows = [row for row in rows if row.framework in (options.framework or FRAMEWORKS)]
        return results.report(options.rescore, [row for row in rows if row.story in (options.story or STORIES)]) > 0
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        parser.error(f"{options.keep} is not empty")
    with tempfile.TemporaryDirectory() as temporary:
        return measure(options, options.keep or Path(temporary))


if __name__ == "__main__":
    sys.exit(main())
