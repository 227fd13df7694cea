"""Play the scenario of each defect that docs/defects.md lists, and fail if one does not show its finding."""

import os
import re
import sys
from unittest import mock

from benchmarks.fuzzing.services import ROOT, python_for
from harnesstrace.testing import play_scenario

_ROW = re.compile(r"^\|.*\| `([\w/-]+)` \| \[[\w.-]+\]\(\.\./([\w./-]+)\) \| (.*) \|$", re.MULTILINE)


def listed():
    """Yield each defect's framework, criterion and scenario."""
    for criterion, file, frameworks in _ROW.findall((ROOT / "docs/defects.md").read_text("utf-8")):
        yield from ((each, criterion, ROOT / file) for each in re.findall(r"`(\w+)`", frameworks))


def shows(framework, criterion, file):
    try:
        if framework == "pi":
            with mock.patch.dict(os.environ, PATH=f"{ROOT}/.tools/javascript/bin:{os.environ['PATH']}"):
                play_scenario(file, harness=str(ROOT / "benchmarks/fuzzing/javascript/pi.toml"))
        else:
            play_scenario(file, turn=f"benchmarks.fuzzing.services:{framework}", command=[python_for(framework)])
    except AssertionError as findings:
        return criterion in str(findings)
    return False


if __name__ == "__main__":
    missed = [each for each in listed() if not shows(*each)]
    for each in missed:
        print("not shown:", *each)
    print(f"{len(list(listed())) - len(missed)} listed defects were shown, and {len(missed)} were not.")
    sys.exit(bool(missed))
