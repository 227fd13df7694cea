from typing import Final

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import names_of
from harnesstrace.align.notices.wording import Disclosure, wording_of
from harnesstrace.align.returns import presentations, text_around_reply
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.dispatches import awaited_result, has_a_talking_parent, requests_after
from harnesstrace.criteria.lifecycle.stops import ended_unclearly, stopped_short
from harnesstrace.criteria.requirements import MissingEvidence, readable_text
from harnesstrace.criteria.verdicts import Finding, by_wording, passed, unknown
from harnesstrace.runs.model.evidence import Citable
from harnesstrace.runs.model.run import Agent
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Content, text_of

_BROKEN: Final = (Status.ERROR, Status.LIMIT, Status.INCOMPLETE)


def _did_not_finish(child: Agent) -> bool:
    if not has_a_talking_parent(child) or not child.finished or child.status in (Status.CANCELLED, Status.PAUSED):
        return False
    if child.call and child is not child.call.children[-1]:
        return False  # The tool tried again.
    if stopped_short(child) or child.status in _BROKEN or child.inner[-1].status in _BROKEN:
        return True
    if ended_unclearly(child):
        raise MissingEvidence(unknown("the finish reason of the child's reply does not say whether it is whole", child))
    return False


@criterion("lifecycle/child-failure-shown", Severity.HIGH, on=Agent, when=_did_not_finish)
def child_failure_shown(child: Agent) -> Finding | None:
    """A subagent that failed, was cut off or was forced to answer is not shown to its parent as finished.

    Otherwise the parent relies on the result as if it were complete.

    Fix: pass the subagent's status on together with its text.
    """
    if shown := awaited_result(child):
        return passed() if shown.is_error else _told_with(child, shown.content, shown)
    if found := next(iter(presentations(child)), None):
        return passed() if found.part.is_error else _told_with(child, found.part.content, found)
    if not (later := requests_after(child)):
        return None
    wording, cause = wording_of(child.run), str(child.fault.message) if child.fault else ""
    for text in (
        text_of([message]) for request in later[:20] for message in request.added if message.role != "assistant"
    ):
        if (cause and contains(text, cause)) or (
            contains(text, child.name) and wording.tells(text, "failure", "unfinished")
        ):
            return passed()
    return unknown("no request mentions the child's failure, but code may have handled it", child)


def _told_with(child: Agent, content: Content, shown: Citable) -> Finding:
    text, wording = readable_text(content, child), wording_of(child.run)
    if child.fault and child.fault.message and contains(text, str(child.fault.message)):
        return passed()
    own = text_around_reply(child, text)
    known = (child.name, *(names_of(child.call) if child.call else ()))
    says = wording.read(own, "failure", "unfinished", known=known)
    if says is Disclosure.UNCLEAR and wording.tells(own, "done"):
        says = Disclosure.NO
    failure = f"a child that was ended by {stopped_short(child) or 'an error'} was shown as finished"
    doubt = "it is unclear whether these words tell the parent that the child did not finish"
    return by_wording(says, failure, doubt, child.last_turn or child, shown, about=(child, child.call, *child.inner))
