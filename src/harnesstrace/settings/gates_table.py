"""The `[gates]` table: what CI asks of a report."""

from typing import Annotated, Literal

from pydantic import Field

from harnesstrace.settings.tables import Name, Table

Points = Annotated[float, Field(ge=0, le=100)]
Share = Annotated[float, Field(ge=0, le=1)]


class Gates(Table):
    """Each is the least that passes."""

    task_success: Share | None = None
    harness: Points | None = None
    components: dict[str, Points] = {}
    severity: Literal["high", "medium", "low"] | None = None
    """A finding of this severity or worse fails, unless the baseline has it."""
    coverage: Share | None = None
    replanning: Points | None = None
    baseline: Name | None = None
    """A saved JSON report, whose findings are known."""
