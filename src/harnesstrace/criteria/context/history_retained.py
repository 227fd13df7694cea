from collections.abc import Iterator

from harnesstrace.criteria.accounting import in_the_history, unread_requests
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding
from harnesstrace.provenance.graph import hops_of
from harnesstrace.runs.model.run import Run

_ID = "context/history-retained"


@criterion(
    _ID,
    Severity.MEDIUM,
    when=hops_of,
    yields_to=(
        "context/instructions-retained",
        "context/compaction-faithful",
        "context/history-valid",
        "context/summary-sound",
    ),
)
def history_retained(run: Run) -> Iterator[Finding]:
    """Within a turn, earlier messages stay in the next request, in order, or a note says that they were removed.

    A model that is not told of a gap repeats its work, or contradicts it.

    Fix: leave a short note where messages were removed.
    """
    yield from in_the_history(run, _ID)
    yield from unread_requests(run)
