from typing import Final

from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import names_of
from harnesstrace.align.notices.wording import Disclosure, is_english, wording_of
from harnesstrace.align.returns import presentations, text_around_reply
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.dispatches import awaited_result, has_a_talking_parent, is_a_stage, requests_after
from harnesstrace.criteria.lifecycle.stops import ended_unclearly, stopped_short
from harnesstrace.criteria.requirements import MissingEvidence, readable_text
from harnesstrace.criteria.verdicts import Finding, by_wording, passed, unknown
from harnesstrace.runs.model.evidence import Citable
from harnesstrace.runs.model.run import Agent
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Content, text_of

_BROKEN: Final = (Status.ERROR, Status.LIMIT, Status.INCOMPLETE)
_MOST_LATER: Final = 20
"""The requests in which a failure is looked for. This keeps a run with many failed children linear."""
_DOUBT: Final = "it is unclear whether these words tell the parent that the child did not finish"


def _did_not_finish(child: Agent) -> bool:
    if child.status is Status.ERROR and is_a_stage(child):
        return bool(_results_beside(child))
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

    Otherwise the parent relies on the result as if it were complete. Likewise, where several agents work side by side
    and one fails, the request that gathers the others' results says that one is missing.

    Fix: pass the subagent's status on together with its text.
    """
    if not child.is_child:
        return _among_the_others(child)
    if shown := awaited_result(child):
        return passed() if shown.is_error else _told_with(child, shown.content, shown)
    if found := next(iter(presentations(child)), None):
        return passed() if found.part.is_error else _told_with(child, found.part.content, found)
    if not (later := requests_after(child)):
        return None
    wording, cause = wording_of(child.run), str(child.fault.message) if child.fault else ""
    for text in (
        text_of([message])
        for request in later[:_MOST_LATER]
        for message in request.added
        if message.role != "assistant"
    ):
        if (cause and contains(text, cause)) or (
            contains(text, child.name) and wording.tells(text, "failure", "unfinished")
        ):
            return passed()
    return unknown("no request mentions the child's failure, but code may have handled it", child)


def _results_beside(stage: Agent) -> list[str]:
    """Return the answers of the same agent on other tasks, unless this task was done in another try."""
    siblings = stage.parent.agents if stage.parent else []
    done = [each for each in siblings if each.name == stage.name and each.ended_quietly and each.answer]
    if any(each.input == stage.input for each in done):
        return []
    beside = (each.answer for each in done if each.start < stage.end and stage.start < each.end)
    return [readable_text(answer.content, stage) for answer in beside if answer]


def _among_the_others(stage: Agent) -> Finding | None:
    results, cause = _results_beside(stage), str(stage.fault.message) if stage.fault else ""
    for request in requests_after(stage):
        text = text_of(message for message in request.added if message.role != "assistant")
        if not any(result and contains(text, result) for result in results):
            continue
        own = text_around(text, *results)
        if (cause and contains(own, cause)) or wording_of(stage.run).tells(own, "failure", "unfinished", "empty"):
            return passed()
        says = Disclosure.NO if is_english(own) and not contains(own, str(stage.input)) else Disclosure.UNCLEAR
        failure = "one of several agents failed, and the others' results were passed on as if they were all"
        return by_wording(says, failure, _DOUBT, stage, request.cite_request())
    return None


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
    return by_wording(says, failure, _DOUBT, child.last_turn or child, shown, about=(child, child.call, *child.inner))
