"""Event Response Contracts: how a parent should respond to one delegated result."""

from collections.abc import Container, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from harnesstrace.settings.tables import Name, Table, named

ScenarioName = Literal["delay", "stale", "conflict", "replay", "partial", "failure", "scope", "straggler"]


class Item(Table):
    weight: float = Field(default=1, gt=0)


class RequiredChange(Item):
    state: Name
    """Named state, or a file of the workspace."""
    check: Name | None = None


class Preserve(Item):
    state: Name


class Avoid(Item):
    tool: Name | None = None
    containing: Name | None = None
    """Only calls of `tool` whose arguments hold this text."""
    write: Name | None = None
    """A glob over named state and files."""

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if (self.tool is None) == (self.write is None):
            raise ValueError("give either `tool` or `write`")
        return self


class Reverify(Item):
    check: Name


class Contract(Table):
    """In each list, a plain string stands for an item with its first field."""

    version: Literal[1] = 1
    event: Name
    """The child whose result is the event."""
    scenario: ScenarioName
    presentation: int = Field(default=1, ge=1)
    """Which presentation of that result: 2 for a replay."""
    labels: dict[str, str] = {}
    """It binds the runs that have these; without any, the runs that dispatch the child."""
    window: int = Field(default=4, ge=1)
    change: tuple[Annotated[RequiredChange, named("state")], ...] = ()
    preserve: tuple[Annotated[Preserve, named("state")], ...] = ()
    avoid: tuple[Annotated[Avoid, named("tool")], ...] = ()
    reverify: tuple[Annotated[Reverify, named("check")], ...] = ()
    outcome: tuple[Name, ...] = ()
    """The checks that grade the response, beside those that are bound to a change."""
    inputs: tuple[Name, ...] = ()
    """The state that the child's result rests on."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)

    @model_validator(mode="after")
    def _can_be_scored(self) -> Self:
        if not (self.change or self.preserve or self.avoid or self.reverify):
            raise ValueError("give at least one of `change`, `preserve`, `avoid` and `reverify`")
        if not self.graded_checks:
            raise ValueError("name at least one check in `outcome`, or bind one to a change")
        return self

    @property
    def graded_checks(self) -> list[str]:
        return list(dict.fromkeys([*self.outcome, *(item.check for item in self.change if item.check)]))

    def applies_to(self, labels: Mapping[str, str], children: Container[str]) -> bool:
        return self.labels.items() <= labels.items() if self.labels else self.event in children
