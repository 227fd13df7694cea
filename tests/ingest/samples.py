"""One small run, whose tool's result is cut without a notice, as other tracers and harnesses would store it."""

import json

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from harnesstrace.testing import TASK
from tests.story import LOG

ARGUMENTS = {"path": "build.log"}
RAW = json.dumps(ARGUMENTS)
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": RAW}}


def history(shown):
    return [
        {"role": "user", "content": TASK},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": shown},
        {"role": "assistant", "content": "Done."},
    ]


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    return {
        name: leaf
        for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        for name, leaf in flattened(f"{prefix}.{key}", item).items()
    }


def genai(messages, reply):
    def convert(message):
        if message["role"] == "tool":
            return {
                "role": "tool",
                "parts": [{"type": "tool_call_response", "id": "c1", "response": message["content"]}],
            }
        call = {"type": "tool_call", "id": "c1", "name": "read", "arguments": ARGUMENTS}
        return {
            "role": message["role"],
            "parts": [call if "tool_calls" in message else {"type": "text", "content": message["content"]}],
        }

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([*map(convert, messages)]),
        "gen_ai.output.messages": json.dumps([convert(reply)]),
    }


def genai_events(messages, reply):
    events = [
        (
            f"gen_ai.{each['role']}.message",
            {"gen_ai.event.content": json.dumps({**each, "id": each.get("tool_call_id")})},
        )
        for each in messages
    ]
    return {
        "gen_ai.operation.name": "chat",
        "events": [*events, ("gen_ai.choice", {"gen_ai.event.content": json.dumps({"message": reply})})],
    }


def openinference(messages, reply):
    def convert(message):
        return {"message": {**message, "tool_calls": [{"tool_call": each} for each in message.get("tool_calls", ())]}}

    return {
        "openinference.span.kind": "LLM",
        **flattened("llm.input_messages", [*map(convert, messages)]),
        **flattened("llm.output_messages", [convert(reply)]),
    }


def openllmetry(messages, reply):
    def convert(message):
        return {
            **message,
            "tool_calls": [{"id": each["id"], **each["function"]} for each in message.get("tool_calls", ())],
        }

    return {
        "llm.request.type": "chat",
        **flattened("gen_ai.prompt", [*map(convert, messages)]),
        **flattened("gen_ai.completion", [convert(reply)]),
    }


def adk(messages, reply):
    def convert(message):
        if message["role"] == "tool":
            return {
                "role": "user",
                "parts": [{"function_response": {"name": "read", "response": {"result": message["content"]}}}],
            }
        part = (
            {"function_call": {"name": "read", "args": ARGUMENTS}}
            if "tool_calls" in message
            else {"text": message["content"]}
        )
        return {"role": message["role"].replace("assistant", "model"), "parts": [part]}

    return {
        "gcp.vertex.agent.llm_request": json.dumps({"contents": [*map(convert, messages)]}),
        "gcp.vertex.agent.llm_response": json.dumps({"content": convert(reply)}),
    }


def vercel(messages, reply):
    call = {"type": "tool-call", "toolCallId": "c1", "toolName": "read", "input": ARGUMENTS}

    def convert(message):
        result = {
            "type": "tool-result",
            "toolCallId": "c1",
            "output": {"type": "text", "value": message.get("content")},
        }
        return {
            "role": message["role"],
            "content": [result]
            if message["role"] == "tool"
            else [call]
            if "tool_calls" in message
            else message["content"],
        }

    said = (
        {"ai.response.toolCalls": json.dumps([call])}
        if "tool_calls" in reply
        else {"ai.response.text": reply["content"]}
    )
    return {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.prompt.messages": json.dumps([*map(convert, messages)]),
        **said,
    }


GENAI_TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "read",
    "gen_ai.tool.call.arguments": RAW,
    "gen_ai.tool.call.result": LOG,
}
DIALECTS = {
    "genai": (genai, GENAI_TOOL),
    "genai events": (genai_events, GENAI_TOOL),
    "openinference": (
        openinference,
        {"openinference.span.kind": "TOOL", "tool.name": "read", "input.value": RAW, "output.value": LOG},
    ),
    "openllmetry": (
        openllmetry,
        {"traceloop.span.kind": "tool", "traceloop.entity.name": "read", "traceloop.entity.output": json.dumps(LOG)},
    ),
    "adk": (
        adk,
        {
            "gen_ai.tool.name": "read",
            "gcp.vertex.agent.tool_call_args": RAW,
            "gcp.vertex.agent.tool_response": json.dumps({"result": LOG}),
        },
    ),
    "vercel": (
        vercel,
        {
            "ai.operationId": "ai.toolCall",
            "ai.toolCall.name": "read",
            "ai.toolCall.id": "c1",
            "ai.toolCall.result": json.dumps(LOG),
        },
    ),
}


def sdk_spans(dialect="genai", shown=LOG[:400], layers=1, keep=slice(None), limits=None):
    """From the real SDK. `keep` is the part of the second request's history that the tracer stores."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, span_limits=limits)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer, (model, tool), messages = provider.get_tracer("a wrong scope name"), DIALECTS[dialect], history(shown)

    def chat(attributes, depth=layers):
        with tracer.start_as_current_span(
            "chat", attributes={name: value for name, value in attributes.items() if name != "events"}
        ):
            for event in attributes.get("events", ()):
                trace.get_current_span().add_event(*event)
            if depth > 1:
                chat(attributes, depth - 1)

    with tracer.start_as_current_span("request"):
        chat(model(messages[:1], messages[1]))
        tracer.start_span("tool", attributes=tool).end()
        chat(model(messages[:3][keep], messages[3]))
    return exporter.get_finished_spans()


def transcripts(shown):
    """The lines of each format's file."""
    use = {"type": "tool_use", "id": "c1", "name": "read", "input": ARGUMENTS}
    anthropic = [
        {"role": "user", "content": TASK},
        {"role": "assistant", "id": "m1", "content": [use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": shown}]},
        {"role": "assistant", "id": "m2", "content": [{"type": "text", "text": "Done."}]},
    ]
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TASK}]},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": RAW},
        {"type": "function_call_output", "call_id": "c1", "output": shown},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
    ]
    pi = [
        anthropic[0],
        {"role": "assistant", "content": [{"type": "toolCall", "id": "c1", "name": "read", "arguments": ARGUMENTS}]},
        {"role": "toolResult", "toolCallId": "c1", "content": [{"type": "text", "text": shown}]},
        anthropic[3],
    ]
    call = {"tool_call_id": "c1", "function_name": "read", "arguments": ARGUMENTS}
    steps = [
        {"source": "user", "message": TASK},
        {"source": "agent", "tool_calls": [call], "observation": {"results": [{"content": shown}]}},
        {"source": "agent", "message": "Done."},
    ]
    return {
        "claude-code": [{"type": "mode"}]
        + [{"sessionId": "s", "uuid": str(n), "type": m["role"], "message": m} for n, m in enumerate(anthropic)],
        "codex": [{"type": "session_meta", "payload": {"id": "s"}}]
        + [{"type": "response_item", "payload": item} for item in items],
        "pi": [{"type": "session", "id": "s"}]
        + [{"type": "message", "id": str(n), "parentId": None, "message": m} for n, m in enumerate(pi)],
        "atif": [{"schema_version": "ATIF-v1.5", "session_id": "s", "steps": steps}],
        "openai messages": [history(shown)],
        "anthropic request": [{"system": "Be brief.", "messages": anthropic}],
        "result record": [{"task_id": 3, "reward": 1.0, "traj": history(shown)}],
    }
