"""In the agent's process: gives each invocation of a tool the result or the exception that the recording has."""

import builtins
import contextlib
import functools
import inspect
import threading
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from harnesstrace import semconv
from harnesstrace.capture.patch.observer import Call
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.describe import describe
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.probe.replay.tool_results import RecordedResult, functions_of, rebuilt_mark
from harnesstrace.probe.scenarios.effects import PIXEL
from harnesstrace.probe.trial_files import GIVEN, MISSES, RESULTS, add_line
from harnesstrace.semconv import Kind, ValueType
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import PartType


class RecordedTools:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._unused: dict[str, list[RecordedResult]] = {}
        results = msgspec.json.decode((folder / RESULTS).read_bytes(), type=list[RecordedResult])
        self.functions = functions_of(results)
        for result in results:
            self._unused.setdefault(result.tool, []).append(result)

    def __call__(self, call: Call, span: Span) -> tuple[float, Callable[[], Any]]:
        result = self._take(span)
        return result.seconds if result else 0, functools.partial(self._give, result, call.function, span)

    def runs_for_real(self, span: Span) -> None:
        """Note that a safe tool gives its own result, in place of the recorded one."""
        if result := self._take(span):
            add_line(self._folder / GIVEN, result.span_id)

    def _take(self, span: Span) -> RecordedResult | None:
        """Take the recorded result for this execution: by the call's id, or else by its arguments, or else the next."""
        around = span.parent if span.parent and span.parent.kind is Kind.TOOL else span
        call_id = span.attributes.get(semconv.TOOL_CALL_ID) or around.attributes.get(semconv.TOOL_CALL_ID)
        given = loads_or(str(span.content.get(semconv.TOOL_ARGUMENTS, "")))
        with self._lock:
            waiting = self._unused.get(span.subject, [])
            if call_id and all(each.call_id for each in waiting):
                waiting = [each for each in waiting if each.call_id == call_id]
            found = next(
                (each for each in waiting if loads_or(each.arguments) == given), waiting[0] if waiting else None
            )
            if found is not None:
                self._unused[span.subject].remove(found)
        return found

    def _give(self, result: RecordedResult | None, function: Any, span: Span) -> Any:
        if result is None or result.is_lost:
            add_line(self._folder / MISSES, span.subject)
            return RuntimeError("the recording has no result of this call")
        add_line(self._folder / GIVEN, result.span_id)
        value = _happen_again(result, function, span)
        if result.type == ValueType.OBJECT and _has_only_these_fields(value, result.text):
            add_line(self._folder / GIVEN, rebuilt_mark(result.span_id))
        return value


def _happen_again(result: RecordedResult, function: Any, span: Span) -> Any:
    span.attributes |= result.attributes
    for step in result.inner:
        if inner := tracer.step(Kind(step.kind), step.name, span):
            inner.attributes |= step.attributes
            inner.start(announce=False).end()
    if result.raised:
        return _exception(*result.raised)
    if semconv.MCP_METHOD in span.attributes:
        structured = [loads_or(text) for kind, text in result.blocks if kind == PartType.STRUCTURED]
        blocks = _blocks(result) if result.blocks else [{"type": "text", "text": result.text}] * bool(result.text)
        return {"content": blocks, "isError": result.is_error, "structuredContent": next(iter(structured), None)}
    if result.type == ValueType.PARTS:
        return _blocks(result)
    if result.type == ValueType.BYTES:
        return result.text.encode().replace("\N{REPLACEMENT CHARACTER}".encode(), b"\xff")
    if result.type == ValueType.OBJECT:
        return _rebuilt(result.text, function)
    if result.type == ValueType.JSON:
        return loads_or(result.text, result.text)
    return None if result.type == ValueType.NONE else result.text


def _blocks(result: RecordedResult) -> list[dict[str, Any]]:
    """Rebuild a result's content blocks, with a placeholder for each image."""
    image = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
    shown = ((kind, text) for kind, text in result.blocks if kind != PartType.STRUCTURED)
    return [image if kind == PartType.BLOB else {"type": "text", "text": text} for kind, text in shown]


def _rebuilt(text: str, function: Any) -> Any:
    """Rebuild an object from its recorded fields, as the class that the function's return hint names."""
    if text.startswith("<") and text.endswith(" object>"):
        return type(text[1:].removesuffix(" object>"), (), {})()
    import pydantic

    fields = loads_or(text, text)
    with contextlib.suppress(Exception):  # The hint may be missing, and the class's own validators may raise anything.
        hint = typing.get_type_hints(function := inspect.unwrap(function))["return"]
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            hint = typing.get_args(hint)[0]  # The result is an item that it yields.
        return pydantic.TypeAdapter(hint).validate_python(fields)
    return fields


def _has_only_these_fields(value: Any, text: str) -> bool:
    """Say whether the recorded text describes an object again. A text that lacks a nested object proves nothing."""
    return text.startswith("{") and " object>" not in text and describe(value) == (text, ValueType.OBJECT)


def _exception(name: str, message: str) -> Exception:
    """Rebuild an exception as the class with that name, so that the harness's `except` clauses catch it as before."""
    known = getattr(builtins, name, None)
    is_builtin = isinstance(known, type) and issubclass(known, Exception)
    kind: Any = (
        known if is_builtin else next((each for each in _classes_under(Exception) if each.__name__ == name), Exception)
    )
    with contextlib.suppress(Exception):  # It may take other arguments.
        if (made := kind(message)).__class__.__name__ == name and str(made) == message:
            return typing.cast(Exception, made)
    twin: Any = type(
        name, (kind,), {"__init__": Exception.__init__, "__str__": lambda _: message, "__module__": kind.__module__}
    )
    return typing.cast(Exception, twin(message))


def _classes_under(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for each in subclasses:
        yield each
        yield from _classes_under(each)
