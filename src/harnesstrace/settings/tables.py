"""What the tables of the settings file are built from."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def named(field: str) -> BeforeValidator:
    """Let a plain string stand for a table with this one field."""
    convert: Callable[[Any], Any] = lambda value: {field: value} if isinstance(value, str) else value  # noqa: E731
    return BeforeValidator(convert)
