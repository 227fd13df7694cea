import json
import re
from typing import Final

from harnesstrace.align.call_views import nearest_siblings
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.diff.texts import LONGEST_BY_CHANCE, contains
from harnesstrace.align.notices.harness_text import says_nothing
from harnesstrace.align.notices.wording import is_english, phrase, wording_of
from harnesstrace.criteria.call_facts import has_failed, is_bad, shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.observability.tool_failures import cause_of, failed_and_was_answered
from harnesstrace.criteria.requirements import asked_of, is_unwatched, readable_text, require, text_shown
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unexplained, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Asked, ToolCall
from harnesstrace.semconv import Status

_ENOUGH_OF_A_CAUSE: Final = 200
"""Characters. A message gives its reason first, so a longer one may be cut."""
_ENOUGH_SHARE: Final = 0.7
"""Of a shorter message. What is missing then is a prefix or a last clause."""
_NAME: Final = re.compile(r"[\w-]+")
_KEY: Final = re.compile(r'"([\w-]+)"\s*:')
_SCHEMA_WORDS: Final = {"type", "properties", "required", "description", "title", "items", "default"}


def _has_a_cause(call: ToolCall) -> bool:
    if call.shown is not None and is_bad(call) and not call.runs and not call.denial:
        if call.shown.request.resumed and asked_of(call).request.agent.status in (Status.ERROR, Status.CANCELLED):
            return False  # Its turn broke off, and a later one only closed the call.
        return bool(text_shown(call)) and (shown_as_failure(call) or has_failed(call))
    if call.origin is None and call.shown is not None and is_unwatched(call):
        require(call, View.RAN)
    return failed_and_was_answered(call)


@criterion(
    "observability/error-cause-shown",
    Severity.MEDIUM,
    on=ToolCall,
    when=_has_a_cause,
    yields_to=("observability/error-flag-shown", "tools/call-answered", "lifecycle/child-failure-shown"),
)
def error_cause_shown(call: ToolCall) -> Finding | None:
    """When a tool call fails, that call's result tells the model why.

    A model that only hears that something went wrong can only try the same thing again.

    Fix: return the exception's message, or what was wrong with the arguments, as the call's result.
    """
    text = text_shown(call)
    if is_bad(call) and not call.runs:
        return _of_a_bad_call(call, text)
    cause = readable_text(cause_of(call), call.origin)
    found = align(cause, text)
    if cause.strip() and (
        found.whole
        or (found.fate is not Fate.CHANGED and found.kept >= min(_ENOUGH_SHARE * len(cause), _ENOUGH_OF_A_CAUSE))
    ):
        return passed()
    if other := _shown_elsewhere(call, cause):
        return failed("a failure's cause was shown on another call", call.origin, other.shown, about=(call, other))
    if phrase("program_error").search(text) and not phrase("program_error").search(
        str(call.origin and call.origin.fault)
    ):
        message = "the model was shown an error of the harness in the place of the tool's"
        return failed(message, call.origin, call.shown, basis=Basis.WORDING)
    if not says_nothing(call, text):
        return (
            passed() if not cause.strip() else unexplained("the cause was put in other words", call.origin, call.shown)
        )
    if says_nothing(call, cause):
        return None
    return failed("the model was told that the call failed, but not why", call.origin, call.shown, basis=Basis.WORDING)


def _of_a_bad_call(call: ToolCall, text: str) -> Finding:
    """Judge the answer to an invalid call, which must name the field, type or position at fault."""
    if asked_of(call).unknown_tool:
        if wording_of(call.run).tells(text, "no_such_tool") or not says_nothing(call, text):
            return passed()
    elif _names_the_fault(call, text):
        return passed()
    elif not is_english(text) and not says_nothing(call, text):
        return unknown("it is unclear whether these words say what was wrong with the arguments", call, call.shown)
    message = "the model was told that its call failed, but not what was wrong with it"
    return failed(message, call, call.shown, basis=Basis.WORDING)


def _names_the_fault(call: ToolCall, text: str) -> bool:
    asked, own = asked_of(call), plain(text).replace(call.name, " ")
    if asked.malformed and wording_of(call.run).tells(own, "bad_call"):
        return True
    return bool(phrase("names_a_fault").search(own)) or not _fields(asked).isdisjoint(_NAME.findall(own.lower()))


def _fields(asked: Asked) -> set[str]:
    """Return the field names in the tool's schema and in the model's arguments."""
    schema = asked.definition.parameters if asked.definition else None
    texts = (json.dumps(schema, ensure_ascii=False), str(asked.raw))
    return {name.lower() for text in texts for name in _KEY.findall(text)} - _SCHEMA_WORDS


def _shown_elsewhere(call: ToolCall, cause: str) -> ToolCall | None:
    for other in nearest_siblings(call) if len(cause) > LONGEST_BY_CHANCE else ():
        text = other.shown.text if other.shown and other.shown.has_call_id and other.origin else None
        if text and contains(text, cause) and not contains(str(cause_of(other)), cause):
            return other
    return None
