"""The settings of a recording process: arguments, then variables, then the `[recording]` table.

On privacy there is no such order: the stricter setting wins, wherever it stands.
"""

import contextlib
import itertools
import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harnesstrace.settings.settings_file import TABLES, SettingsError, did_you_mean, find_settings, journal_directory

CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_MODES = {"NO_CONTENT": False, "FALSE": False, "SPAN_ONLY": True, "SPAN_AND_EVENT": True, "TRUE": True}
INHERITED_VARIABLE = "HARNESSTRACE_PRIVACY"
"""A process that is stricter than the defaults sets it for its children."""
PROBE_VARIABLE = "HARNESSTRACE_PROBE_FOLDER"
REDACT_SETS = ("+email", "+phone", "+card")
_PRIVACY = ("content", "journal", "redact")
_SCALARS = ("journal", "content", "full_history", "find_tools", "workspace", "journal_max_mb", "journal_max_days")
_KEYS = ("dir", "redact", "tools", *_SCALARS)


class RecordingSettings(Struct, kw_only=True):
    """Validated with msgspec, since importing pydantic would double the cost of `instrument()`."""

    dir: str = ""
    journal: bool = True
    content: bool | None = None
    """None: content in the journal, digests elsewhere. True or False: content everywhere, or nowhere."""
    full_history: bool = False
    find_tools: bool = True
    tools: dict[str, Annotated[str, Meta(pattern=r"^[\w.]+:[\w.<>]+$")]] = {}
    """By a tool's name, its function as `module:function`."""
    redact: tuple[str, ...] = ()
    workspace: str | None = None
    journal_max_mb: Annotated[float, Meta(gt=0)] = 1024
    journal_max_days: Annotated[float, Meta(gt=0)] | None = None
    deliverables: tuple[str, ...] = ()
    """From the policy: these are looked for at the end of each run."""
    watch: tuple[str, ...] = ()
    """From the policy: changes to these are recorded even where no workspace is declared."""
    only_watched: bool = False
    preserved: tuple[str, ...] = ()
    """From the contracts: names that may be files."""


def check_table(table: Any, where: object) -> RecordingSettings:
    for key in table if isinstance(table, dict) else ():
        if key not in _KEYS:
            raise SettingsError(f"{where}: recording.{key}: unknown key{did_you_mean(key, _KEYS)}")
    try:
        settings = msgspec.convert(table, RecordingSettings, strict=False)
        for pattern in settings.redact:
            if not pattern.startswith("+"):
                re.compile(pattern)
            elif pattern not in REDACT_SETS:
                sets = ", ".join(REDACT_SETS)
                raise SettingsError(f"{where}: recording.redact: there is no set {pattern!r}; the sets are {sets}")
    except (msgspec.ValidationError, re.error) as error:
        raise SettingsError(f"{where}: recording: {error}") from None
    return settings


def load(given: dict[str, Any]) -> RecordingSettings:
    """Merge the arguments, the variables and the settings file. Raises `SettingsError`."""
    path, table = find_settings()
    filed = check_table(table.get("recording", {}), path)
    _refuse_strays(table, path)
    values = dict(table.get("recording", {}))
    if path and filed.workspace:
        values["workspace"] = str(path.parent / filed.workspace)
    values["dir"] = str(journal_directory(path, table))
    sources = [values, _from_variables(), _inherited(), given]
    settings = check_table({key: value for source in sources for key, value in source.items()}, "settings")
    if os.environ.get(PROBE_VARIABLE):
        sources = []  # The texts are the probe's own, in a journal of its own.
        settings.content, settings.journal, settings.dir = True, True, os.environ["HARNESSTRACE_DIR"]
    for source in sources:
        tighten(settings, source)
    if sources and (mode := os.environ.get(CAPTURE_VARIABLE, "").strip().upper()):
        if settings.content is None:
            settings.content = _CONTENT_MODES.get(mode)
        tighten(settings, {"content": _CONTENT_MODES.get(mode)})
    settings.dir = os.path.abspath(settings.dir)
    policy = table.get("policy")
    if path and isinstance(policy, dict):
        settings.deliverables = _texts(policy.get("deliverables"))
        settings.watch = settings.deliverables + _texts(policy.get("protected_paths"))
        if settings.watch and not settings.workspace:
            settings.workspace, settings.only_watched = str(path.parent), True
    contracts = [each for each in table.get("contracts", ()) if isinstance(each, dict)]
    items = [item for each in contracts for item in each.get("preserve", ())]
    settings.preserved = _texts([item.get("state") if isinstance(item, dict) else item for item in items])
    settings.workspace = settings.workspace and str(Path(settings.workspace).expanduser().resolve())
    return settings


def _refuse_strays(table: dict[str, Any], where: object) -> None:
    """Reject a misspelt table or a misplaced key, since it may be the setting that should keep a secret out."""
    for name, value in table.items():
        if name not in (*TABLES, "version"):
            hint = "; it belongs under [recording]" if name in _KEYS else did_you_mean(name, TABLES)
            raise SettingsError(f"{where}: {name}: unknown key{hint}")
        for key in _PRIVACY if name != "recording" and isinstance(value, dict) else ():
            if key in value:
                raise SettingsError(f"{where}: {name}.{key}: unknown key; it belongs under [recording]")


def _from_variables() -> dict[str, Any]:
    return {key: value for key in _SCALARS if (value := os.environ.get(f"HARNESSTRACE_{key.upper()}"))}


def _inherited() -> dict[str, Any]:
    try:
        return msgspec.json.decode(os.environ.get(INHERITED_VARIABLE) or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        raise SettingsError(f"{INHERITED_VARIABLE} is not a JSON object") from None


def privacy_of(settings: RecordingSettings) -> dict[str, Any]:
    """Return the privacy settings that are stricter than the defaults."""
    stricter = {key: False for key in ("content", "journal") if getattr(settings, key) is False}
    return stricter | ({"redact": settings.redact} if settings.redact else {})


def tighten(settings: RecordingSettings, values: dict[str, Any]) -> None:
    """Apply those of the values that are stricter than the settings. Raises `SettingsError`."""
    other = check_table({key: values[key] for key in _PRIVACY if key in values}, "settings")
    if other.content is False or ("content" in values and other.content is None and settings.content):
        settings.content = other.content
    settings.journal = settings.journal and other.journal
    settings.redact = tuple(dict.fromkeys((*settings.redact, *other.redact)))


def safest(given: dict[str, Any]) -> RecordingSettings:
    """Return a fallback for broken settings: no content, and no journal if any readable source turns it off."""
    path = None
    filed: dict[str, Any] = {}
    with contextlib.suppress(SettingsError):
        path, table = find_settings()
        filed = table["recording"] if isinstance(table.get("recording"), dict) else {}
    named = {"recording": {"dir": filed["dir"]}} if isinstance(filed.get("dir"), str) else {}
    settings = RecordingSettings(dir=os.path.abspath(given.get("dir") or journal_directory(path, named)), content=False)
    sources = [filed, _from_variables(), given]
    with contextlib.suppress(SettingsError):
        sources.append(_inherited())
    for source, key in itertools.product(sources, ("journal", "redact")):
        with contextlib.suppress(SettingsError, KeyError):
            tighten(settings, {key: source[key]})
    return settings


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(item for item in value if isinstance(item, str)) if isinstance(value, list) else ()
