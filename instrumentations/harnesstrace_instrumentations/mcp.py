"""Records an MCP tool's result as the server sent it, before any framework renders it, and carries the run there."""

import functools
import inspect
import json
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Part, PartType, Span, Status, semconv

library = Instrumentation("mcp", "1.30 and 2.4")
_MOST_NAMES = 10_000
_CARRIER = "harnesstrace"
_awaited_tasks: "weakref.WeakKeyDictionary[Span, dict[str, tuple[str, Any]]]" = weakref.WeakKeyDictionary()
"""For the span that called tools which the server runs as tasks: each task's id, tool and arguments."""
_task_headers: ContextVar[Any] = ContextVar("harnesstrace.mcp_task", default=None)


@library.around("mcp.client.session", "ClientSession.call_tool", runs_tools=True)
def _call_tool(call: Call) -> Iterator[Span | None]:
    name, arguments = call.argument("name"), call.argument("arguments") or {}
    span = recording.execution(name, arguments)
    call.tool = recording.ToolFunction(as_result=_as_result)
    if span is not None and _takes_meta():
        present = call.kwargs.get("meta") or {}
        with recording.within(span):
            call.replace("meta", {**present, **recording.trace_headers(present, labels=False)})
    yield span and span.set(semconv.MCP_METHOD, "tools/call")
    if span is not None and call.error is None:
        if hasattr(call.result, "content"):
            note_result(span, call.result.model_dump(by_alias=True, mode="json"))
        else:  # The server wants more input, or runs the tool as a task. The result comes with a later request.
            span.status(Status.PAUSED).set(semconv.PAUSED_AFTER_WORK, False)
            if span.parent is not None and (task_id := getattr(call.result, "task_id", None)):
                _awaited_tasks.setdefault(span.parent, {})[task_id] = name, arguments


@functools.cache
def _takes_meta() -> bool:
    from mcp import ClientSession

    return "meta" in inspect.signature(ClientSession.call_tool).parameters


@library.around("mcp.client.session", "ClientSession.send_request")
def _poll_task(call: Call) -> Iterator[None]:
    """Record a task's result as the tool's, if the code that called the tool is still waiting for it."""
    if not _awaited_tasks or getattr(call.argument("request"), "method", None) != "tasks/get":
        return
    here = recording.current()
    yield None
    task, awaited = call.result, _awaited_tasks.get(here, {}) if here else {}
    if getattr(task, "status", None) not in ("completed", "failed") or task.task_id not in awaited:
        return
    if span := recording.execution(*awaited.pop(task.task_id)):
        if task.status == "completed":
            note_result(span, task.result or {})
        else:
            span.result(str((task.error or {}).get("message") or task.status_message or "")).status(Status.ERROR)
        span.set(semconv.MCP_METHOD, "tools/call").end()


@library.around("mcp.server.runner", "ServerRunner._on_request", optional=True)
def _serve(call: Call) -> Iterator[Span | None]:
    if call.argument("method") == "tools/call":
        yield from _tool_job((call.argument("params") or {}).get("_meta"))


@library.around("mcp.server.lowlevel.server", "Server._handle_request", optional=True)
def _serve_before_2(call: Call) -> Iterator[Span | None]:
    if (request := call.argument("req")).method == "tools/call" and request.params.meta is not None:
        yield from _tool_job(request.params.meta.model_extra)


def _tool_job(headers: Any) -> Iterator[Span | None]:
    with recording.job(headers if isinstance(headers, dict) else {}, "tools/call", awaited=True, labels=False) as span:
        yield span


@library.around("fastmcp_tasks.context", "TaskContextSnapshot.to_json")
def _save_task(call: Call) -> Iterator[None]:
    """FastMCP runs a task in a worker, which gets this snapshot of the request."""
    yield None
    if call.error is None and (headers := recording.trace_headers(labels=False)):
        call.result = json.dumps({**json.loads(call.result), _CARRIER: headers})


@library.around("fastmcp_tasks.context", "TaskContextSnapshot.from_json")
def _load_task(call: Call) -> Iterator[None]:
    yield None
    _task_headers.set(json.loads(call.argument("raw")).get(_CARRIER) if call.error is None else None)


@library.around("fastmcp_tasks.components", "reentrant_task_fn")
def _wrap_task(call: Call) -> Iterator[None]:
    yield None
    if call.error is None:
        call.result = recording.observed(call.result, lambda _: _tool_job(_task_headers.get()))


def _as_result(value: Any) -> Any:
    from mcp.types import CallToolResult

    if isinstance(value, Exception):
        value = {"content": [{"type": "text", "text": str(value)}], "isError": True}
    elif not (isinstance(value, dict) and "content" in value):
        value = {"content": [{"type": "text", "text": str(value)}]}
    return CallToolResult.model_validate(value)


@library.around("mcp.client.session", "ClientSession.list_tools")
def _list_tools(call: Call) -> Iterator[None]:
    yield None
    if len(recording.mcp_tools) < _MOST_NAMES:
        recording.mcp_tools.update(tool.name for tool in getattr(call.result, "tools", ()))


def note_result(span: Span, result: dict[str, Any]) -> None:
    """Record a `CallToolResult`, given in its JSON form, as the span's result."""
    parts = [_part(block) for block in result.get("content") or ()]
    if (structured := result.get("structuredContent")) is not None:
        parts.append(Part(PartType.STRUCTURED, json.dumps(structured, ensure_ascii=False)))
    span.result(parts or "").status(Status.ERROR if result.get("isError") else Status.OK)


def _part(block: dict[str, Any]) -> Part:
    inner = block.get("resource") or block
    if inner.get("text") is not None or block.get("type") == "resource_link":
        return Part(PartType.TEXT, str(inner.get("text") or inner.get("uri") or ""))
    return Part(PartType.BLOB, name=str(block.get("type")))
