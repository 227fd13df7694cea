"""For each criterion, one story that fails it when `bad`, and is a near miss when not."""

import importlib
import pkgutil
from pathlib import Path
from typing import NamedTuple

from tests.story import Story


class Case(NamedTuple):
    tell: object
    without: str
    """The view whose absence makes the bad story unknown."""
    toml: str


CASES = {}


def story(without, toml=""):
    def register(tell):
        CASES[f"{tell.__module__.rpartition('.')[2]}/{tell.__name__.replace('_', '-')}"] = Case(tell, without, toml)
        return tell

    return register


def told(criterion, bad, journal=False):
    case = CASES[criterion]
    Path("report.csv").unlink(missing_ok=True)
    Path("harnesstrace.toml").write_text(case.toml)
    story = Story(journal=journal)
    with story.told():
        case.tell(story, bad)
    return story


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
