"""Further stories: one for each way in which a criterion can fail, and for its near misses and doubts."""

import importlib
import pkgutil
from typing import NamedTuple


class Way(NamedTuple):
    tell: object
    criterion: str
    verdict: str
    message: str
    toml: str


WAYS = {}


def _gives(verdict):
    def declare(criterion, message="", toml=""):
        def register(tell):
            id = criterion if "/" in criterion else f"{tell.__module__.rpartition('.')[2]}/{criterion}"
            WAYS[tell.__name__] = Way(tell, id, verdict, message, toml)
            return tell

        return register

    return declare


fails, advises, doubts, holds, spares = map(_gives, ("fail", "advice", "unknown", "pass", "n/a"))

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
