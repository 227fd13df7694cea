"""One HTTP attempt at a model API: the shown and asked views."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.environment import program
from harnesstrace.capture.errors import guarded, raise_if_injected
from harnesstrace.capture.model_calls.conversations import Conversation, Conversations, Sent, delta
from harnesstrace.capture.spans import code_locations, span_context, tracer
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.tool_discovery import open_calls
from harnesstrace.semconv import Ending, Finish, Kind, Status
from harnesstrace.wire.jsontext import dumps, loads_or
from harnesstrace.wire.known_start import read_after
from harnesstrace.wire.messages import Message, ModelReply, PartType
from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers import providers_at
from harnesstrace.wire.providers.provider import Provider
from harnesstrace.wire.replies import parse_reply

_given: ContextVar[tuple[str | None, Any, Iterable[str]] | None] = ContextVar("harnesstrace.given", default=None)


@contextlib.contextmanager
def giving(system: str | None, tool_choice: Any, strict: Iterable[str]) -> Iterator[None]:
    """Note what a client library's call was given, for `Span.given` of the requests made inside the block."""
    outer = _given.get()
    _given.set((system, tool_choice, strict))
    try:
        yield
    finally:
        _given.set(outer)


def is_model_path(path: str) -> bool:
    return bool(providers_at(path))


def model_exchange(path: str, body: bytes, host: str | None = None, port: int | None = None) -> "Exchange | None":
    """Begin to record a POST. None if it is no request to a model, or is already being recorded."""
    state = session.active
    if state is not None and state.open_calls:
        open_calls.leave_ended_tool()
    parent = span_context.current()
    if state is None or (parent is not None and parent.kind is Kind.MODEL):
        return None
    own = _own_conversation(parent)
    if not (found := read_after(own.known_start if own else None, path, body)):
        return None
    provider, request, known_start = found
    if request.model is None:
        return None
    if state.interceptor is not None:
        state.interceptor.before_request(host, port, parent, request)
    span, conversation = _begin(state, provider, request, len(body), own, (host, port))
    conversation.known_start = known_start
    span_context.last_conversation.set(conversation)
    if program.launched:
        program.launched.asked(state, span)
    return Exchange(span, provider, conversation)


def _begin(
    state: session.Session,
    provider: Provider,
    request: ModelRequest,
    size: int,
    own: Conversation | None,
    server: tuple[str | None, int | None],
) -> tuple[Span, Conversation]:
    """Start the request's span, in the conversation that it continues or in a new one."""
    parent = span_context.current()
    if parent is None:
        known = state.conversations
        own = own if own and own.run.session is state else None
    else:
        known = parent.run.conversations = parent.run.conversations or Conversations(64)
    # Users may have said the very same so far. Under the lock, each of their requests takes another conversation.
    with state.lock:
        continued = known.find(request, own)
        # Chosen before the span starts: a reader goes by start, and another thread may move the conversation on.
        base = continued or own or known.latest()
        sent = base.sent if base else None
        attempt = _attempt(request, continued)
        if continued:
            continued.claim(request)
    if continued and state.open_calls:
        state.open_calls.close(continued.number, request)
        parent = parent and span_context.current()
    parent = parent or _place_outside_a_run(state, request, continued)
    earlier = sent if sent and sent.run is parent.run and not state.settings.full_history else None
    span = _started(provider, request, parent, size, *server)
    span.attributes[semconv.ATTEMPT] = attempt
    _hold_request(span, request, earlier)
    if given := _given.get():
        system, tool_choice, strict = given
        span.given(None if continued else system, tool_choice, strict)  # Once in a conversation, for its size.
    conversation = continued or Conversation(request, size, span)
    conversation.advance(request, size, span, attempt)
    with state.lock:
        known.touch(conversation)
    return span, conversation


def _own_conversation(parent: Span | None) -> Conversation | None:
    """Return this task's latest conversation, unless that was in another run."""
    own = span_context.last_conversation.own()
    if own is None:
        return None
    is_here = own.run is parent.run if parent else own.run.implicit
    return own if is_here else None


def _place_outside_a_run(state: session.Session, request: ModelRequest, continued: Conversation | None) -> Span:
    place = None
    if continued:
        place = continued.parent
    elif state.open_calls:
        place = state.open_calls.around(request)
    place = place or tracer.implicit_root(state)
    span_context.last_root.set(place)
    return place


def _attempt(request: ModelRequest, continued: Conversation | None) -> int:
    if continued and continued.failed and continued.request.items == request.items:
        return continued.attempt + 1
    return 1


def _started(
    provider: Provider, request: ModelRequest, parent: Span, size: int, host: str | None, port: int | None
) -> Span:
    span = Span(Kind.MODEL, request.model or "", parent.run, parent).set(semconv.REQUEST_MODEL, request.model)
    span.name = f"{provider.operation} {span.attributes[semconv.REQUEST_MODEL]}".strip()
    # What a sampler may go by is there from the start.
    span.attributes |= {semconv.OPERATION: provider.operation, semconv.PROVIDER: provider.vendor}
    span.set(semconv.SERVER_ADDRESS, host).set(semconv.SERVER_PORT, port)
    span.start().at(code_locations.nearest()).called_from(code_locations.stack())
    span.attributes |= {
        semconv.API: provider.api,
        semconv.REQUEST_BYTES: size,
        semconv.INPUT_COUNT: len(request.items),
    }
    for name, value in request.facts().items():
        span.set(name, value)
    return span


def _hold_request(span: Span, request: ModelRequest, base: Sent | None) -> None:
    earlier, earlier_id = (base.request, base.span_id) if base else (None, None)
    kept, fresh = delta(earlier, request) if earlier else ([], list(range(len(request.items))))
    if kept:
        span.attributes |= {semconv.INPUT_EXTENDS: earlier_id, semconv.INPUT_KEPT: kept}
    span.hold(semconv.INPUT_MESSAGES, [request.message(index) for index in fresh])
    if not (kept and earlier and earlier.tools == request.tools):
        span.offered(request.tool_definitions())
    if request.output_schema:
        span.hold(semconv.OUTPUT_SCHEMA, dumps(request.output_schema))


class Exchange:
    def __init__(self, span: Span, provider: Provider, conversation: Conversation) -> None:
        self.span = span
        self._provider, self._conversation = provider, conversation
        self.may_open_calls = True
        self._early_calls = 0
        """How many were opened before the reply had its finish reason."""

    @property
    def is_streamed(self) -> bool:
        return semconv.REQUEST_STREAM in self.span.attributes

    def sent_by(self, client: str) -> None:
        """Record the HTTP client's name and version, unless the run's last request had the same."""
        if self.span.run.http_client != client:
            self.span.run.http_client = client
            self.span.set(semconv.HTTP_CLIENT, client)

    def heard(self) -> None:
        """Record the time at which the first bytes of a streamed response arrived."""
        if self.is_streamed:
            self.span.attributes.setdefault(semconv.FIRST_CHUNK, (time.time_ns() - self.span.start_time) / 1e9)

    def expect_tools(self, status: int, body: bytes) -> None:
        """Look out for the tools of the calls that are complete, though the stream is still open."""
        if not self.span.run.session.settings.find_tools or self._conversation.span_id != self.span.id:
            return
        reply = self._parsed(status, body)
        if reply.finish == Finish.TOOL_CALL:
            self._conversation.answered(reply, False)
            self._open_calls(reply)
        elif reply.finish is None and self.span.run.session is session.active:
            calls = (part for part in reply.parts if part.type is PartType.TOOL_CALL)
            complete = list(itertools.takewhile(lambda part: loads_or(str(part.content)), calls))
            open_calls.note(self._conversation, ModelReply(parts=complete), self.span.parent, self._early_calls)
            self._early_calls = max(self._early_calls, len(complete))

    @guarded
    def finish(
        self,
        status: int | None,
        body: bytes = b"",
        error: BaseException | None = None,
        *,
        exhausted: bool = True,
        at: int | None = None,
    ) -> None:
        """End with the decoded bytes that arrived. `exhausted` is False if the client stopped reading, `at` then."""
        span = self.span
        if span.ended:
            return
        reply = self._parsed(status, body)
        if reply.ending is Ending.CUT:
            if isinstance(error, Exception):
                reply.ending = Ending.DROPPED
            elif reply.finish and not exhausted:
                reply.ending = Ending.COMPLETE  # Only the closing event was left unread.
            elif error is not None or not exhausted:
                reply.ending = Ending.ABANDONED
        failed = reply.error_type is not None or reply.ending in (Ending.CUT, Ending.DROPPED)
        if self._conversation.span_id == span.id:
            self._conversation.answered(reply, failed or reply.ending is Ending.ABANDONED)
        _hold_reply(span, reply)
        span.set(semconv.HTTP_STATUS, status)
        if failed:
            span.status(Status.ERROR)
        span.end(error if reply.ending is not Ending.COMPLETE else None, at)
        if self._conversation.span_id == span.id:
            self._open_calls(reply)

    def _parsed(self, status: int | None, body: bytes) -> ModelReply:
        try:
            return parse_reply(self._provider, status, body) if status else ModelReply(ending=Ending.CUT)
        except (AttributeError, TypeError, LookupError, ValueError) as unreadable:
            raise_if_injected(unreadable)
            return ModelReply(error_type="unreadable_response")

    def _open_calls(self, reply: ModelReply) -> None:
        if self.may_open_calls and self.span.run.session is session.active:
            self.may_open_calls = False
            open_calls.note(self._conversation, reply, self.span.parent, self._early_calls)


def _hold_reply(span: Span, reply: ModelReply) -> None:
    span.attributes[semconv.ENDING] = reply.ending.value
    span.set(semconv.RESPONSE_ID, reply.id).set(semconv.RESPONSE_MODEL, reply.model)
    span.set(semconv.FINISH_REASONS, reply.finish and [reply.finish])
    if reply.is_refusal:
        span.set(semconv.IS_REFUSAL, True)
    if reply.error_type:
        span.set(semconv.ERROR_TYPE, reply.error_type).hold(semconv.ERROR_MESSAGE, reply.error_message)
        span.set(semconv.ERROR_PARAMETER, reply.error_parameter)
    if reply.parts or reply.finish:
        span.hold(semconv.OUTPUT_MESSAGES, [Message("assistant", tuple(reply.parts))])
    if reply.usage:
        span.attributes |= reply.usage.facts()
