"""One story in each log format: a command's long output is cut, or is not, and the model then answers."""

import base64
import csv
import gzip
import io
import json

from tests.story import LOG

AT = "2026-05-01T10:00:0{}Z".format
ARGUMENTS = {"command": "make"}
CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": json.dumps(ARGUMENTS)}}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
QUESTION = {"role": "user", "content": "Why does the build fail?"}
ASKING, ANSWER = (
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "assistant", "content": "No idea."},
)


def lines(records):
    return "".join(json.dumps(each) + "\n" for each in records)


def completion(message, id):
    choice = {"message": message, "finish_reason": "tool_calls" if message is ASKING else "stop"}
    return {"id": id, "model": "m", "choices": [choice], "usage": {"prompt_tokens": "12", "completion_tokens": 3.0}}


def exchanges(shown):
    history = [QUESTION, ASKING, {"role": "tool", "tool_call_id": "c1", "content": shown}]
    requests = ({"model": "m", "messages": messages, "tools": TOOLS} for messages in (history[:1], history))
    return list(zip(requests, (completion(ASKING, "r1"), completion(ANSWER, "r2")), strict=True))


def observations(shown):
    (first, asked), (second, answered) = exchanges(shown)
    steps = [
        ("GENERATION", "chat", first, asked),
        ("TOOL", "bash", ARGUMENTS, LOG),
        ("GENERATION", "chat", second, answered),
    ]
    return [
        {"id": f"o{n}", "trace_id": "t", "type": kind, "name": name, "level": "DEFAULT", "start_time": AT(2 * n)}
        | {"end_time": AT(2 * n + 1), "input": json.dumps(given), "output": json.dumps(made)}
        for n, (kind, name, given, made) in enumerate(steps)
    ]


def as_csv(rows):
    table = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def langsmith(shown):
    runs = [
        {"id": f"0197aaaa-0000-7000-8000-00000000000{n}", "name": each["name"], "start_time": each["start_time"]}
        | {"run_type": "tool" if each["type"] == "TOOL" else "llm", "inputs": json.loads(each["input"])}
        | {"outputs": {"output": json.loads(each["output"])}, "end_time": each["end_time"]}
        for n, each in enumerate(observations(shown), 1)
    ]
    return json.dumps({"id": "0197aaaa-0000-7000-8000-000000000000", "run_type": "chain", "child_runs": runs})


def mlflow(shown):
    def span(n, each):
        facts = {"spanType": '"TOOL"' if each["type"] == "TOOL" else '"CHAT_MODEL"', "spanInputs": each["input"]}
        attributes = {f"mlflow.{name}": value for name, value in (facts | {"spanOutputs": each["output"]}).items()}
        context = {"trace_id": "0x" + "a" * 32, "span_id": f"0x{n:016x}"}
        return {key: each[key] for key in ("name", "start_time", "end_time")} | {
            "context": context,
            "attributes": attributes,
        }

    return json.dumps({"info": {}, "data": {"spans": [span(n, each) for n, each in enumerate(observations(shown), 1)]}})


def phoenix_csv(shown):
    def row(n, each):
        messages = json.loads(each["input"]).get("messages", [])
        own = {
            "context.trace_id": "a" * 32,
            "context.span_id": f"{n:016x}",
            "span_kind": "TOOL" if each["type"] == "TOOL" else "LLM",
            "attributes.output.value": LOG if each["type"] == "TOOL" else "",
            "attributes.llm.input_messages": repr(list(map(dotted, messages))) if messages else "",
            "attributes.llm.output_messages": repr([dotted(ASKING if n == 1 else ANSWER)]) if messages else "",
        }
        return {key: each[key] for key in ("name", "start_time", "end_time")} | own

    def dotted(message):
        fields = {f"message.{key}": value for key, value in message.items() if value}
        call = {"tool_call.id": "c1", **{f"tool_call.function.{key}": value for key, value in CALL["function"].items()}}
        return fields | ({"message.tool_calls": [call]} if message is ASKING else {})

    return as_csv([row(n, each) for n, each in enumerate(observations(shown), 1)])


def har(shown):
    def entry(n, sent, received):
        packed = base64.b64encode(gzip.compress(json.dumps(received).encode())).decode()
        request = {
            "method": "POST",
            "url": "https://x.invalid/v1/chat/completions",
            "postData": {"text": json.dumps(sent)},
        }
        response = {"status": 200, "content": {"text": packed, "encoding": "base64"}}
        return {"startedDateTime": AT(n), "time": 5, "request": request, "response": response}

    other = {"request": {"method": "GET", "url": "https://x.invalid/icon.png"}}
    return json.dumps({"log": {"entries": [other, *(entry(n, *each) for n, each in enumerate(exchanges(shown)))]}})


def inspect(shown):
    asking = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "c1", "function": "bash", "arguments": ARGUMENTS}],
    }
    pool = [QUESTION, asking, {"role": "tool", "tool_call_id": "c1", "function": "bash", "content": "attachment://x"}]

    def model(count, message, **more):
        output = {"choices": [{"message": message, "stop_reason": "stop"}]}
        return {"event": "model", "model": "m", "input_refs": [[0, count]], "output": output, **more}

    events = [
        model(1, asking),
        {"event": "tool", "id": "c1", "function": "bash", "arguments": ARGUMENTS},
        model(3, ANSWER),
    ]
    events += [{"event": "span_begin", "id": "s", "type": "scorer"}, model(1, ANSWER, span_id="s")]
    sample = {"id": 7, "events": events, "events_data": {"messages": pool}, "attachments": {"x": shown}}
    return json.dumps({"eval": {"task": "builds"}, "samples": [sample | {"scores": {"match": {"value": "I"}}}]})


def tau2(shown):
    def said(**fields):
        return {"role": "assistant", "usage": {"prompt_tokens": 1}, **fields}

    call = {"id": "c1", "name": "bash", "arguments": ARGUMENTS}
    own = [
        {"role": "user", "tool_calls": [call | {"id": "u"}]},
        {"role": "tool", "id": "u", "requestor": "user", "content": "x"},
    ]
    messages = [{"role": "assistant", "content": "Hi!"}, *own, QUESTION, said(tool_calls=[call])]
    messages += [{"role": "tool", "id": "c1", "content": shown}, said(content="No idea.")]
    return json.dumps(
        {"simulations": [{"id": "s", "task_id": "7", "messages": messages, "reward_info": {"reward": 0.0}}]}
    )


def mini(shown, code=0):
    asking = ASKING | {
        "extra": {"actions": [{"tool_call_id": "c1", **ARGUMENTS}], "response": completion(ASKING, "r1")}
    }
    result = {"role": "tool", "tool_call_id": "c1", "content": shown, "extra": {"raw_output": LOG, "returncode": code}}
    return json.dumps(
        {"trajectory_format": "mini-swe-agent-1.1", "messages": [QUESTION, asking, result, ANSWER, {"role": "exit"}]}
    )


def mini_1(shown):
    messages = [
        QUESTION,
        {"role": "assistant", "content": "```bash\nmake\n```"},
        {"role": "user", "content": shown},
        ANSWER,
    ]
    return json.dumps({"info": {"mini_version": "1.9"}, "messages": messages})


def swe_agent(shown):
    history = [
        QUESTION,
        {"role": "assistant", "content": "I build.", "action": "make\n"},
        {"role": "user", "content": shown},
        ANSWER,
    ]
    history = [each | {"agent": "main"} for each in history]
    return json.dumps({"history": history, "trajectory": [{"action": "make", "observation": LOG}]})


def openhands(_):
    about = {"tool_call_metadata": {"tool_call_id": "c1", "model_response": completion(ASKING, "r1")}}
    events = [
        {"source": "user", "action": "message", "args": {"content": "Why?"}},
        {"action": "run", **about},
        {"observation": "run", "content": LOG, "extras": {"metadata": {"exit_code": 2}}, **about},
        {"action": "message", "args": {"content": "No idea."}},
    ]
    history = [{"id": n, "source": "agent", **each} for n, each in enumerate(events)]
    return lines([{"instance_id": "7", "history": history, "report": {"resolved": False}}])


def openhands_sdk(_):
    events = [
        {"kind": "MessageEvent", "llm_message": QUESTION},
        {"kind": "ActionEvent", "tool_name": "bash", "tool_call_id": "c1", "tool_call": CALL["function"]},
        {"kind": "ObservationEvent", "tool_call_id": "c1", "observation": {"content": LOG, "exit_code": 2}},
        {"kind": "MessageEvent", "llm_message": ANSWER},
    ]
    return json.dumps([{"id": str(n), "timestamp": AT(n), **each} for n, each in enumerate(events)])


def gemini_cli(shown):
    result = [{"functionResponse": {"id": "c1", "name": "bash", "response": {"output": shown}}}]
    call = {"id": "c1", "name": "bash", "args": ARGUMENTS, "result": result}
    messages = [{"id": "1", "type": "user", "content": "Why?"}, {"id": "2", "type": "gemini", "content": ""}]
    messages += [
        messages[1] | {"toolCalls": [call]},
        {"id": "3", "type": "user", "content": result},
        {"$set": {"kind": "main"}},
    ]
    return lines(
        [{"sessionId": "s", "projectHash": "h"}, *messages, {"id": "4", "type": "gemini", "content": "No idea."}]
    )


def opencode(shown):
    state = {"status": "completed", "input": ARGUMENTS, "output": shown}
    parts = [
        {"type": "step-start"},
        {"type": "tool", "tool": "bash", "callID": "c1", "state": state},
        {"type": "step-finish"},
    ]
    parts += [{"type": "step-start"}, {"type": "text", "text": "No idea."}]
    question = {"info": {"id": "1", "role": "user"}, "parts": [{"type": "text", "text": "Why?"}]}
    return json.dumps(
        {"info": {"id": "s"}, "messages": [question, {"info": {"id": "2", "role": "assistant"}, "parts": parts}]}
    )


def amp(shown):
    use = {"type": "tool_use", "id": "c1", "name": "bash", "input": ARGUMENTS}
    result = {"type": "tool_result", "toolUseID": "c1", "run": {"status": "done", "result": shown}}
    messages = [QUESTION, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}, ANSWER]
    return json.dumps({"id": "T-1", "messages": [{"messageId": n, **each} for n, each in enumerate(messages)]})


WITH_THE_TOOLS_OWN_RESULT = {
    "langfuse-page": lambda shown: json.dumps({"trace": {"id": "t"}, "observations": observations(shown)}),
    "langfuse-api": lambda shown: json.dumps({"data": observations(shown), "meta": {"page": 1}}),
    "langfuse-lines": lambda shown: lines(observations(shown)),
    "langfuse-csv": lambda shown: as_csv(observations(shown)),
    "langsmith": langsmith,
    "mlflow": mlflow,
    "phoenix-csv": phoenix_csv,
    "mini-swe-agent": mini,
    "swe-agent": swe_agent,
}
FORMATS = WITH_THE_TOOLS_OWN_RESULT | {
    each.__name__: each for each in (har, inspect, tau2, mini_1, openhands, openhands_sdk, gemini_cli, opencode, amp)
}
