"""The calls that a model has asked for and not yet been told about. Only they make a found function count."""

import functools
import operator
from collections.abc import Iterator
from types import FunctionType
from typing import Final

from harnesstrace import semconv
from harnesstrace.capture import code_places, position, session, starting
from harnesstrace.capture.finding import code_swaps
from harnesstrace.capture.finding.candidates import fields_in
from harnesstrace.capture.finding.passed_values import is_as_asked, passed_to
from harnesstrace.capture.finding.searching import Searcher
from harnesstrace.capture.live_span import SCOPES, Span
from harnesstrace.capture.observing import Call
from harnesstrace.capture.request_deltas import Conversation
from harnesstrace.capture.tool_results import returning
from harnesstrace.semconv import Kind
from harnesstrace.wire import text_calls
from harnesstrace.wire.jsontext import dumps, loads_or, strings_in
from harnesstrace.wire.messages import ModelReply, PartType, ToolDefinition, parts_of
from harnesstrace.wire.model_request import ModelRequest

STANDS_FOR_A_COMMAND: Final = "stands for a command"
"""A note on an execution with no function: its command's output is its result."""
_MOST_CONVERSATIONS: Final = 256
_LEAST_TASK: Final = 12
_SAMPLE: Final = 40
"""Of an argument, so many characters in a new request show that the call began that conversation."""


class OpenCall:
    def __init__(self, tool: ToolDefinition, id: str | None, arguments: str, parent: Span) -> None:
        self.tool, self.id, self.arguments, self.parent = tool, id, arguments, parent
        self.functions: list[FunctionType] = []
        self.times_run = 0
        self.shell: Span | None = None
        """Stands for the tool where the loop itself starts its command."""

    def texts(self) -> list[str]:
        return [text.strip() for text in strings_in(loads_or(self.arguments, self.arguments))]


class OpenCalls:
    def __init__(self, state: session.Session) -> None:
        self._state, self._searcher = state, Searcher()
        self._calls: dict[Conversation, list[OpenCall]] = {}
        self._watched: dict[FunctionType, list[OpenCall]] = {}
        state.at_exit[OpenCalls] = self._close_all

    def open(self, conversation: Conversation, reply: ModelReply, parent: Span) -> None:
        calls = list(self._unwatched(conversation.request, reply, parent))
        for call in calls:
            if call.tool.type == "function":
                call.functions = self._searcher.functions_of(call.tool, conversation.number)
        if not calls:
            return
        with self._state.lock:
            self.close(conversation)
            self._calls[conversation] = calls
            for call in calls:
                for function in call.functions:
                    if function not in self._watched:
                        code_swaps.swap_in(function, functools.partial(self._observe, function))
                    self._watched.setdefault(function, []).append(call)
            if len(self._calls) > _MOST_CONVERSATIONS:
                self.close(next(iter(self._calls)))
        scope = parent.nearest(*SCOPES)
        if scope is not None and not scope.ended and not scope.notes.get("has open calls"):
            scope.notes["has open calls"] = True
            scope.on_end(self._close_under)

    def _unwatched(self, request: ModelRequest, reply: ModelReply, parent: Span) -> Iterator[OpenCall]:
        asked = [part for part in reply.parts if part.type is PartType.TOOL_CALL and part.name]
        for part in asked:
            if not _is_watched(str(part.name), parent) and (tool := self._offered(str(part.name), request)):
                yield OpenCall(tool, part.id, str(part.content), parent)
        texts = [] if asked else [str(part.content) for part in reply.parts if part.type is PartType.TEXT]
        for call in text_calls.calls_in("\n".join(texts)) if texts else ():
            if not _is_watched(call.name, parent) and text_calls.is_taught(call, prompt_of(request)):
                kind = "code" if call.protocol is text_calls.Protocol.CODE else "function"
                yield OpenCall(ToolDefinition(call.name, type=kind), None, call.arguments, parent)

    def _offered(self, name: str, request: ModelRequest) -> ToolDefinition | None:
        return self._searcher.definition(name) or next((t for t in request.tool_definitions() if t.name == name), None)

    def close(self, conversation: Conversation) -> None:
        if conversation not in self._calls:
            return
        with self._state.lock:
            calls = self._calls.pop(conversation, [])
            for call in calls:
                for function in call.functions:
                    self._watched[function].remove(call)
                    if not self._watched[function]:
                        del self._watched[function]
                        code_swaps.swap_out(function)
        for call in calls:
            if call.shell is not None:
                call.shell.end()

    def _close_under(self, scope: Span) -> None:
        for conversation, calls in list(self._calls.items()):
            if calls[0].parent.nearest(*SCOPES) is scope:
                self.close(conversation)

    def _close_all(self) -> None:
        for conversation in list(self._calls):
            self.close(conversation)

    def _observe(self, function: FunctionType, invocation: Call) -> Iterator[Span | None]:
        here = starting.place()
        waiting = sorted(self._watched.get(function, ()), key=operator.attrgetter("times_run"))

        def possible() -> Iterator[OpenCall]:
            return (call for call in waiting if here is None or _may_run_at(call, here))

        if (first := next(possible(), None)) is None or self._state is not session.active:
            return
        passed = passed_to(invocation, fields_in(first.tool))
        if call := next((each for each in possible() if is_as_asked(each.arguments, passed)), None):
            call.times_run += 1
            span = starting.execution(call.tool.name, passed, call.id, here or call.parent)
        elif here and len({each.tool.name for each in possible() if not each.times_run}) == 1:
            # With other arguments it only counts in the task that got the reply, and until the call has run.
            span = starting.execution(first.tool.name, passed, None, here)
        else:
            return
        yield from returning(invocation, span)

    def shell_for(self, command: str) -> Span | None:
        """The execution of the call that dictated this command, where no function stands for its tool."""
        here = starting.place()
        for call in self._newest() if here else ():
            if (
                here
                and _may_run_at(call, here)
                and any(text and _is_the_command(text, command) for text in call.texts())
            ):
                call.shell = call.shell or starting.execution(call.tool.name, None, call.id, here)
                if call.shell is not None:
                    call.shell.at(code_places.nearest()).notes[STANDS_FOR_A_COMMAND] = True
                return call.shell
        return None

    def around(self, request: ModelRequest) -> Span | None:
        """The place of the call whose argument a new conversation opens with."""
        root = position.last_root.get()
        calls = [call for call in self._newest() if root is not None and call.parent.run is root.run]
        opening = b"".join(map(bytes, request.items[:4])) if calls else b""
        for call in calls:
            samples = (dumps(text[:_SAMPLE])[1:-1].encode() for text in call.texts() if len(text) >= _LEAST_TASK)
            if any(sample in opening for sample in samples):
                return call.parent
        return None

    def _newest(self) -> list[OpenCall]:
        return [call for calls in reversed(list(self._calls.values())) for call in calls]


def prompt_of(request: ModelRequest) -> str:
    messages = map(request.message, range(min(3, len(request.items))))
    return "\n".join(str(part.content) for part in parts_of(messages, PartType.TEXT))


def _is_watched(name: str, parent: Span) -> bool:
    if name in starting.watched_tools or name in starting.mcp_tools:
        return True
    lists = (span.attributes.get(semconv.WATCHED_TOOLS, ()) for span in parent.lineage())
    return any(name in names or "*" in names for names in lists)


def _may_run_at(call: OpenCall, here: Span) -> bool:
    """It is the same run, and no other tool is at work: that would use the function as a helper."""
    for span in here.lineage():
        if span is call.parent:
            return True
        if span.kind is Kind.EXECUTION or span.kind is Kind.MODEL:
            return False
    return here.run is call.parent.run


def _is_the_command(text: str, command: str) -> bool:
    plain = command.replace("'\"'\"'", "'")  # As `shlex.join` writes a quote.
    return plain == text or plain.endswith((f"-c {text}", f"-c '{text}'", f"-lc {text}", f"-lc '{text}'"))


def note(conversation: Conversation, reply: ModelReply, parent: Span | None) -> None:
    state = session.active
    if state is not None and state.settings.find_tools and parent is not None and reply.parts:
        state.open_calls = state.open_calls or OpenCalls(state)
        state.open_calls.open(conversation, reply, parent)
