from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.align.turns import lost_of_this_turn
from harnesstrace.criteria.context.trims import both_sides, trim_of, was_trimmed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import PartType


def _was_trimmed_within_a_turn(request: ModelCall) -> bool:
    return not request.resumed and was_trimmed(request) and bool(trim_of(request) and lost_of_this_turn(request))


def _was_reordered(request: ModelCall) -> bool:
    """Return whether the request puts the model's newest reply before its previous one."""
    previous = request.previous
    if request.appended or previous is None or request.partial or request.resumed or not previous.reply:
        return False
    older = next((each for each in reversed(previous.added) if each.role == "assistant"), None)
    newest = next((each for each in request.added if each.role == "assistant" and each.parts == previous.reply), None)
    if older is None or newest is None:
        return False
    size = len(request.history)
    end = request.history.between(max(0, size - len(previous.added) - len(request.added)), size)
    if [each for each in end if each in (older, newest)] == [older, newest]:
        return False  # As nearly always, which spares a walk through the whole history.
    return [each for each in request.history if each in (older, newest)] == [newest, older] != [older, newest]


@criterion(
    "context/history-retained",
    Severity.MEDIUM,
    on=ModelCall,
    when=lambda request: _was_trimmed_within_a_turn(request) or _was_reordered(request),
    yields_to=(
        "context/instructions-retained",
        "context/compaction-faithful",
        "context/history-valid",
        "context/summary-sound",
    ),
)
def history_retained(request: ModelCall) -> Finding:
    """Within a turn, earlier messages stay in the next request, in order, or a note says that they were removed.

    A model that is not told of a gap repeats its work, or contradicts it.

    Fix: leave a short note where messages were removed.
    """
    if _was_reordered(request):
        return failed("a new reply was put before the earlier ones", request.cite_request(list(request.history)[-6:]))
    edit = trim_of(request)
    if edit.says is Disclosure.YES:
        return passed()
    lost = lost_of_this_turn(request)
    sides = both_sides(request, lost)
    # Text in the user's role may be the harness's own, such as context that it fetched for one step.
    only_user_text = all(each.role == "user" and each.parts[0].type is PartType.TEXT for each in lost)
    if edit.says is Disclosure.UNCLEAR or only_user_text:
        return unknown("messages were rewritten, and it is unclear whether the new text says so", *sides)
    return failed(f"{len(lost)} earlier messages were removed without a mark", *sides)
