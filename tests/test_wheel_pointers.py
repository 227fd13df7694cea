"""No text in the wheel sends a user to a file that only the repository has."""

import re
import tomllib

import pytest

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / each for each in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
FOLDERS = "docs|examples|tests|scripts|benchmarks|collector-config|requirements|src|instrumentations"
PAGES = "|".join(re.escape(page.name) for page in (ROOT / "docs").iterdir())
REPOSITORY_FILE = re.compile(rf"(?<![\w/.-])(?:(?:{FOLDERS})/[\w-]|(?:{PAGES}|CHANGELOG|README(?!\.md\"\)))\b)")


@pytest.mark.parametrize(
    ("text", "points_outside"),
    [
        ("see docs/dumps.md", True),
        ("as in providers.md", True),
        ("run examples/demo/run.py", True),
        ("see the README.md", True),
        ('Path("README.md")', False),
        ("set it in harnesstrace.toml", False),
    ],
)
def test_a_pointer_into_the_repository_is_recognised(text, points_outside):
    assert bool(REPOSITORY_FILE.search(text)) == points_outside


def test_nothing_in_the_wheel_points_to_a_file_that_only_the_repository_has():
    files = [file for top in PACKAGES for file in top.rglob("*.*") if file.is_file() and file.suffix != ".pyc"]
    lines = [(file.name, line) for file in files for line in file.read_text("utf-8").splitlines()]
    assert len(files) > 100 and [each for each in lines if REPOSITORY_FILE.search(each[1])] == []
