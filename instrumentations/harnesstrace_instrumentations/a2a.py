"""Records an agent that is reached over A2A as a child, and carries the run to it where it records too."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Part, PartType, Span, Status, semconv

library = Instrumentation("a2a-sdk", "1.4")
_AGENTS_CLIENT = "agents.extensions.a2a.client"
_SENDS = "sends over A2A"
_STATUSES = {
    "TASK_STATE_COMPLETED": Status.OK,
    "TASK_STATE_FAILED": Status.ERROR,
    "TASK_STATE_REJECTED": Status.ERROR,
    "TASK_STATE_CANCELED": Status.CANCELLED,
    "TASK_STATE_INPUT_REQUIRED": Status.PAUSED,
    "TASK_STATE_AUTH_REQUIRED": Status.PAUSED,
}
_MOST_RUNNING = 1000
_running: dict[str, str] = {}
"""The agent's name for each task that was sent from here, and has not been seen to end."""


class _Task:
    """What a client has heard of a task so far. It ends the child's span when the task stops."""

    def __init__(self, span: Span | None) -> None:
        self._span, self._id = span, ""
        self._artifacts: dict[str, list[Part]] = {}

    def hear(self, event: Any) -> None:
        kind = type(event).__name__
        if kind == "StreamResponse":
            self.hear(getattr(event, event.WhichOneof("payload")))
        elif kind == "Message":
            self._end(Status.OK, _parts(event.parts))
        elif kind == "TaskArtifactUpdateEvent":
            self._add(event.artifact, event.append)
        else:
            self._id = event.id if kind == "Task" else event.task_id
            for artifact in getattr(event, "artifacts", ()):
                self._add(artifact, False)
            state = event.status.DESCRIPTOR.fields_by_name["state"].enum_type.values_by_number[event.status.state]
            if state.name in _STATUSES:
                self._stop(_STATUSES[state.name], state.name, _parts(event.status.message.parts))

    def _add(self, artifact: Any, append: bool) -> None:
        if append:
            self._artifacts.setdefault(artifact.artifact_id, []).extend(_parts(artifact.parts))
        else:
            self._artifacts[artifact.artifact_id] = _parts(artifact.parts)

    def _stop(self, status: Status, state: str, message: list[Part]) -> None:
        if self._span is None and self._id in _running:
            self._span = recording.subagent(_running[self._id])
        _running.pop(self._id, None)
        if self._span is not None and status is Status.ERROR:
            self._span.set(semconv.ERROR_TYPE, state).text(semconv.ERROR_MESSAGE, _text(message) or None)
        results = [part for parts in self._artifacts.values() for part in _merged(parts)]
        self._end(status, results or ([] if status is Status.ERROR else message))

    def _end(self, status: Status, result: list[Part]) -> None:
        if self._span is not None and not self._span.ended:
            self._span.returned(result or "").status(status).end()

    def leave(self, error: BaseException | None) -> None:
        """The client has stopped listening. A task that still runs may be asked for later."""
        if self._span is None or self._span.ended or not self._id:
            return
        if len(_running) >= _MOST_RUNNING:
            del _running[next(iter(_running))]
        _running[self._id] = self._span.subject
        if not isinstance(error, Exception):
            self._span.status(Status.PAUSED).end()


def _parts(parts: Iterable[Any]) -> list[Part]:
    return list(map(_part, parts))


def _part(part: Any) -> Part:
    if part.HasField("data"):
        from google.protobuf.json_format import MessageToDict

        return Part(PartType.STRUCTURED, json.dumps(MessageToDict(part.data), ensure_ascii=False))
    if part.HasField("text"):
        return Part(PartType.TEXT, part.text)
    return Part(PartType.BLOB, name=part.media_type or "file")


def _text(parts: list[Part]) -> str:
    return "".join(str(part.content) for part in parts if part.type is PartType.TEXT)


def _merged(parts: list[Part]) -> list[Part]:
    """Join the texts of one artifact, which a stream sends in pieces."""
    others = [part for part in parts if part.type is not PartType.TEXT]
    return [Part(PartType.TEXT, text), *others] if (text := _text(parts)) else others


def _follow(call: Call, span: Span | None) -> Iterator[Span | None]:
    task = _Task(span)
    call.on_item = task.hear
    yield span
    if call.result is not None:
        task.hear(call.result)
    task.leave(call.error)


@library.around("a2a.client.base_client", "BaseClient.send_message")
def _send(call: Call) -> Iterator[Span | None]:
    from a2a.client import ClientCallContext

    question = _text(_parts(call.argument("request").message.parts))
    if (span := recording.subagent(call.instance._card.name or "remote agent", question or None)) is None:
        return
    context = call.kwargs.get("context") or ClientCallContext()
    present = context.service_parameters or {}
    with recording.within(span):
        headers = recording.trace_headers(present, labels=False)
    call.replace("context", context.model_copy(update={"service_parameters": {**present, **headers}}))
    yield from _follow(call, span)


@library.around("a2a.client.base_client", "BaseClient.get_task", "BaseClient.subscribe")
@library.around(_AGENTS_CLIENT, "A2AClient.get_task")
def _ask_later(call: Call) -> Iterator[Span | None]:
    if _running:
        yield from _follow(call, None)


@library.around(_AGENTS_CLIENT, "A2AClient.send_message", "A2AClient.continue_task")
def _send_from_agents_sdk(call: Call) -> Iterator[Span | None]:
    import httpx2

    content = call.argument("content")
    if span := recording.subagent("remote agent", content if isinstance(content, str) else None):
        span.notes[_SENDS] = True
        library.patch(httpx2.AsyncClient, "build_request", _add_headers)  # This client takes none of its own.
        yield from _follow(call, span)


def _add_headers(call: Call) -> Iterator[None]:
    if (span := recording.current()) and _SENDS in span.notes:
        yield None
        if call.error is None and call.result.method == "POST":
            call.result.headers.update(recording.trace_headers(call.result.headers, labels=False))


@library.around(
    "a2a.server.request_handlers.default_request_handler_v2",
    "DefaultRequestHandlerV2.on_message_send",
    "DefaultRequestHandlerV2.on_message_send_stream",
)
@library.around(
    "a2a.server.request_handlers.default_request_handler",
    "LegacyRequestHandler.on_message_send",
    "LegacyRequestHandler.on_message_send_stream",
)
def _serve(call: Call) -> Iterator[Span | None]:
    context = call.kwargs.get("context") or call.args[1]
    grpc = context.state.get("grpc_context")
    headers = dict(iter(grpc.invocation_metadata() or ())) if grpc else context.state.get("headers")
    with recording.job(headers, "message/send", awaited=True, labels=False) as span:
        yield span
