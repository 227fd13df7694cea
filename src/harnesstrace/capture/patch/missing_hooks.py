"""The hook points that the installed releases of libraries lack."""

import pkgutil
import sys

points: dict[tuple[str, str], bool] = {}
"""By its library and its `module:target`, whether the hook point is one that sees a tool's function run."""


def libraries_without_tools() -> set[str]:
    """Return the libraries that cannot show a tool's function run. Their tools must be found by following the call."""
    return {library for (library, _), runs_tools in list(points.items()) if runs_tools}


def is_absent(module: str) -> bool:
    """Tell whether a package that is imported has no such module. Nothing is imported to find out."""
    package, *parts = module.split(".")
    folders = getattr(sys.modules.get(package), "__path__", None)
    if folders is None:
        return False
    for part in parts:
        package += f".{part}"
        finders = filter(None, map(pkgutil.get_importer, folders))
        specs = [spec for finder in finders if (spec := finder.find_spec(package))]
        if not specs:
            return True
        folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    return False
