"""Fuzz a healthy agent of each framework, and print the smallest scenarios that break it."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.fuzzing.services import FRAMEWORKS, ROOT, python_for


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzzing", description=__doc__)
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help=", ".join(FRAMEWORKS))
    parser.add_argument("--out", type=Path, required=True, help="gets each one's scenarios, spans and report")
    parser.add_argument("--seconds", default="30")
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    for framework in options.frameworks or FRAMEWORKS:
        (folder := options.out / framework).mkdir(parents=True)
        print(f"\n{framework}", file=sys.stderr)
        command = [sys.executable, "-m", "harnesstrace", "probe", "--turn", f"benchmarks.fuzzing.services:{framework}"]
        command += ["--fuzz", options.seconds, "--seed", options.seed, "--save", folder, "--spans", folder / "spans"]
        command += ["--output", folder / "report.txt", "--", python_for(framework)]
        subprocess.run(command, cwd=ROOT, check=False)


if __name__ == "__main__":
    main()
