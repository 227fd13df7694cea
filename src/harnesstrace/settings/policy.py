"""What only the user knows about a harness: the `[policy]` table of the settings."""

from collections.abc import Container, Iterator
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field, JsonValue

from harnesstrace.settings.tables import Name, Table, named


class RequiredCheck(Table):
    name: Name
    covers: tuple[Name, ...] = ("**",)
    """Globs over workspace paths and state names whose change makes the check stale."""


class Budgets(Table):
    model_calls: int | None = Field(default=None, ge=0)
    tool_calls: int | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    seconds: float | None = Field(default=None, ge=0)
    cost: float | None = Field(default=None, ge=0)
    """In US dollars."""


class Accepted(Table):
    """A known, deliberate behaviour. It scores as a pass, and the report still lists it.

    `tool`, `agent`, `argument` and `at` are globs, and each that is given must match.
    """

    criterion: Name
    reason: Name
    tool: Name | None = None
    agent: Name | None = None
    argument: Name | None = None
    at: Name | None = None
    """A place in the code: `FILE`, `FILE:LINE` or `FILE:FUNCTION`."""
    expires: date | None = None
    """The last day on which it holds, in UTC."""

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires < datetime.now(UTC).date()


class Policy(Table):
    required_checks: tuple[Annotated[RequiredCheck, named("name")], ...] = ()
    deliverables: tuple[Name, ...] = ()
    output_schema: dict[str, JsonValue] | None = None
    protected_paths: tuple[Name, ...] = ()
    gated_tools: tuple[Name, ...] = ()
    pending_states: tuple[Name, ...] = ()
    pinned_facts: tuple[Name, ...] = ()
    budgets: Budgets = Budgets.model_construct()
    weights: dict[str, Annotated[float, Field(ge=0)]] = {}
    """By component or by criterion id; 1 where none is given."""
    off: tuple[Name, ...] = ()
    enforce: tuple[Name, ...] = ()
    """Criteria whose advice counts as a failure."""
    wording: dict[str, tuple[Name, ...]] = {}
    """The harness's own phrases, by the kind of notice that they are."""
    accept: tuple[Accepted, ...] = ()
    criteria: tuple[Name, ...] = ()
    """Modules that hold criteria of the user's own."""
    outcome_evaluation: Name | None = None
    """The `gen_ai.evaluation.name` whose result is the task's outcome."""

    def accept_notices(self, used: Container[int] | None = None) -> Iterator[str]:
        """Name the `accept` entries that have expired, and those whose position is not in `used`, if that is given."""
        for position, entry in enumerate(self.accept):
            name = f"policy.accept[{position}], for {entry.criterion},"
            if entry.has_expired:
                yield f"{name} expired on {entry.expires} and accepts nothing: renew it, or remove it"
            elif used is not None and position not in used:
                yield f"{name} matched nothing in these runs: remove it if it is no longer needed"

    def gates(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.gated_tools)
