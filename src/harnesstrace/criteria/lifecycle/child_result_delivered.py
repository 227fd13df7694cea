from typing import Final

from harnesstrace.align.call_views import align_value
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import loss_notice, says_nothing
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.returns import opening_words, presentations
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.dispatches import (
    awaited_result,
    family_of,
    has_a_talking_parent,
    is_a_stage,
    requests_after,
)
from harnesstrace.criteria.requirements import has_view, readable_text, seen
from harnesstrace.criteria.verdicts import Finding, by_wording, failed, no_content, passed, unexplained, unknown
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citable, View
from harnesstrace.runs.model.run import Agent, Shown, ToolCall
from harnesstrace.runs.model.steps import Value
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Content, PartType, text_of

_MAY_BE_USED: Final = "the child's result is in no request, but code may have used it"


def _has_a_result_to_deliver(child: Agent) -> bool:
    if is_a_stage(child):
        return child.ended_quietly and bool(_prose_fields(child))
    return has_a_talking_parent(child) and child.ended_quietly and not child.cancels and bool(requests_after(child))


@criterion("lifecycle/child-result-delivered", Severity.HIGH, on=Agent, when=_has_a_result_to_deliver)
def child_result_delivered(child: Agent) -> Finding:
    """Each subagent's result reaches its parent, as the result of the call that started it.

    A subagent's result is its last reply, whole. In a pipeline, the prose in one agent's structured answer is looked
    for in the requests that follow.

    Fix: match results to calls by id, not by the order in which they finish, and deliver all waiting results before
    each request.
    """
    if not child.is_child:
        return _in_a_later_stage(child)
    answer, found = seen(child.answer, View.RETURNED), presentations(child)
    if not answer.content:
        return passed()
    if (shown := awaited_result(child)) and child.call and (shown.has_call_id or not found):
        return _in_its_call(child, child.call, answer, shown)
    if found:
        for each in found if child.call is None else ():
            readable_text(each.part.content if each.part.type is PartType.TOOL_RESULT else "", child)
        # A short result's words may also be in another child's.
        best = next((each for each in found if align_value(answer, each.part.content).whole), found[0])
        return _as_sent(child, answer, best.part.content, best)
    readable_text(answer.content, child)
    later = requests_after(child)
    expected = child.call or any(presentations(each) or each.deliveries for each in family_of(child))
    can_be_found = answer.type is not ValueType.OBJECT and opening_words(child)[0] and has_view(later[0], View.SHOWN)
    if expected and can_be_found and not child.run.source and later[-1].agent.finished:
        return failed(
            "a child's result never reached its parent", child, later[0].cite_request(), about=(child, child.call)
        )
    return unknown(_MAY_BE_USED, child)


def _prose_fields(stage: Agent) -> list[str]:
    """Return the fields of a structured answer that are written for a reader, and are not labels for the code."""
    data = loads_or(str(stage.answer.content)) if stage.answer and stage.answer.type is not ValueType.TEXT else None
    return [leaf for leaf in leaves(data) if isinstance(leaf, str) and " " in leaf]


def _in_a_later_stage(stage: Agent) -> Finding:
    later = requests_after(stage)
    if any(contains(text_of(request.added), field) for request in later for field in _prose_fields(stage)):
        return passed()
    return unknown(_MAY_BE_USED, stage, later[0].cite_request())


def _in_its_call(child: Agent, call: ToolCall, answer: Value, shown: Shown) -> Finding:
    found = align_value(answer, shown.content)
    if found.fate is Fate.UNSEEN:
        return no_content(child)
    if not found.whole and shown.has_call_id and len(call.children) == 1 and _is_a_siblings(child, shown):
        return failed("a child's result was bound to another dispatch", child, shown, about=(child, call))
    if found.arrived:
        return _as_sent(child, answer, shown.content, shown)
    if presentations(child):
        return passed()
    for earlier in child.requests[:-1]:
        if earlier.text and align(earlier.text, shown.content).whole:
            message = "the parent was shown an earlier reply of the child, and not its last"
            return failed(message, earlier, child, shown, about=(child, call))
    is_empty = says_nothing(call, str(shown.content)) and not says_nothing(call, str(answer.content))
    if is_empty or (has_failed(call) and phrase("program_error").search(str(shown.content))):
        return failed("a child's result never reached its parent", child, shown, about=(child, call))
    return unexplained("the parent was shown other words than the child returned", child, shown, about=(child, call))


def _is_a_siblings(child: Agent, shown: Shown) -> bool:
    owners = _presented_in(family_of(child)[0]).get(shown.content, ())
    return any(each.call is not child.call for each in owners)


@once
def _presented_in(eldest: Agent) -> dict[Content, list[Agent]]:
    """Map each text that the parent was shown to the children whose results it holds."""
    found: dict[Content, list[Agent]] = {}
    for child in family_of(eldest):
        for each in presentations(child):
            found.setdefault(each.part.content, []).append(child)
    return found


def _as_sent(child: Agent, answer: Value, text: Content, shown: Citable) -> Finding:
    found, about = align_value(answer, text), (child, child.call)
    if found.whole or found.fate is Fate.PROJECTED:
        return passed()
    if found.fate is Fate.CHANGED:
        return failed("a child's result was changed on its way to its parent", child, shown, about=about)
    if found.fate is not Fate.CUT:
        return unexplained("the parent was shown other words than the child returned", child, shown, about=about)
    says = loss_notice(child.call or ToolCall(name=child.name, agent=child), found)
    doubt = "the child's result was cut, and it is unclear whether the words around it say so"
    return by_wording(says, "a child's result was cut without a notice", doubt, child, shown, about=about)
