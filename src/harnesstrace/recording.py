"""The API for instrumentations, ours and a third party's."""

from harnesstrace import semconv
from harnesstrace.capture.blocking_io import set_sandbox_exit
from harnesstrace.capture.environment.http_writes import note_post
from harnesstrace.capture.errors import guarded
from harnesstrace.capture.hops.jobs import job, saved_step, trace_headers
from harnesstrace.capture.hops.workflows import Workflow
from harnesstrace.capture.model_calls.exchange import Exchange, giving, is_model_path, model_exchange
from harnesstrace.capture.model_calls.transcript import Transcript
from harnesstrace.capture.patch.instrumentation import Instrumentation, Remedy
from harnesstrace.capture.patch.interceptor import ToolFunction
from harnesstrace.capture.patch.observer import Call, Observer, observed
from harnesstrace.capture.spans.describe import is_bulky
from harnesstrace.capture.spans.live_span import Span, within
from harnesstrace.capture.spans.tracer import (
    agent,
    context,
    current,
    delivery,
    enclosing,
    event,
    execution,
    hook,
    mcp_tools,
    resumable,
    step,
    subagent,
    tool_call,
)
from harnesstrace.semconv import ContextKind, Decision, HookEvent, HookKind, Intent, Kind, Status
from harnesstrace.wire.blocks import is_block as is_content_block
from harnesstrace.wire.blocks import parts as content_parts
from harnesstrace.wire.messages import Part, PartType

__all__ = [
    "Call",
    "ContextKind",
    "Decision",
    "Exchange",
    "HookEvent",
    "HookKind",
    "Instrumentation",
    "Intent",
    "Kind",
    "Observer",
    "Part",
    "PartType",
    "Remedy",
    "Span",
    "Status",
    "ToolFunction",
    "Transcript",
    "Workflow",
    "agent",
    "content_parts",
    "context",
    "current",
    "delivery",
    "enclosing",
    "event",
    "execution",
    "giving",
    "guarded",
    "hook",
    "is_bulky",
    "is_content_block",
    "is_model_path",
    "job",
    "mcp_tools",
    "model_exchange",
    "note_post",
    "observed",
    "resumable",
    "saved_step",
    "semconv",
    "set_sandbox_exit",
    "step",
    "subagent",
    "tool_call",
    "trace_headers",
    "within",
]
