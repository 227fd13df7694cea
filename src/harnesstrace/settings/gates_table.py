"""The `[gates]` table: what CI asks of a report."""

from typing import Annotated, Final, Literal

from pydantic import Field

from harnesstrace.settings.tables import Name, Table

Points = Annotated[float, Field(ge=0, le=100)]
Share = Annotated[float, Field(ge=0, le=1)]
LEAST_COVERAGE: Final = 0.8
"""The default coverage gate. With more than one verdict in five undecided, a score would be mostly a guess."""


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

    @property
    def least_coverage(self) -> float:
        """The coverage below which there is no score."""
        return LEAST_COVERAGE if self.coverage is None else self.coverage
