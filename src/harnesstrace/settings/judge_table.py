"""The `[judge]` table: a model as judge, and its rubrics."""

from typing import Literal

from pydantic import Field

from harnesstrace.settings.tables import Name, Table


class Rubric(Table):
    id: str = Field(pattern=r"^[\w-]+/[\w-]+$")
    """`component/name`, or `agent/name` for the agent layer."""
    text: Name
    tool: Name | None = None
    """A glob: the judge is asked about each call of these tools. Without it, about the run's answer."""
    containing: Name | None = None
    """The judge is only asked where the evidence holds this text."""
    severity: Literal["high", "medium", "low"] = "medium"
    fix: str = ""


class JudgeSettings(Table):
    base_url: str = Field(pattern=r"^https?://")
    model: Name
    api_key_env: Name | None = None
    """The variable that holds the key. Without it, no key is sent."""
    undecided: bool = True
    """Ask about what the built-in rules could not decide from evidence that is there."""
    timeout: float = Field(default=60, gt=0)
    rubrics: tuple[Rubric, ...] = ()
