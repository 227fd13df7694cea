"""What the criteria about a growing history share."""

from harnesstrace.align.edits import Edit, changed_hands, edit_of
from harnesstrace.align.notices.wording import wording_of
from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.requirements import MissingEvidence, require, seen
from harnesstrace.criteria.verdicts import no_content
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.semconv import ContextKind
from harnesstrace.wire.messages import Message, PartType, parts_of


def was_trimmed(request: ModelCall) -> bool:
    """Return whether the request drops part of the same agent's previous request."""
    if request.previous is None:
        return False
    require(request, View.SHOWN)
    return edit_of(request) is not None and not changed_hands(request)


def trim_of(request: ModelCall) -> Edit:
    edit = seen(edit_of(request), View.SHOWN)
    if edit.unseen:
        raise MissingEvidence(no_content(request.cite_request()))
    return edit


def both_sides(request: ModelCall, lost: list[Message]) -> tuple[Citation, Citation]:
    previous = seen(request.previous, View.SHOWN)
    return previous.cite_request(lost[:20]), request.cite_request(request.history.between(0, 6))


def was_summarised(request: ModelCall) -> bool:
    """Return whether a recorded step, the provider or the harness's own note shows a summary here."""
    since = request.previous.start if request.previous else 0
    steps = (step for step in reversed(request.agent.context_steps) if step.kind == ContextKind.SUMMARY)
    if any(since <= step.end <= request.start for step in steps):
        return True
    edit = edit_of(request)
    if edit and any(wording_of(request.run).tells(str(note), "summary") for note in edit.notes):
        return True
    return any(True for _ in parts_of(request.added, PartType.COMPACTION))


def starts_afresh(request: ModelCall) -> bool:
    """Return whether the request opens a turn with none of the conversation's earlier replies."""
    previous = request.previous
    if previous is None or not opens_turn(request) or holds_a_reply(request):
        return False
    return bool(previous.reply) or holds_a_reply(previous)


def holds_a_reply(request: ModelCall) -> bool:
    return any(message.role == "assistant" for message in request.history)
