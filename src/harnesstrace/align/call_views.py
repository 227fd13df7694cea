"""Aligns the views of one tool call: its arguments as asked and as run, and its result as returned and as shown."""

from typing import Any, Final

from msgspec.structs import replace

from harnesstrace.align.diff.alignment import EQUAL, Alignment, Change, Method, not_alignable
from harnesstrace.align.diff.compare import align, text_around
from harnesstrace.align.diff.scalars import is_unrecorded
from harnesstrace.align.diff.sequences import TooLarge
from harnesstrace.align.diff.structures import align_structures, shared_keys, written
from harnesstrace.align.diff.texts import LONGEST_BY_CHANCE
from harnesstrace.runs.model.arguments import parse_arguments, same_arguments
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.json_schema import defaults_in
from harnesstrace.runs.model.run import ModelCall, ToolCall
from harnesstrace.runs.model.steps import Value
from harnesstrace.semconv import ValueType
from harnesstrace.wire.messages import Content, PartType, size_of

_WRAPPER: Final = 40
"""The characters that tags or a label add around a result."""
_SIBLINGS_ON_EACH_SIDE: Final = 24
"""Aligning each call with all the others is quadratic. Further away, only an exact copy is found."""


@once
def result_alignment(call: ToolCall) -> Alignment | None:
    """Align a call's result with what the model was shown. Returns None if either is missing."""
    result, shown = call.result, call.shown
    if result is None or shown is None:
        return None
    if result.content == shown.content and isinstance(result.content, str):
        return EQUAL
    if shown.has_call_id or shown.text is None or call.asked is None or len(call.asked.request.calls) == 1:
        return align_value(result, shown.content)
    arrived, rest = _shared_text(call.asked.request)
    return replace(arrived[result], added=(rest,)) if result in arrived else align_value(result, rest)


@once
def _shared_text(request: ModelCall) -> tuple[dict[Value, Alignment], str]:
    """Find the whole results in a text that several calls without ids share. Return them, and the rest of it.

    The longest are taken out first, so that a short result is not found inside another.
    """
    text = next((call.shown.text or "" for call in request.calls if call.shown and not call.shown.has_call_id), "")
    arrived = {}
    results = [call.result for call in request.calls if call.result]
    for result in sorted(results, key=lambda each: -size_of(each.content)):
        if str(result.content).strip() and (found := align_value(result, text)).whole:
            arrived[result], text = replace(found, added=()), found.own_text
    return arrived, text


def align_value(value: Value, target: Content) -> Alignment:
    """Align a result with a text. Content blocks are whole if all their texts are, or their structured content."""
    if value.type is not ValueType.PARTS:
        return align(value.content, target, value.type)
    found = align(value.content, target)
    if found.whole or not isinstance(target, str):
        return found
    for part in value.parts:
        if part.type is PartType.STRUCTURED and (structured := align(part.content, target)).whole:
            return structured
    texts = [part.content for part in value.parts if part.type is PartType.TEXT]
    if len(texts) > 1 and all(align(text, target).whole for text in texts):
        return Alignment(Method.TEXTUAL, size_of(value.content), added=(text_around(target, *texts),))
    return found


@once
def argument_alignment(call: ToolCall) -> Alignment | None:
    """Align the arguments that the model gave with those that the tool got. Returns None if either is missing."""
    if call.asked is None or call.ran is None or call.ran.arguments is None:
        return None
    asked = call.asked
    schema = (asked.definition and asked.definition.parameters) or {}
    # In strict mode a model writes null for what it leaves out. A null that the schema forbids can mean nothing else.
    null_is_absent = bool(asked.violations or (asked.definition and asked.definition.strict))
    defaults = defaults_in(schema)
    given = parse_arguments(call.ran.arguments).value
    if defaults and isinstance(given, dict) and isinstance(wanted := asked.arguments.value, dict):
        # A function whose own default is None applies the schema's default later.
        defaults = {key: value for key, value in defaults.items() if key in wanted or given.get(key, value) is not None}
    found = align_arguments(asked.raw, call.ran.arguments, defaults, null_is_absent)
    if not call.ran.overridden or not isinstance(given, dict):
        return found
    filled = (Change("", written(given.get(key)), True, (key,)) for key in call.ran.overridden if key not in defaults)
    return replace(found, changed=(*found.changed, *filled))


def align_arguments(
    asked: Content, given: Content, defaults: dict[str, Any] | None = None, null_is_absent: bool = False
) -> Alignment:
    """Align two sets of arguments exactly. On both sides, an argument that is left out has its default."""
    if same_arguments(asked, given):
        return EQUAL
    wanted, got = parse_arguments(asked).value, parse_arguments(given).value
    if not isinstance(wanted, dict) or not isinstance(got, dict):
        return align(asked, given)
    if wanted and not shared_keys(wanted, got):
        # A function may take them all as one model, or by position.
        models = (value for value in got.values() if isinstance(value, dict) and shared_keys(wanted, value))
        got = next(models, got)
    try:
        if null_is_absent:
            wanted, got = _without_nulls(wanted), _without_nulls(got)
        if defaults and (not wanted or not got or shared_keys(wanted, got)):
            wanted, got = defaults | wanted, defaults | got
        found = align_structures(wanted, got, converts=True, exact=True)
    except (RecursionError, TooLarge, OverflowError):
        return not_alignable(str(given))
    return not_alignable(str(given)) if found.lost and is_unrecorded(str(given)) else found


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def siblings_of(call: ToolCall) -> list[ToolCall]:
    """Return the other calls of the same reply."""
    return [other for other in call.asked.request.calls if other is not call] if call.asked else []


def nearest_siblings(call: ToolCall) -> list[ToolCall]:
    """Return the closest other calls of the same reply, for a comparison too costly to make with all of them."""
    if call.asked is None:
        return []
    request = call.asked.request
    at = request.places.get(call, 0)
    return [
        other
        for other in request.calls[max(0, at - _SIBLINGS_ON_EACH_SIDE) : at + _SIBLINGS_ON_EACH_SIDE + 1]
        if other is not call
    ]


@once
def _by_result(request: ModelCall) -> dict[Content, list[ToolCall]]:
    found: dict[Content, list[ToolCall]] = {}
    for call in request.calls:
        if call.result:
            found.setdefault(call.result.content, []).append(call)
    return found


@once
def swapped_with(call: ToolCall) -> ToolCall | None:
    """Return the parallel call whose result was shown in the place of this one's."""
    own, shown = result_alignment(call), call.shown
    if own is None or own.whole or shown is None or not shown.has_call_id or call.asked is None:
        return None
    size, request = size_of(shown.content), call.asked.request
    for other in (*nearest_siblings(call), *_by_result(request).get(shown.content, ())[:2]):
        result = other.result if other is not call else None
        if result is None or not size_of(result.content):
            continue
        alike = result.content == shown.content or _may_be_wrapped_in(size_of(result.content), size)
        if alike and align_value(result, shown.content).whole:
            return other
    return None


def _may_be_wrapped_in(size: int, shown: int) -> bool:
    """Tell by their sizes whether a text may be a result in a wrapper. Escapes and indents can halve or double it."""
    return LONGEST_BY_CHANCE < size <= 2 * shown and shown < 2 * size + _WRAPPER
