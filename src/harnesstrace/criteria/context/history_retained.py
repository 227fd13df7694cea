from harnesstrace.align.turns import lost_of_this_turn
from harnesstrace.align.wording import Says
from harnesstrace.criteria.context.trims import both_sides, trim_of, was_trimmed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.whole_run import ModelCall
from harnesstrace.wire.messages import PartType


def _was_trimmed_within_a_turn(request: ModelCall) -> bool:
    return not request.resumed and was_trimmed(request) and bool(trim_of(request) and lost_of_this_turn(request))


@criterion(
    "context/history-retained",
    Severity.MEDIUM,
    on=ModelCall,
    when=_was_trimmed_within_a_turn,
    yields_to=(
        "context/instructions-retained",
        "context/compaction-faithful",
        "context/history-valid",
        "context/summary-sound",
    ),
)
def history_retained(request: ModelCall) -> Finding:
    """A turn's earlier messages are still in the next request, or their removal is marked there.

    A model that is not told of a gap repeats its work, or contradicts it.

    Fix: leave a short note where messages were removed.
    """
    edit = trim_of(request)
    if edit.says is Says.SO:
        return passed()
    lost = lost_of_this_turn(request)
    sides = both_sides(request, lost)
    # Text in the user's role may be the harness's own, such as context that it fetched for one step.
    only_user_text = all(each.role == "user" and each.parts[0].type is PartType.TEXT for each in lost)
    if edit.says is Says.UNCLEAR or only_user_text:
        return unknown("messages were rewritten, and it is unclear whether the new text says so", *sides)
    return failed(f"{len(lost)} earlier messages were removed without a mark", *sides)
