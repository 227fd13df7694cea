"""Judges the text that stands where nothing of a result arrived."""

import re
from typing import Final

from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.diff.alignment import Alignment, Fate, Method
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.notices.harness_text import read_about, says_nothing
from harnesstrace.align.notices.wording import Disclosure, is_english, phrase, wording_of
from harnesstrace.criteria.call_facts import was_approved
from harnesstrace.criteria.context.cuts import is_offloaded
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Basis, Finding, failed, unexplained, unknown
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Value
from harnesstrace.semconv import ContextKind, Status, ValueType
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Content, size_of

_DELIBERATE: Final = ("timeout", "refusal", "seen_before", "mask")
_FIGURE: Final = re.compile(r"\d+")
_FEWEST_FOR_A_PATTERN: Final = 3
_SHORT: Final = 400
"""No harness needs to cut a result of this size, or to put it elsewhere."""


def in_the_place_of(call: ToolCall, found: Alignment) -> Finding | None:
    text, sides = found.own_text, (call.origin, call.shown)
    is_from_a_server = call.ran is not None and call.ran.mcp
    if is_from_a_server and _became_an_error(call) and not wording_of(call.run).tells(text, "timeout"):
        return failed("a result that the server sent was shown as an error", *sides)
    if was_worked_on(call):
        return unknown("the harness replaced the result with its own text", *sides)
    if call.ran and was_approved(call) and wording_of(call.run).tells(text, "refusal"):
        return failed("a call that was approved and ran was shown as refused", *sides, basis=Basis.WORDING)
    if wording_of(call.run).tells(text, *_DELIBERATE):
        doubt = unknown if call.run.source else unexplained
        return doubt("the harness replaced the result with its own text", *sides)
    if is_offloaded(call):
        return None
    message = "the model was shown something else than the tool returned"
    result = seen(call.result, View.RAN)
    mattered = (
        result.type is ValueType.JSON and any(True for _ in leaves(loads_or(result.content)))
    ) or not says_nothing(call, found.cut_text)
    if mattered and read_about(call, text, "cut", besides=("empty", "done", "failure")) is Disclosure.NO:
        return failed(message, *sides, basis=Basis.WORDING if words(text) else Basis.STRUCTURE)
    could_be_sent = call.ran and result.type is not ValueType.OBJECT and not wording_of(call.run).tells(text, "cut")
    if mattered and could_be_sent and _became_an_error(call):
        return failed("a result that the tool gave was shown as an error", *sides)
    if not call.run.source and (_is_an_earlier_result(call) or _cannot_carry(result, text) or _none_arrives(call.run)):
        return failed(message, *sides)
    return rendered_otherwise(call)


def rendered_otherwise(call: ToolCall) -> Finding:
    """Report a result that differs in a way that may be only its rendering, or a tracer's."""
    found, sides = seen(result_alignment(call), View.RAN), (call.origin, call.shown)
    if call.run.source or found.method is Method.NOT_ALIGNABLE or was_worked_on(call):
        return unknown("the result was rendered in a way that cannot be compared", *sides)
    return unexplained("the model was shown the result in other words than the tool's", *sides)


def _became_an_error(call: ToolCall) -> bool:
    shown = seen(call.shown, View.SHOWN)
    if shown.is_error or (call.recorded and call.recorded.failed):
        return True
    return shown.has_call_id and bool(phrase("opens_with_error").match(shown.text or ""))


def was_worked_on(call: ToolCall) -> bool:
    """Return whether a side call, a context step or a cancellation came between the result and the request."""
    end, start, agent = seen(call.origin, View.RAN).end, seen(call.shown, View.SHOWN).request.start, call.agent
    if end > start or (call.recorded is not None and call.recorded.status is Status.CANCELLED):
        return True
    steps = (step for step in agent.context_steps[-200:] if step.kind != ContextKind.ASSEMBLY)
    return any(end <= step.start <= start for step in (*steps, *_side_calls(agent)))


@once
def _side_calls(agent: Agent) -> list[ModelCall]:
    return [
        call for call in agent.model_calls if call.side or (call.previous is None and call is not agent.model_calls[0])
    ]


def _cannot_carry(result: Value, text: str) -> bool:
    """Return whether the text cannot be a form of the result, such as one bare word in the place of figures."""
    if phrase("no_value").fullmatch(text.strip()):
        return result.type is not ValueType.OBJECT
    content = str(result.content)
    figures, others = set(_FIGURE.findall(content)), set(_FIGURE.findall(text))
    if is_set_off(text) or not figures or len(words(content)) < _FEWEST_FOR_A_PATTERN:
        return False
    if text.strip().isascii() and text.strip().isalpha():
        return True
    is_a_sentence = result.type is ValueType.TEXT and len(content) <= _SHORT and is_english(text)
    return is_a_sentence and bool(others) and figures.isdisjoint(others)


def _is_an_earlier_result(call: ToolCall) -> bool:
    shown = seen(call.shown, View.SHOWN)
    return _first_calls(call.run).get(shown.content, call) is not call


@once
def _first_calls(run: Run) -> dict[Content, ToolCall]:
    """Map each shown text to the first call whose complete result it was."""
    whole = (call for call, _ in reversed(run.answered) if (found := result_alignment(call)) and found.whole)
    return {call.shown.content: call for call in whole if call.shown and size_of(call.shown.content) >= ANCHOR}


@once
def _none_arrives(run: Run) -> bool:
    """Return whether the run has several short results, and nothing of any of them reached the model."""
    found = [each for call, _ in run.answered if (each := result_alignment(call))]
    return len(found) >= _FEWEST_FOR_A_PATTERN and all(map(_left_no_trace, found))


def _left_no_trace(found: Alignment) -> bool:
    result = found.cut_text
    if found.fate is not Fate.REPLACED or len(result) > _SHORT:
        return False
    return bool(_FIGURE.search(result)) and set(words(result)).isdisjoint(words(found.own_text))
