"""The environment in which a Python program records itself with no change to its code."""

import os
from collections.abc import Mapping
from pathlib import Path

STARTUP_FOLDER = Path(__file__).parents[1] / "_startup"
CHECKUP_VARIABLE = "HARNESSTRACE_DOCTOR_FOLDER"
"""Under `harnesstrace doctor`: where each process leaves its notes."""


def recording_environment(base: Mapping[str, str], *, announced: bool = True) -> dict[str, str]:
    """Add the variables that start recording. With `announced`, the first Python is taken for the whole program."""
    folders = dict.fromkeys((str(STARTUP_FOLDER), *filter(None, base.get("PYTHONPATH", "").split(os.pathsep))))
    return {**base, "PYTHONPATH": os.pathsep.join(folders), **({"HARNESSTRACE_LAUNCHED": "1"} if announced else {})}
