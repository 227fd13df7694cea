from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.notices.wording import informative_words, is_english, wording_of
from harnesstrace.align.returns import opening_words, presentations
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.dispatches import family_of, has_a_talking_parent, is_in_own_call
from harnesstrace.criteria.requirements import readable_text, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent
from harnesstrace.wire.messages import PartType


def _was_presented(child: Agent) -> bool:
    if not has_a_talking_parent(child) or child.answer is None:
        return False
    readable_text(child.answer.content, child)
    return bool(presentations(child))


@criterion("lifecycle/child-result-once", Severity.MEDIUM, on=Agent, when=_was_presented)
def child_result_once(child: Agent) -> Finding:
    """A subagent's result is delivered once, or a second delivery is marked as a repeat.

    A parent acts again on each report that looks new.

    Fix: give each result an id, and drop or label a second delivery of it.
    """
    # A result that the parent fetched again with a tool is the parent's own doing.
    pushed = [each for each in presentations(child) if each.part.type is PartType.TEXT or is_in_own_call(child, each)]
    pushed = [each for each in pushed if not trim_at(each.request)]
    if len(pushed) < 2 or len(pushed) <= _children_that_say_the_same(child):
        return passed()
    answer = seen(child.answer, View.RETURNED).content
    labels = [text_around(str(each.part.content), answer) for each in pushed]
    if any(wording_of(child.run).tells(label, "repeat") for label in labels[1:]):
        return passed()
    if set(informative_words(labels[1])) - set(informative_words(labels[0])) and not is_english(labels[1]):
        return unknown("it is unclear whether the second delivery is marked as a repeat", child, *pushed[:2])
    if len(child.deliveries) > 1 or len("".join(opening_words(child)[0])) >= ANCHOR:
        return failed("one result was presented twice, as if it were new", child, *pushed[:2])
    return unknown("the result is too short to tell a repeat from chance", child)


def _children_that_say_the_same(child: Agent) -> int:
    parts, opening = {found.part for found in presentations(child)}, set(opening_words(child)[0])
    sharing = (other for other in family_of(child) if any(found.part in parts for found in presentations(other)))
    return sum(opening <= set(opening_words(other)[0]) for other in sharing)
