"""Keeps the calls that a model has asked for and not yet been told about, with the search for their tools."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.blocking_io import running_loop
from harnesstrace.capture.errors import attempt
from harnesstrace.capture.model_calls.conversations import Conversation
from harnesstrace.capture.spans import code_locations, span_context, tracer
from harnesstrace.capture.spans.live_span import SCOPES, Span
from harnesstrace.capture.tool_discovery import contexts, frames
from harnesstrace.capture.tool_discovery.execution import STANDS_FOR_A_COMMAND, Execution, OpenCall
from harnesstrace.capture.tool_discovery.known_tools import KnownTool
from harnesstrace.capture.tool_discovery.search import Search
from harnesstrace.wire import text_calls
from harnesstrace.wire.jsontext import dumps, strings_in
from harnesstrace.wire.messages import ModelReply, Part, PartType, ToolDefinition, parts_of
from harnesstrace.wire.model_request import ModelRequest

if sys.version_info >= (3, 12):
    from harnesstrace.capture.tool_discovery.monitoring import Monitor as Watcher
else:
    from harnesstrace.capture.tool_discovery.profiling import Profiler as Watcher

_MOST_CONVERSATIONS: Final = 1024
_MOST_CHARACTERS: Final = 16 << 20
"""Of arguments. Past either limit the oldest calls are dropped: some, such as forced ones, are never answered."""
_MOST_TOOLS: Final = 2000
_LEAST_TASK: Final = 12
_SAMPLE: Final = 40
"""Of an argument, so many characters in a new request show that the call began that conversation."""
_watcher: Final = Watcher()
_on_step: Final[Callable[[], None] | None] = _watcher.on_step


class OpenCalls:
    def __init__(self, state: session.Session) -> None:
        self._state = state
        self._tools: dict[str, KnownTool] = {}
        self._searches: dict[int, Search] = {}
        """By the number of their conversation, which would keep its whole request alive."""
        self._characters = 0
        state.at_exit[OpenCalls] = self._close_all

    def open(self, conversation: Conversation, reply: ModelReply, parent: Span, known: int) -> None:
        if not (calls := list(self._unwatched(conversation.request, reply, parent, known))):
            return
        with self._state.lock:
            if known and (search := self._searches.get(conversation.number)):
                _watcher.stop(search)
                search.add(calls)
            else:
                self.close(conversation.number)
                search = self._searches[conversation.number] = Search(calls)
            self._characters += _size(calls)
            while len(self._searches) > 1 and self._is_over_a_limit():
                self.close(next(iter(self._searches)))
        scope = parent.nearest(*SCOPES)
        if scope is not None and not scope.ended and not scope.notes.get("has open calls"):
            scope.notes["has open calls"] = True
            scope.on_end(self._close_under)
        if search.is_broad or search.functions:
            contexts.begin(search)
            may_be_handed_over = search.is_broad or any(tool.is_handed_over for tool in search.tools)
            if (loop := running_loop()) and (_on_step or may_be_handed_over):
                contexts.follow_tasks(loop, (search,), _on_step)
            _watcher.start(search)

    def _is_over_a_limit(self) -> bool:
        return len(self._searches) > _MOST_CONVERSATIONS or self._characters > _MOST_CHARACTERS

    def _unwatched(self, request: ModelRequest, reply: ModelReply, parent: Span, known: int) -> Iterator[OpenCall]:
        asked = [part for part in reply.parts if part.type is PartType.TOOL_CALL and part.name]
        for part in asked[known:]:
            if not _is_watched(str(part.name), parent) and (tool := self._offered(str(part.name), request)):
                yield OpenCall(tool, part.id, str(part.content), parent)
        texts = [] if asked else [str(part.content) for part in reply.parts if part.type is PartType.TEXT]
        for call in text_calls.taught_calls("\n".join(texts), lambda: prompt_of(request)) if texts else ():
            if not _is_watched(call.name, parent):
                kind = "code" if call.protocol is text_calls.Protocol.CODE else "function"
                tool = self._tools.get(call.name) or self._meet(ToolDefinition(call.name, type=kind))
                yield OpenCall(tool, None, call.arguments, parent)

    def _offered(self, name: str, request: ModelRequest) -> KnownTool | None:
        if tool := self._tools.get(name):
            return tool
        return next((self._meet(each) for each in request.tool_definitions() if each.name == name), None)

    def _meet(self, definition: ToolDefinition) -> KnownTool:
        if len(self._tools) >= _MOST_TOOLS:
            self._tools = {}
        tool = KnownTool(definition, self._state.settings.tools.get(definition.name))
        return self._tools.setdefault(definition.name, tool)

    def close(self, conversation: int, request: ModelRequest | None = None) -> None:
        """End the search of the conversation with this number. `request` is the one that answers its calls."""
        if conversation not in self._searches:
            return
        with self._state.lock:
            if (search := self._searches.pop(conversation, None)) is None:
                return
            self._characters -= _size(search.calls)
        contexts.end(search)
        _watcher.stop(search)
        answers = _answers_in(request) if request and any(map(_needs_its_answer, search.calls)) else {}
        for call in search.calls:
            shown = answers.get(call.id, answers.get(None))
            for execution in call.executions:
                execution.settle(shown)
                _abandon(execution)
            if _is_undecided(call):
                search.conclude(call, shown)
            else:
                call.tool.note_call(call.tool.is_confirmed)
            if call.shell is not None:
                call.shell.end()
            call.executions = []

    def _close_under(self, scope: Span) -> None:
        for conversation, search in list(self._searches.items()):
            if search.run is scope.run and search.calls[0].parent.nearest(*SCOPES) is scope:
                self.close(conversation)

    def _close_all(self) -> None:
        for conversation in list(self._searches):
            self.close(conversation)

    def shell_for(self, command: str) -> Span | None:
        """Return the execution of the call that dictated this command, where no function's span is current."""
        here = tracer.place()
        own = [call for search in contexts.searches_here() for call in search.calls]
        for call in own or (self._newest() if here else ()):
            place = here if here is not None and here.run is call.parent.run else call.parent if own else None
            if place is None or not any(text and _is_the_command(text, command) for text in _texts_of(call)):
                continue
            if running := next((each.span for each in call.executions if each.frame and each.span), None):
                return running  # It runs in another thread, or its generator is suspended.
            # Only the command is seen to arrive.
            arguments = call.asked.raw if type(call.asked.value) is dict and len(call.asked.value) == 1 else None
            call.shell = call.shell or tracer.execution(call.name, arguments, call.id, place)
            if call.shell is not None:
                call.shell.at(code_locations.nearest()).notes[STANDS_FOR_A_COMMAND] = True
            return call.shell
        return None

    def around(self, request: ModelRequest) -> Span | None:
        """Return the place of the call whose argument a new conversation opens with."""
        root = span_context.last_root.get()
        calls = [call for call in self._newest() if root is not None and call.parent.run is root.run]
        opening = b"".join(map(bytes, request.items[:4])) if calls else b""
        for call in calls:
            samples = (dumps(text[:_SAMPLE])[1:-1].encode() for text in _texts_of(call) if len(text) >= _LEAST_TASK)
            if any(sample in opening for sample in samples):
                return call.parent
        return None

    def _newest(self) -> list[OpenCall]:
        return [call for search in reversed(list(self._searches.values())) for call in search.calls]


def note(conversation: Conversation, reply: ModelReply, parent: Span | None, known: int = 0) -> None:
    """Open the calls of a reply that has just arrived in this context. The first `known` of them are open already."""
    state = session.active
    if state is not None and state.settings.find_tools and parent is not None and reply.parts:
        if state.open_calls is None:
            with state.lock:
                state.open_calls = state.open_calls or OpenCalls(state)
        state.open_calls.open(conversation, reply, parent, known)


def leave_ended_tool() -> None:
    """End the current span if it is that of a tool whose end was not seen."""
    span = span_context.current()
    execution: Execution | None = span.notes.get("execution") if span is not None else None
    if execution is not None and execution.frame is not None and frames.has_ended(execution.frame):
        _abandon(execution)
        execution.leave()


def as_job(function: Callable[..., Any], *, may_be_awaited: bool = True) -> Callable[..., Any]:
    """Wrap a function that is handed to a thread, so that it takes this context's searches with it."""
    job = contexts.Job(may_be_awaited)

    def work(*args: Any, **kwargs: Any) -> Any:
        job.begin()
        if job.searches and _on_step:
            _on_step()
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        finally:
            attempt(job.end, _on_step)

    return work


def take_from(finished: object) -> None:
    """Search in this thread for the tools of a reply that a thread or a future, which it waited for, has fetched."""
    if contexts.take_from(finished) and _on_step:
        _on_step()


def follow_into(loop: Any) -> None:
    """Search in the tasks that this thread is about to start on another thread's event loop."""
    if _on_step and (searches := contexts.searches_here()):
        contexts.follow_tasks(loop, searches, _on_step)


def _abandon(execution: Execution) -> None:
    if execution.frame is not None:
        _watcher.forget(execution.frame)
    execution.abandon()


def _size(calls: list[OpenCall]) -> int:
    return sum(len(call.asked.raw) for call in calls)


def _texts_of(call: OpenCall) -> list[str]:
    return [text.strip() for text in strings_in(call.asked.value)]


def _answers_in(request: ModelRequest) -> dict[str | None, str]:
    """Return what the request says after the model's last reply: by call id, and all of it under None."""
    parts: list[Part] = []
    for index in reversed(range(len(request.items))):
        message = request.message(index)
        if message.role == "assistant" and parts:
            break
        parts += [part for part in message.parts if part.type in (PartType.TOOL_RESULT, PartType.TEXT)]
    answers: dict[str | None, str] = {}
    for part in reversed(parts):
        if part.type is PartType.TOOL_RESULT and part.id:
            answers[part.id] = answers.get(part.id, "") + str(part.content)
    return {**answers, None: "\n".join(str(part.content) for part in reversed(parts))}


def _is_undecided(call: OpenCall) -> bool:
    """Say whether the call's function was looked for, and is not already known to have run."""
    return bool(call.is_searched or call.tool.functions) and not (call.tool.is_confirmed and call.times_recorded)


def _needs_its_answer(call: OpenCall) -> bool:
    return _is_undecided(call) or any(each.yielded for each in call.executions)


def prompt_of(request: ModelRequest) -> str:
    messages = map(request.message, range(min(3, len(request.items))))
    return "\n".join(str(part.content) for part in parts_of(messages, PartType.TEXT))


def _is_watched(name: str, parent: Span) -> bool:
    if name in tracer.watched_tools or name in tracer.mcp_tools:
        return True
    lists = (span.attributes.get(semconv.WATCHED_TOOLS, ()) for span in parent.lineage())
    return any(name in names or "*" in names for names in lists)


def _is_the_command(text: str, command: str) -> bool:
    plain = command.replace("'\"'\"'", "'")  # As `shlex.join` writes a quote.
    return plain == text or plain.endswith((f"-c {text}", f"-c '{text}'", f"-lc {text}", f"-lc '{text}'"))
