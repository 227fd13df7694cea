"""Allowances for a recording that may be wrong itself."""

from harnesstrace.provenance.allowances.definition import (
    CHANGES,
    COPIES,
    ORDERS,
    RECASTS,
    TURN_LOSSES,
    B,
    Evidence,
    allowance,
    hop_of,
)
from harnesstrace.provenance.breaches import End, Violation


@allowance(*COPIES, doubt="a span that was lost may have had the same reply")
def lost_spans(violation: Violation) -> Evidence | bool:
    """Spans of the run or its conversation were lost."""
    run = violation.agent.run
    return Evidence.UNSEEN if run.lost or run.past_has_gaps else False


@allowance(
    *ORDERS,
    *CHANGES,
    *RECASTS,
    B.RESULT_MOVED,
    B.REPLY_LOST,
    B.COMMENT_LOST,
    B.REPLY_PASSED_OVER,
    doubt="a tracer may have done this",
)
def second_hand(violation: Violation) -> Evidence | bool:
    """The requests are another tracer's or a transcript's account, which may differ from what was sent."""
    if not hop_of(violation).call.second_hand:
        return False
    return (
        Evidence.UNSEEN if violation.breach.end is End.FINDING and violation.breach is not B.REPLY_PASSED_OVER else True
    )


@allowance(*TURN_LOSSES, doubt="the recording ends before the framework's settings were written")
def unfinished_run(violation: Violation) -> Evidence | bool:
    """The framework's agent never ended, so its window may not have been recorded."""
    return Evidence.UNSEEN if violation.agent.framework and not violation.agent.finished else False
