"""Starts a command once for each turn. It runs inside the sandbox, so that a session's files last between starts.

It is run as `python -E -P -m harnesstrace.probe.replay.starts N FIRST... LATER...`, where FIRST has N words. `-E` keeps
the recorder out of this process, and leaves it in the environment for the command.
"""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from harnesstrace.probe.replay.approvals import WaitingApprovals
from harnesstrace.probe.trial_files import PLAN, read_json
from harnesstrace.settings.recorder import PROBE_VARIABLE

TASK: Final = "{task}"
_PLACEHOLDER: Final = re.compile(r"(-[\w-]+=)?\{task\}")


def takes_turns(words: Sequence[str]) -> bool:
    """Say whether an argument is `{task}`. Within a longer one it is not filled in, since a shell might run it."""
    return any(map(_PLACEHOLDER.fullmatch, words[1:]))


def each_turn(first: Sequence[str], later: Sequence[str]) -> list[str]:
    """Return the command that starts `first` for the first turn, and `later` for each of the others."""
    return [sys.executable, "-E", "-P", "-m", __name__, str(len(first)), *first, *later]


def _start(words: Sequence[str], text: str) -> int:
    # A turn that begins like an option must not be read as one.
    text = re.sub("^-", " -", text.replace("\0", ""))
    arguments = [word.replace(TASK, text) if _PLACEHOLDER.fullmatch(word) else word for word in words[1:]]
    return subprocess.run([words[0], *arguments], check=False).returncode


def main() -> int:
    folder, size = Path(os.environ[PROBE_VARIABLE]), int(sys.argv[1])
    first, later, waiting = sys.argv[2 : 2 + size], sys.argv[2 + size :], WaitingApprovals(folder)
    status = 0
    for number, (_, text, *_) in enumerate(read_json(folder / PLAN)["turns"]):
        status = _start(later if number else first, text)
        while due := waiting.take():
            status = _start(later, due.typed)
    return status


if __name__ == "__main__":
    sys.exit(main())
