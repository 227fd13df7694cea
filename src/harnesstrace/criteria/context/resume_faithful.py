from collections.abc import Iterator

from harnesstrace.align.turns import changed_hands, may_not_open_turn, opens_or_resumes
from harnesstrace.criteria.accounting import in_the_history
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import require
from harnesstrace.criteria.verdicts import Finding, no_content, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run

_ID = "context/resume-faithful"


def _later_turns(run: Run) -> list[ModelCall]:
    later = (each for each in run.model_calls if each.previous and opens_or_resumes(each))
    return [each for each in later if not changed_hands(each)]


@criterion(
    _ID,
    Severity.HIGH,
    when=lambda run: run.past_unseen or _later_turns(run),
    yields_to=("context/history-valid", "context/nothing-repeated", "lifecycle/effects-once", "context/summary-sound"),
)
def resume_faithful(run: Run) -> Iterator[Finding]:
    """A later turn, or a resumed run, starts with its history intact: same messages, same order, same roles.

    If work is missing from the history, the model does it again or denies having done it. One lost turn may be a user's
    edit, and is an unexplained difference. It is a finding if the session's store shows no edit, or if the turn before
    lost one too. `context/turns-retained` covers the dropping of old turns.

    Fix: save each message as it is made, interrupted calls too, under the conversation's own key and in a store that
    every worker shares. Call `run.edited()` where a user edits or clears the chat.
    """
    if run.past_unseen:
        yield no_content()
    yield from in_the_history(run, _ID)
    for request in _later_turns(run):
        require(request, View.SHOWN)
        yield no_content(request) if may_not_open_turn(request) else passed()
