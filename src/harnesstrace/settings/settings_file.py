"""Finds the settings file: `harnesstrace.toml`, or `[tool.harnesstrace]` in `pyproject.toml`."""

import contextlib
import difflib
import os
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from hashlib import blake2b
from pathlib import Path
from typing import Any

FILE_NAME = "harnesstrace.toml"
FORMAT = 1
"""The version of the settings format, which a file may state as `version`."""
TABLES = ("recording", "policy", "contracts", "gates", "judge")
_PROJECT_MARKS = (FILE_NAME, "pyproject.toml", ".git")
MAX_BYTES = 1 << 20


class SettingsError(ValueError):
    """The message is one line that names the file and the cause."""


class MissingExtra(ImportError):
    """An optional part of harnesstrace is not installed."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{path}: larger than the limit of 1 MiB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise SettingsError(f"{path}: nested too deeply") from None


def find_settings(given: str | os.PathLike[str] | None = None) -> tuple[Path | None, dict[str, Any]]:
    """Read the named settings file, or else the nearest one in the working directory or above it."""
    if named := given or os.environ.get("HARNESSTRACE_CONFIG"):
        return Path(named), _table(Path(named)) or {}
    here = Path.cwd()
    for folder in (here, *here.parents):
        for path in (folder / FILE_NAME, folder / "pyproject.toml"):
            if os.path.isfile(path) and (table := _table(path)) is not None:
                return path, table
        if os.path.exists(folder / ".git"):
            break
    return None, {}


def _table(path: Path) -> dict[str, Any] | None:
    table: Any = read_toml(path)
    if path.name == "pyproject.toml" or "tool" in table:
        table = table["tool"].get("harnesstrace") if isinstance(table.get("tool"), dict) else None
    if not isinstance(table, dict):
        return None
    if table.get("version", FORMAT) != FORMAT:
        raise SettingsError(f"{path}: version {table['version']!r} needs a later harnesstrace")
    return table


def hidden_folder(journal: Path, name: str) -> Path:
    """Create a subfolder of the journal that only its owner can read, and that git ignores."""
    journal.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := journal / name).mkdir(mode=0o700, exist_ok=True)
    with contextlib.suppress(OSError):  # The disk may be full.
        (folder / ".gitignore").write_text("*\n")
    return folder


def journal_directory(path: Path | None, table: dict[str, Any]) -> Path:
    if named := os.environ.get("HARNESSTRACE_DIR"):
        return Path(named).expanduser()
    named = table.get("recording", {}).get("dir")
    return path.parent / Path(named).expanduser() if path and named else _in_state_folder()


def project_folder() -> Path:
    here = Path.cwd()
    marked = (each for each in (here, *here.parents) if any(os.path.exists(each / mark) for mark in _PROJECT_MARKS))
    return next(marked, here)


def _in_state_folder() -> Path:
    """Return the default journal folder. It is outside the project, away from an agent's `grep` or `git clean`."""
    import platformdirs

    project = project_folder()
    name = f"{project.name[:60]}-{blake2b(os.fsencode(project), digest_size=4).hexdigest()}"
    return platformdirs.user_state_path("harnesstrace", appauthor=False) / name


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def path_matches(path: str, patterns: Iterable[str]) -> bool:
    """Return whether a relative path, or a folder above it, matches one of the globs. `*` crosses slashes."""
    globs = (pattern.replace("\\", "/").removeprefix("./").rstrip("/") for pattern in patterns)
    forms = (form for glob in globs for form in {glob, glob.replace("**/", "")})
    return any(path == form or fnmatchcase(path, form) or fnmatchcase(path, f"{form}/*") for form in forms)
