"""Take a snapshot of an agent of each framework, check it again and again, and fail on any difference.

As many checks run at once as there are cores, and one more, so that each runs under load.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.fuzzing.services import FRAMEWORKS, ROOT, python_for


def probe(framework, snapshot, *options, through=()):
    command = [*through, sys.executable, "-m", "harnesstrace", "probe", "--snapshot", snapshot, *options]
    command += ["--turn", f"benchmarks.fuzzing.services:{framework}", "--", python_for(framework)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steady_snapshots", description=__doc__)
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help=", ".join(FRAMEWORKS))
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--through", default="", help="a command that starts each check, such as 'faketime -f +40d'")
    parser.add_argument("--out", type=Path, help="keeps the snapshots")
    options, failures = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        for framework in options.frameworks or FRAMEWORKS:
            snapshot = (options.out or Path(scratch)).resolve() / f"{framework}.json"
            taken = probe(framework, snapshot, "--update")
            print(framework, taken.stdout, taken.stderr, flush=True)
            through = options.through.split()
            checks = [pool.submit(probe, framework, snapshot, through=through) for _ in range(options.times)]
            failed = [each.result() for each in checks if each.result().returncode]
            print(f"{framework}: {len(failed)} of {len(checks)} checks failed", flush=True)
            for each in failed[:2]:
                print(each.stdout, each.stderr, flush=True)
            failures += len(failed)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
