"""The Claude Agent SDK. The harness is another process, so only the JSON frames that it exchanges are recorded."""

import json
import weakref
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import (
    Call,
    Decision,
    HookEvent,
    HookKind,
    Instrumentation,
    Kind,
    Span,
    Status,
    Transcript,
    semconv,
)
from harnesstrace_instrumentations._shared import notes_on, task_of
from harnesstrace_instrumentations.mcp import note_result

library = Instrumentation("claude-agent-sdk", "0.2")

_TRANSPORT = "claude_agent_sdk._internal.transport.subprocess_cli"
_EVENTS = {"PreToolUse": HookEvent.BEFORE_TOOL, "PostToolUse": HookEvent.AFTER_TOOL, "UserPromptSubmit": "prompt"}
_DECISIONS = {"allow": Decision.ALLOW, "deny": Decision.DENY, "block": Decision.DENY, "ask": Decision.ASK}
Frame = dict[str, Any]


class _Turn:
    """Records the frames from a prompt to its result."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self._conversations: dict[str | None, tuple[Span, Transcript]] = {None: (span, Transcript(span))}
        self._tools: dict[str, tuple[Span, Frame]] = {}
        self._open_requests: dict[str, Span] = {}

    def sent(self, frame: Frame) -> None:
        if frame.get("type") == "user":
            self._conversations[None][1].heard(frame["message"])
        elif frame.get("request", {}).get("subtype") == "interrupt":
            recording.event(Kind.CANCEL, "", self.span)
        elif span := self._open_requests.pop(frame.get("response", {}).get("request_id"), None):
            _note_answer(span, frame["response"])

    def received(self, frame: Frame) -> None:
        kind, owner = frame.get("type"), frame.get("parent_tool_use_id")
        if frame.get("subtype") == "init":
            self.span.set(semconv.CONVERSATION_ID, frame.get("session_id"))
        if kind == "assistant" and frame["message"].get("model") != "<synthetic>":
            self._note_reply(frame["message"], owner)
        elif kind == "user":
            self._note_input(frame["message"], owner)
        elif kind == "control_request" and (span := self._request(frame["request"])):
            self._open_requests[frame["request_id"]] = span
        elif frame.get("subtype") == "compact_boundary" and (
            span := recording.step(Kind.CONTEXT, "compaction", self.span)
        ):
            span.set(semconv.CONTEXT_KIND, "summary").start(announce=False).end()

    def _conversation(self, owner: str | None) -> tuple[Span, Transcript]:
        if owner not in self._conversations:
            tool, asked = self._tools.get(owner or "", (self.span, {}))
            name = str(asked.get("subagent_type") or "agent")
            child = recording.subagent(name, asked.get("prompt"), tool) or self.span
            self._conversations[owner] = (child, Transcript(child))
        return self._conversations[owner]

    def _note_reply(self, message: Frame, owner: str | None) -> None:
        speaker, transcript = self._conversation(owner)
        transcript.said(message)
        for block in message.get("content") or ():
            if block.get("type") == "tool_use" and (
                span := recording.tool_call(block["name"], block["id"], block.get("input"), speaker)
            ):
                self._tools[block["id"]] = (span, block.get("input") or {})

    def _note_input(self, message: Frame, owner: str | None) -> None:
        self._conversation(owner)[1].heard(message)
        for block in message["content"] if isinstance(message.get("content"), list) else ():
            if block.get("type") == "tool_result" and block.get("tool_use_id") in self._tools:
                span, asked = self._tools[block["tool_use_id"]]
                if asked.get("run_in_background") is False:
                    self._end_conversation(block["tool_use_id"])
                # The result is the one that the model is shown, and would be no second view.
                span.status(Status.ERROR if block.get("is_error") else Status.OK).end()

    def _end_conversation(self, owner: str | None) -> None:
        if owner in self._conversations:
            span, transcript = self._conversations.pop(owner)
            if span is not self.span and (answer := transcript.answer):
                span.returned(answer)
            transcript.close()
            if span is not self.span:
                span.end()

    def _request(self, request: Frame) -> Span | None:
        given, call_id = request.get("input") or {}, request.get("tool_use_id")
        if request.get("subtype") == "can_use_tool":
            about: dict[str, Any] = {"tool": request.get("tool_name"), "call_id": call_id, "arguments": given}
            return recording.hook("can_use_tool", HookEvent.BEFORE_TOOL, HookKind.APPROVAL, **about, parent=self.span)
        if request.get("subtype") == "hook_callback":
            event, tool = str(given.get("hook_event_name")), given.get("tool_name")
            return recording.hook(
                event, _EVENTS.get(event, event), tool=tool, call_id=tool and call_id, parent=self.span
            )
        message = request.get("message") or {}
        if message.get("method") != "tools/call":
            return None
        name = f"mcp__{request.get('server_name')}__{message['params']['name']}"
        arguments = message["params"].get("arguments")
        for tool, asked in self._tools.values():
            if tool.subject == name and asked == arguments and not tool.ended:
                span = recording.execution(name, arguments or {}, parent=tool)
                return span and span.set(semconv.MCP_METHOD, "tools/call")
        return None

    def end(self, result: Frame | None) -> None:
        for owner in list(self._conversations):
            self._end_conversation(owner)
        for span in (*self._open_requests.values(), *(span for span, _ in self._tools.values())):
            if not span.ended:
                span.status(Status.CANCELLED).end()
        if result is None:
            self.span.status(Status.CANCELLED)
        elif "max_" in str(result.get("subtype")):
            self.span.status(Status.LIMIT)
        elif result.get("is_error") or result.get("subtype") != "success":
            self.span.status(Status.ERROR)
        else:
            self.span.returned(result.get("structured_output") or result.get("result") or "")
        self.span.end()


def _note_answer(span: Span, response: Frame) -> None:
    answer = response.get("response") or {}
    own = answer.get("hookSpecificOutput") or {}
    verdict = answer.get("behavior") or own.get("permissionDecision") or answer.get("decision")
    if response.get("subtype") == "error":
        span.status(Status.ERROR).text(semconv.ERROR_MESSAGE, response.get("error")).set(semconv.ERROR_TYPE, "error")
    elif span.kind is Kind.EXECUTION:
        reply = answer.get("mcp_response") or {}
        note_result(
            span,
            reply.get("result") or {"isError": True, "content": [{"text": reply.get("error", {}).get("message", "")}]},
        )
    elif own.get("updatedInput") or own.get("updatedMCPToolOutput") or own.get("updatedToolOutput"):
        span.decide(Decision.MODIFY)
    elif decision := _DECISIONS.get(str(verdict)):
        asked = str(span.content.get(semconv.TOOL_ARGUMENTS, "null"))
        if decision is Decision.ALLOW and json.loads(asked) not in (None, answer.get("updatedInput")):
            decision = Decision.MODIFY
        span.decide(decision, answer.get("message") or own.get("permissionDecisionReason") or answer.get("reason"))
        span.text(semconv.TOOL_ARGUMENTS, answer.get("updatedInput"))
    span.end()


_turns: "weakref.WeakKeyDictionary[Any, _Turn]" = weakref.WeakKeyDictionary()


@library.around(_TRANSPORT, "SubprocessCLITransport.write")
def _write(call: Call) -> Iterator[None]:
    frame, transport = json.loads(call.argument("data")), call.instance
    begins = frame.get("type") == "user" and transport not in _turns
    if begins and (span := recording.agent("claude", library.library, task=task_of(frame["message"]))):
        _turns[transport] = _Turn(span.limits(model_calls=getattr(transport._options, "max_turns", None)))
        if getattr(transport._options, "fork_session", False) and not notes_on(transport).get("forked"):
            notes_on(transport)["forked"] = True
            recording.event(Kind.INTENT, recording.Intent.FORK, span)
    if turn := _turns.get(transport):
        turn.sent(frame)
    yield None


@library.around(_TRANSPORT, "SubprocessCLITransport.read_messages")
def _read(call: Call) -> Iterator[None]:
    def on_item(frame: Frame) -> None:
        if turn := _turns.get(call.instance):
            _turns.pop(call.instance).end(frame) if frame.get("type") == "result" else turn.received(frame)

    call.on_item = on_item
    yield None
    if turn := _turns.pop(call.instance, None):
        turn.end(None if call.error is None or not isinstance(call.error, Exception) else {"is_error": True})
