"""The built-in criteria, found where they are defined."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

import harnesstrace.criteria
from harnesstrace.criteria.definition import Criterion, Layer


def defined_in(module: ModuleType) -> list[Criterion]:
    return [value for value in vars(module).values() if isinstance(value, Criterion)]


@cache
def catalogue() -> dict[str, Criterion]:
    """Return the built-in criteria by id: those about the harness first, and then the agent layer."""
    package = harnesstrace.criteria
    names = [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    found = [criterion for name in names for criterion in defined_in(importlib.import_module(name))]
    found.sort(key=lambda criterion: (criterion.layer is Layer.AGENT, criterion.id))
    return {criterion.id: criterion for criterion in found}
