from collections.abc import Iterator

from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.accounting import in_the_history, unread_requests
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run

_ID = "context/nothing-repeated"


def _has_a_later_turn(run: Run) -> bool:
    return any(each.previous and opens_turn(each) for each in run.model_calls)


@criterion(_ID, Severity.MEDIUM, when=_has_a_later_turn, invariant=True, needs=View.SHOWN)
def nothing_repeated(run: Run) -> Iterator[Finding]:
    """The harness does not add the same prompt, tool or message to a request again and again.

    Each copy costs tokens in every request, and the model may read it as a second instruction. Short reminders, and a
    user who says something twice, are allowed.

    Fix: keep the history in one place, add to it only what is new, and build the prompt anew for each request.
    """
    yield from in_the_history(run, _ID)
    yield from unread_requests(run)
    yield passed()
