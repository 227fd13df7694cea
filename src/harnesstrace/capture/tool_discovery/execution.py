"""One run of a function that may be a call's tool."""

import gc
import inspect
import time
from collections.abc import Iterator, Mapping
from types import CoroutineType, FrameType
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture.spans import code_locations, live_span, tracer
from harnesstrace.capture.spans.describe import describe, is_bulky, message_of
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.spans.tool_results import as_parts
from harnesstrace.capture.tool_discovery.arguments import AskedArguments
from harnesstrace.capture.tool_discovery.defaults import overridden_defaults
from harnesstrace.capture.tool_discovery.known_tools import KnownTool
from harnesstrace.capture.tool_discovery.names import Claim
from harnesstrace.capture.tool_discovery.yielded import Yielded
from harnesstrace.semconv import Kind, Status
from harnesstrace.wire import quoting

YIELDS: Final = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
STANDS_FOR_A_COMMAND: Final = "stands for a command"
"""A note on an execution with no function: its command's output is its result."""
_PROMISES: Final = ("generator", "async_generator", "Future", "Task")


class OpenCall:
    """A call that the model has asked for, and has not yet been told about."""

    def __init__(self, tool: KnownTool, id: str | None, arguments: str, parent: Span) -> None:
        self.tool, self.id, self.parent = tool, id, parent
        self.name = tool.name.name
        self.asked = AskedArguments(arguments, tool.fields, (id, self.name))
        self.is_searched = tool.needs_search
        """Any function may be its tool, and not only the known ones."""
        self.search: object = None
        self.executions: list[Execution] = []
        self.times_recorded = 0
        self.shell: Span | None = None
        """Stands for the tool where the loop itself starts its command."""


class Execution:
    """With a span, it is recorded as it runs. Without one it is only a candidate, until its result is shown."""

    def __init__(self, call: OpenCall, frame: FrameType, claim: Claim, arguments: Mapping[str, Any]) -> None:
        self.call, self.claim = call, claim
        self.frame: FrameType | None = frame
        """None once it has ended."""
        self.code = frame.f_code
        self.arguments = describe(arguments)[0] if arguments or call.asked.is_empty else None
        """None where nothing that it was given can be told to be them."""
        self._overridden = overridden_defaults(frame, arguments, call.asked.value)
        self.other_texts: list[str] = []
        """Of a candidate: its other arguments. One that returns such a text only formats a result."""
        self.is_elsewhere = False
        self.is_matched = True
        """It was given its call's arguments."""
        self.is_general = False
        """It takes the arguments as a dict, a text or by position, and nothing else speaks for it."""
        self.is_given_the_name = False
        self.is_ruled_out = False
        """It has no claim to the name, and only checked the arguments."""
        self.module = frame.f_globals.get("__name__")
        self.around: Execution | None = None
        """The innermost candidate for the same call that it runs in."""
        self.path: set[str] = set()
        self.events = 0
        """How many it has cost so far."""
        self.span: Span | None = None
        self.outcome: str | None = None
        """Its result or its error's message, as text. Only kept until the tool is confirmed."""
        self._result: tuple[Any, semconv.ValueType] | None = None
        self._error: str | None = None
        self.yielded = Yielded() if self.code.co_flags & YIELDS else None
        self._callers = code_locations.stack(frame.f_back) if frame.f_back else ()
        self._start, self._end = time.time_ns(), 0
        self._entered: tuple[Any, Any] | None = None

    def record(self, parent: Span, outer: "Execution | None", call_id: str | None) -> None:
        """Start its span. If it runs inside a function with a weaker claim, it takes that one's span."""
        if outer is not None and outer.span is not None:
            self.span, outer.span = outer.span, None
            self.span.text(semconv.TOOL_ARGUMENTS, self.arguments)
        else:
            self.span = tracer.execution(self.call.name, self.arguments, call_id, parent, self._facts())
            self.call.times_recorded += 1
        if self.span is not None:
            self._place(self.span)
            self.span.notes["execution"] = self
            self.resumed()

    def resumed(self) -> None:
        """Make its span current."""
        if self._entered is None and self.span is not None and not self.span.ended:
            self._entered = live_span.enter(self.span)

    def suspended(self, value: Any) -> None:
        """Note a `yield`, after which a generator's consumer runs. Python reports an `await` in the same way."""
        if self.yielded is None:
            return
        if self.code.co_flags & inspect.CO_ASYNC_GENERATOR:
            if type(value).__name__ != "async_generator_wrapped_value":
                return
            (value,) = gc.get_referents(value)
        self._end = time.time_ns()
        self.leave()
        self.yielded.add(value)

    def _facts(self) -> dict[str, Any]:
        return {semconv.TOOL_DISCOVERED: True} if self.claim < Claim.DECLARED else {}

    def _place(self, span: Span) -> None:
        span.at(code_locations.of_code(self.code))
        span.attributes.pop(semconv.TOOL_OVERRIDDEN, None)
        span.set(semconv.TOOL_OVERRIDDEN, self._overridden or None)
        span.called_from(self._callers)

    def returned(self, value: Any) -> None:
        span = self._finish()
        if self.yielded is not None:
            self.yielded.add(value)
            if self.yielded:
                return  # `settle` ends the span.
        elif type(value) is CoroutineType or type(value).__name__ in _PROMISES:
            pass  # The result is still to come.
        elif span is not None:
            if not self.call.tool.is_confirmed:
                self.outcome = value if type(value) is str else _start_of(value)
            span.result(as_parts(value))
        elif not (self.is_general and type(value) is not str and is_bulky(value)):
            self._result = describe(value)
            self.outcome = self._result[0]
            self.is_ruled_out = self.claim is Claim.NONE and self._only_checks(self.outcome)
        if span is not None:
            span.end()

    def raised(self, error: BaseException) -> None:
        span = self._finish()
        if self.yielded and type(error) is GeneratorExit:
            return  # Its consumer had what it wanted.
        self.yielded = None
        self._error, self.outcome = type(error).__name__, message_of(error)
        if span is not None:
            span.end(error)

    def settle(self, shown: str | None) -> None:
        """Take for a generator's result what the model is shown of its items."""
        if self.yielded and shown is not None:
            self._result = self.yielded.result_in(shown, self.call.asked.raw)
            self.outcome = self._result and self._result[0]
        if self.span is not None and self.yielded and (self._result or self.frame is None):
            self.span.is_abandoned = True
            self._hold_result(self.span)
            self.span.end(at=self._end)

    def _hold_result(self, span: Span) -> None:
        if self._result is not None:
            span.hold(semconv.TOOL_RESULT, self._result[0]).set(semconv.RESULT_TYPE, self._result[1].value)

    def abandon(self) -> None:
        """Stop watching, from any thread. The span says that its outcome was not seen."""
        self.frame = None
        if self.span is not None and not self.span.ended:
            self.span.is_abandoned = True
            self.span.set(semconv.OUTCOME_UNSEEN, True).end()

    def leave(self) -> None:
        """Make current what was so before it began. Call this only in its own context."""
        entered, self._entered = self._entered, None
        if entered is not None:
            live_span.leave(entered)

    def _finish(self) -> Span | None:
        self.frame, self._end = None, time.time_ns()
        self.leave()
        return self.span if self.span is not None and not self.span.ended else None

    def is_shown_in(self, shown: str) -> bool:
        """Say whether the model was shown what it returned or raised."""
        if self.outcome is None:
            return False
        asked = self.call.asked.raw
        if self.is_elsewhere or self.claim is Claim.NAMESAKE:
            return quoting.is_copy(shown, self.outcome) or quoting.copies_text_of(shown, self.outcome, asked)
        if self.claim is Claim.NONE and any(quoting.quotes(self.outcome, text) for text in self.other_texts):
            return False
        if self.is_ruled_out and (self.is_general or self.outcome != shown):
            return False
        if self.span is not None:
            return quoting.comes_from(shown, self.outcome, asked)
        return quoting.quotes(shown, self.outcome) or quoting.copies_text_of(shown, self.outcome, asked)

    def _only_checks(self, result: str) -> bool:
        """Say whether a result is nothing, yes or no, or the arguments in another form."""
        return result in ("", "[]", "{}", "true", "false") or quoting.is_copy(self.arguments or "", result)

    def lineage(self) -> Iterator["Execution"]:
        """Yield the candidates that it runs in, from the inside."""
        outer = self.around
        while outer is not None:
            yield outer
            outer = outer.around

    def record_afterwards(self) -> None:
        """Write the span of a candidate whose result has been shown. It takes over the span of its command."""
        call = self.call
        if (span := call.shell or tracer.step(Kind.EXECUTION, call.name, call.parent)) is None:
            return
        span.attributes |= self._facts()
        if not span.notes.pop(STANDS_FOR_A_COMMAND, False):
            span.start_time = self._start
            span.set(semconv.TOOL_CALL_ID, call.id).start(announce=False)
        span.text(semconv.TOOL_ARGUMENTS, self.arguments)
        self._place(span)
        self._hold_result(span)
        if self._result is None:
            span.status(Status.ERROR).set(semconv.ERROR_TYPE, self._error).hold(semconv.ERROR_MESSAGE, self.outcome)
        span.end(at=self._end)
        self.span = span


def _start_of(value: Any) -> str:
    """Describe enough of a value to know it again."""
    return describe(value[:10] if type(value) is list and is_bulky(value) else value)[0]
