from collections.abc import Iterator

from harnesstrace.criteria.accounting import in_the_history, unread_requests
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding
from harnesstrace.provenance.graph import hops_of
from harnesstrace.runs.model.run import Run

_ID = "context/turns-retained"


@criterion(
    _ID,
    Severity.LOW,
    when=hops_of,
    advice=True,
    yields_to=("context/resume-faithful", "context/history-valid", "context/summary-sound"),
)
def turns_retained(run: Run) -> Iterator[Finding]:
    """When old turns or their tool calls are dropped, a note says so.

    Keeping only recent turns is a common choice. But without a note, the model cannot know that the user told it more,
    or where an earlier answer came from.

    Fix: leave a short note or a summary where the old turns were.
    """
    yield from in_the_history(run, _ID)
    yield from unread_requests(run)
