from collections.abc import Iterator

from harnesstrace.align.turns import changed_hands
from harnesstrace.criteria.accounting import in_the_history, unread_requests
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, passed
from harnesstrace.provenance.graph import hops_of
from harnesstrace.runs.model.run import Run

_ID = "context/instructions-retained"


@criterion(_ID, Severity.HIGH, when=hops_of, yields_to=("context/resume-faithful", "context/summary-sound"))
def instructions_retained(run: Run) -> Iterator[Finding]:
    """Trimming keeps the system prompt, the current task and the user's corrections to it, in order.

    They are the oldest messages, so a window that keeps the newest drops them first.

    Fix: pin the system prompt and the user's messages, and trim around them.
    """
    yield from in_the_history(run, _ID)
    yield from unread_requests(run)
    yield from (passed() for hop in hops_of(run) if hop.lost and not changed_hands(hop.call))
