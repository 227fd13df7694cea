"""The settings of an analysis, with errors that name the key and the likely typo."""

import json
import os
import typing
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from harnesstrace.settings.contracts import Contract
from harnesstrace.settings.gates_table import Gates
from harnesstrace.settings.judge_table import JudgeSettings
from harnesstrace.settings.policy import Policy
from harnesstrace.settings.recorder import check_table
from harnesstrace.settings.settings_file import SettingsError, did_you_mean, find_settings, journal_directory
from harnesstrace.settings.tables import Table


class Settings(Table):
    """Defaults are not validated, since building a validator slows every start."""

    version: Literal[1] = 1
    policy: Policy = Policy.model_construct()
    contracts: tuple[Contract, ...] = ()
    gates: Gates = Gates.model_construct()
    judge: JudgeSettings | None = None
    recording: dict[str, Any] = {}


class Project(typing.NamedTuple):
    """Settings, and the places that follow from their file's."""

    settings: Settings
    folder: Path
    journal: Path
    file: Path | None = None
    redact: tuple[str, ...] = ()


def load_project(config: str | os.PathLike[str] | None = None) -> Project:
    path, table = find_settings(config)
    folder = path.parent if path else Path()
    recording = check_table(table.get("recording", {}), path)
    policy = table.get("policy")
    if isinstance(policy, dict) and isinstance(policy.get("output_schema"), str):
        policy["output_schema"] = _schema(folder / policy["output_schema"], path)
    try:
        settings = Settings.model_validate(table) if table else Settings.model_construct()
    except ValidationError as error:
        raise SettingsError(f"{path}: {explained(error, Settings)}") from None
    if settings.policy.output_schema is not None:
        _check_schema(settings.policy.output_schema, path)
    return Project(settings, folder.absolute(), journal_directory(path, table), path, recording.redact)


def _schema(file: Path, where: Path | None) -> Any:
    try:
        return json.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"{where}: policy.output_schema: cannot read {file}: {error}") from None


def _check_schema(schema: dict[str, Any], where: Path | None) -> None:
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise SettingsError(f"{where}: policy.output_schema: not a valid JSON Schema: {error.message[:200]}") from None


def explained(error: ValidationError, model: type[BaseModel]) -> str:
    """Describe the most useful error. An unknown key comes first, since a misspelt key also shows as missing."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    if first["type"] == "tuple_type":
        return f"{key}: should be a list, as in [...]"
    if first["type"] != "extra_forbidden":
        return f"{key}: {first['msg'].removeprefix('Value error, ')}"
    for part in first["loc"][:-1]:
        model = model if isinstance(part, int) else next(_models(model.model_fields[part].annotation), model)
    word = str(first["loc"][-1])
    homes = [
        table
        for table, kind in (("policy", Policy), ("gates", Gates))
        if word in kind.model_fields and kind is not model
    ]
    return f"{key}: unknown key" + (
        f"; it belongs under [{homes[0]}]" if homes else did_you_mean(word, model.model_fields)
    )


def _models(annotation: Any) -> typing.Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)
