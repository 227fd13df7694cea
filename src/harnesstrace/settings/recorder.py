"""The settings of a recording process: arguments, then variables, then the `[recording]` table."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harnesstrace.settings.settings_file import SettingsError, did_you_mean, find_settings, journal_directory

CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_MODES = {"NO_CONTENT": False, "FALSE": False, "SPAN_ONLY": True, "SPAN_AND_EVENT": True, "TRUE": True}
_SCALARS = ("journal", "content", "full_history", "workspace", "journal_max_mb")


class RecordingSettings(Struct, kw_only=True):
    """Validated with msgspec, since importing pydantic would double the cost of `instrument()`."""

    dir: str = ""
    journal: bool = True
    content: bool | None = None
    """None: content in the journal, digests elsewhere. True or False: content everywhere, or nowhere."""
    full_history: bool = False
    redact: tuple[str, ...] = ()
    workspace: str | None = None
    journal_max_mb: Annotated[float, Meta(gt=0)] = 1024
    deliverables: tuple[str, ...] = ()
    """From the policy: these are looked for at the end of each run."""
    watch: tuple[str, ...] = ()
    """From the policy: changes to these are recorded even where no workspace is declared."""
    only_watched: bool = False
    preserved: tuple[str, ...] = ()
    """From the contracts: names that may be files."""


def check_table(table: Any, where: object) -> RecordingSettings:
    known = ("dir", "redact", *_SCALARS)
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise SettingsError(f"{where}: recording.{key}: unknown key{did_you_mean(key, known)}")
    try:
        settings = msgspec.convert(table, RecordingSettings, strict=False)
        for pattern in settings.redact:
            re.compile(pattern)
    except (msgspec.ValidationError, re.error) as error:
        raise SettingsError(f"{where}: recording: {error}") from None
    return settings


def load(given: dict[str, Any]) -> RecordingSettings:
    """Raises `SettingsError`."""
    path, table = find_settings()
    filed = check_table(table.get("recording", {}), path)
    values = dict(table.get("recording", {}))
    if path and filed.workspace:
        values["workspace"] = str(path.parent / filed.workspace)
    values["dir"] = str(journal_directory(path, table))
    if mode := os.environ.get(CAPTURE_VARIABLE, "").strip().upper():
        values["content"] = _CONTENT_MODES.get(mode)
    values |= {key: value for key in _SCALARS if (value := os.environ.get(f"HARNESSTRACE_{key.upper()}"))}
    values |= given
    values["redact"] = (*filed.redact, *given.get("redact", ()))
    settings = check_table(values, "settings")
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


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(item for item in value if isinstance(item, str)) if isinstance(value, list) else ()
