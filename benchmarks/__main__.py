"""`make bench`. To run only some tables, name them: python -m benchmarks recording analysis commands."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import analysis_rows, command_rows, recording_rows

if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0))
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {cores} cores")
    wanted = sys.argv[1:] or ("recording", "analysis", "commands")
    if "recording" in wanted:
        recording_rows.main()
    for name, rows in (("analysis", analysis_rows), ("commands", command_rows)):
        if name in wanted:
            with tempfile.TemporaryDirectory() as scratch:
                rows.main(Path(scratch))
