"""The criteria of one analysis: ours, the user's, and the judge's rubrics, less those switched off."""

import importlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from types import ModuleType

from harnesstrace.align.notices.wording import notice_kinds
from harnesstrace.criteria.catalogue import catalogue, defined_in
from harnesstrace.criteria.definition import Criterion
from harnesstrace.settings.project import Project
from harnesstrace.settings.settings_file import SettingsError, did_you_mean

GROUP = "harnesstrace.criteria"


def all_criteria(project: Project, extra: Iterable[Criterion] = ()) -> dict[str, Criterion]:
    found = dict(catalogue())
    for criterion in (*_own(project), *extra):
        if found.setdefault(criterion.id, criterion) is not criterion:
            raise SettingsError(f"two criteria have the id {criterion.id!r}")
    return found


def chosen_criteria(project: Project, extra: Iterable[Criterion] = ()) -> dict[str, Criterion]:
    found, policy = all_criteria(project, extra), project.settings.policy
    components = {criterion.component for criterion in found.values()}
    references = {
        "policy.off": (policy.off, {*found, *components}),
        "policy.weights": (policy.weights, {*found, *components}),
        "policy.enforce": (policy.enforce, set(found)),
        "policy.wording": (policy.wording, set(notice_kinds())),
        "policy.accept": ([each.criterion for each in policy.accept], set(found)),
        "gates.components": (project.settings.gates.components, components),
    }
    for key, (names, known) in references.items():
        for name in names:
            if name not in known:
                raise SettingsError(
                    f"{project.file or 'settings'}: {key}: nothing is called {name!r}{did_you_mean(name, known)}"
                )
    return {
        id: criterion
        for id, criterion in found.items()
        if id not in policy.off and criterion.component not in policy.off
    }


@cache
def _installed(_path: tuple[str, ...]) -> list[Criterion]:
    """Find the installed criteria, once for each `sys.path`: the search reads every package's metadata."""
    loaded = (point.load() for point in entry_points(group=GROUP))
    return [each for item in loaded for each in (defined_in(item) if isinstance(item, ModuleType) else [item])]


def _own(project: Project) -> Iterable[Criterion]:
    yield from _installed(tuple(sys.path))
    for name in project.settings.policy.criteria:
        sys.path.insert(0, str(project.folder))
        try:
            module = importlib.import_module(name.removesuffix(".py").replace("/", "."))
        except Exception as error:
            raise SettingsError(f"{project.file}: policy.criteria: cannot import {name!r}: {error}") from None
        finally:
            sys.path.remove(str(project.folder))
        if not (defined := defined_in(module)):
            raise SettingsError(f"{project.file}: policy.criteria: {name!r} defines no @criterion")
        yield from defined
