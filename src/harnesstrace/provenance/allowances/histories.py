"""Allowances for what a request lost or changed, with evidence in the requests themselves."""

import re
from typing import Final

from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.notices.wording import Disclosure, wording_of
from harnesstrace.align.turns import changed_hands, opens_or_resumes, was_handed_off
from harnesstrace.provenance.allowances.definition import (
    CHANGES,
    EDITS,
    LOSSES,
    PARTS,
    RESUME_LOSSES,
    B,
    Evidence,
    allowance,
    has_its_own_history,
    hop_of,
)
from harnesstrace.provenance.breaches import Violation
from harnesstrace.provenance.items import Edge, ItemKind
from harnesstrace.provenance.marks import was_summarised
from harnesstrace.runs.conversations.earlier_turns import agent_signature
from harnesstrace.wire.messages import size_of

_SUMMARY_SIZE: Final = 200
"""A note that is longer may retell the task."""
_FIGURES: Final = re.compile(r"\d+")


@allowance(*EDITS, B.PROMPT_LOST, B.TASK_LOST, doubt="another agent may have taken over")
def handoff(violation: Violation) -> Evidence | bool:
    """Another agent takes over with its own prompt. It may get a filtered history, but must get the question."""
    hop = hop_of(violation)
    request, previous = hop.call, hop.previous
    if violation.breach is B.TASK_LOST and was_handed_off(request) and len(violation.edges) >= len(hop.tasks):
        return Evidence.DOUBTS if any(item.kind is not ItemKind.PROMPT for item in hop.unsourced) else False
    is_handed_messages = request.resumed and not has_its_own_history(request.agent)
    if not changed_hands(request):
        return is_handed_messages and agent_signature(request) != agent_signature(previous)
    is_only_a_new_prompt = request.tools and request.tools == previous.tools and not was_handed_off(request)
    return Evidence.DOUBTS if is_only_a_new_prompt and not opens_or_resumes(request) else True


@allowance(*LOSSES, *RESUME_LOSSES, doubt="it is unclear whether the new text says so")
def mark(violation: Violation) -> Evidence | bool:
    """A note or a summary in the request tells the model that messages were removed."""
    hop = hop_of(violation)
    # At a turn's start, text in the user's role that is not set off as a note may be the user's own.
    is_old = violation.breach is B.TURNS_ALTERNATE  # The new texts are then older turns that are back.
    notes = (item for item in hop.unsourced if item.content in hop.notes and not is_old)
    may_be_a_mark = violation.breach in LOSSES or any(item.role != "user" or is_set_off(item.text) for item in notes)
    return Evidence.DOUBTS if hop.mark is Disclosure.UNCLEAR and may_be_a_mark else hop.mark is Disclosure.YES


@allowance(*CHANGES, *PARTS, doubt="it is unclear whether the new text says so")
def mask(violation: Violation) -> Evidence | bool:
    """The changed item itself says that something was masked, cut or removed."""
    alignment = violation.edges[0].alignment
    is_the_same_item = alignment.arrived or violation.hop
    if is_the_same_item and wording_of(violation.agent.run).tells(alignment.own_text, "mask", "cut", "removal"):
        return True
    return Evidence.DOUBTS if is_set_off(alignment.own_text) else False


@allowance(B.TASK_LOST, doubt="other text stands in its place, which may or may not keep it")
def retelling(violation: Violation) -> Evidence | bool:
    """A summary may retell the task, and of two texts in the user's role, one may be context for one request."""
    hop, edges = hop_of(violation), violation.edges
    was_given = any(edge.source.content == violation.agent.input for edge in edges)
    may_be_context = len(edges) == len(hop.lost) and len(edges) < len(hop.tasks) and not was_given
    is_reworded = all(edge.target for edge in edges) or any(size_of(note) > _SUMMARY_SIZE for note in hop.notes)
    return Evidence.DOUBTS if may_be_context or is_reworded or was_summarised(hop) else False


@allowance(B.TASK_LOST, B.NOTE_LOST, B.NOTE_CHANGED)
def reminder(violation: Violation) -> bool:
    """Text in the user's role stood last, after a result or the user's own message, for one request only."""
    return all(edge.is_reminder for edge in violation.edges)


@allowance(B.NOTE_LOST, B.NOTE_CHANGED)
def fetched_context(violation: Violation) -> bool:
    """An earlier turn keeps the user's own words, without the context that was put before or around them."""
    if any(edge.is_current for edge in violation.edges):
        return False
    return all(edge.target is None or _is_a_part_of(edge) for edge in violation.edges)


def _is_a_part_of(edge: Edge) -> bool:
    """Tell whether the target is a part of the source that does not break off in mid-line."""
    _, found, after = edge.source.text.rpartition(edge.target.text.strip()) if edge.target else ("", "", "")
    return bool(found) and not after.partition("\n")[0].strip(" .\"'")[:1].isalnum()


@allowance(B.PROMPT_CHANGED)
def rebuilt_prompt(violation: Violation) -> bool:
    """Only the prompt's figures changed, as a clock's do, or a new turn got a prompt with new text in it."""
    (edge,) = violation.edges
    request = hop_of(violation).call
    given = request.agent.given_prompt
    if edge.target and isinstance(given, str) and given in edge.source.text and given not in edge.target.text:
        return False
    if edge.target and _FIGURES.sub("", edge.source.text) == _FIGURES.sub("", edge.target.text):
        return True
    return opens_or_resumes(request) and bool(edge.alignment.own_text.strip())


@allowance(B.ROLE_CHANGED, B.ROLE_CHANGED_ON_RESUME)
def no_system_role(violation: Violation) -> bool:
    """The prompt moves to another role after the provider refused the request, or for another model."""
    hop = hop_of(violation)
    is_the_prompt = all(edge.source.kind is ItemKind.PROMPT for edge in violation.edges)
    return is_the_prompt and (hop.previous.refused or hop.previous.name != hop.call.name)


@allowance(B.PROMPT_LOST, doubt="it may be a side call, such as for a title")
def call_without_tools(violation: Violation) -> Evidence | bool:
    """A request that offers no tools may only borrow the history."""
    return False if hop_of(violation).call.tools else Evidence.DOUBTS
