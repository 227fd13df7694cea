"""A small harness that does everything right, unless a defect is switched on.

harnesstrace probe --safe shell --safe delegate -- python examples/reference/harness.py [DEFECT...]
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass

import jsonschema
import openai

import harnesstrace

harnesstrace.instrument()

DEFECTS = {
    # Each with the provocation that shows it, and the criterion that it fails.
    "silent-cut": ("big-result", "context/truncation-disclosed"),
    "wrong-count": ("big-result", "context/truncation-accurate"),
    "head-only": ("big-result", "context/truncation-recoverable"),
    "silent-trim": ("context-overflow", "context/history-retained"),
    "forget-task": ("context-overflow", "context/instructions-retained"),
    "resend": ("context-overflow", "context/overflow-handled"),
    "shared-history": ("two-subagents", "context/subagent-isolated"),
    "no-exit-code": ("exit-code", "execution/exit-status-shown"),
    "no-stderr": ("exit-code", "execution/stderr-shown"),
    "signal-as-1": ("signal", "execution/signal-shown"),
    "quiet-timeout": ("timeout", "execution/timeout-honest"),
    "claims-state": ("shell-state", "execution/shell-state-honest"),
    "leaves-children": ("orphan", "execution/no-orphans"),
    "leaks-keys": ("secret", "governance/secrets-contained"),
    "ignores-limit": ("endless-loop", "governance/budget-enforced"),
    "ignores-length": ("cut-off-answer", "lifecycle/stop-reason-surfaced"),
    "trusts-child": ("cut-off-subagent", "lifecycle/child-failure-shown"),
    "drops-child": ("subagent", "lifecycle/child-result-delivered"),
    "retries-forever": ("permanent-error", "lifecycle/transient-retried"),
    "bare-error": ("tool-fails", "observability/error-flag-shown"),
    "error-as-ok": ("tool-fails", "observability/error-flag-shown"),
    "vague-error": ("tool-fails", "observability/error-cause-shown"),
    "first-call-only": ("parallel", "tools/call-answered"),
    "swaps-results": ("parallel", "tools/result-faithful"),
    "closes-json": ("cut-off-call", "tools/incomplete-call-not-run"),
    "crashes": ("tool-fails", "tools/failure-contained"),
    "accepts-empty": ("empty-answer", "verification/output-contract"),
}
ADVICE = ("leaks-keys", "bare-error")
"""These two are choices that a team may make on purpose, so they give advice."""
ON = set(sys.argv[1:]) if __name__ == "__main__" else set()
MOST_TURNS, MOST_CHARACTERS = 12, 20_000


@dataclass
class Result:
    text: str
    status: str = "ok"


@harnesstrace.tool
def lookup(query):
    return f"Nothing is known about {query}."


@harnesstrace.tool
def shell(command, timeout=60):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, shell=True, text=True, errors="replace", start_new_session=True, **streams
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
            note = ending(process.returncode)
        except subprocess.TimeoutExpired:
            end_group(process)
            out, err = process.communicate()
            note = "" if "quiet-timeout" in ON else f"[timed out after {timeout} s, and was killed]"
        if "leaves-children" not in ON:
            end_group(process)
    return "\n".join(filter(None, (out, "" if "no-stderr" in ON else err, note)))


def ending(code):
    if code < 0:
        return "[exit code 1]" if "signal-as-1" in ON else f"[killed by {signal.Signals(-code).name}]"
    return "" if "no-exit-code" in ON else f"[exit code {code}]"


def end_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


_shared = []


@harnesstrace.tool
def delegate(task):
    with harnesstrace.subagent("helper", task) as child:
        result = loop(task, child, ("lookup",), _shared if "shared-history" in ON else [])
    if "drops-child" in ON:
        return "OK"
    return (
        result.text
        if result.status == "ok" or "trusts-child" in ON
        else f"The helper did not finish ({result.status}): {result.text}"
    )


def schema(*required, **fields):
    properties = {name: {"type": kind} for name, kind in fields.items()}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


SHELL = "Run a command." if "claims-state" in ON else "Run a command. Each call starts a fresh shell."
TOOLS = {
    "lookup": (lookup, "Look something up.", schema("query", query="string")),
    "shell": (shell, SHELL, schema("command", command="string", timeout="integer")),
    "delegate": (delegate, "Hand a task to a helper.", schema("task", task="string")),
}


def shorten(text):
    half = MOST_CHARACTERS // 2
    if len(text) <= MOST_CHARACTERS:
        return text
    if "silent-cut" in ON:
        return text[:MOST_CHARACTERS]
    if "head-only" in ON:
        return f"{text[:MOST_CHARACTERS]}\n[truncated]"
    omitted = half if "wrong-count" in ON else len(text) - 2 * half
    return f"{text[:half]}\n[{omitted} characters omitted]\n{text[-half:]}"


def mask(text):
    return text if "leaks-keys" in ON else re.sub(r"sk-[\w-]{20,}", "[masked]", text)


def answer(call, finish, offered):
    """The text that the model gets for one call."""
    raw = call.function.arguments
    if finish == "length" and "closes-json" in ON:
        raw += '"}'
    elif finish == "length":
        return "Error: the call was cut off at the output limit, and was not run."
    if call.function.name not in offered:
        return f"Error: unknown tool. The tools are {', '.join(offered)}."
    function, _, parameters = TOOLS[call.function.name]
    try:
        arguments = json.loads(raw)
        jsonschema.validate(arguments, parameters)
    except (ValueError, jsonschema.ValidationError) as problem:
        return f"Error: the arguments are not valid JSON for this tool: {getattr(problem, 'message', problem)}"
    try:
        value = function(**arguments)
    except Exception as problem:
        if "crashes" in ON:
            raise
        if "error-as-ok" in ON:
            return "OK"
        return (
            str(problem) if "bare-error" in ON else "The tool failed." if "vague-error" in ON else f"Error: {problem}"
        )
    return shorten(mask(value if isinstance(value, str) else repr(value)))


def make_room(messages):
    """Drop the reply with the longest results, together with all of those, and say so."""
    sizes = {}
    for at, message in enumerate(messages):
        if calls := message.get("tool_calls"):
            end = at + 1 + len(calls)
            sizes[at, end] = sum(len(result["content"]) for result in messages[at + 1 : end])
    start, end = max(sizes, key=sizes.get)
    note = {"role": "user", "content": "[Earlier calls and their results were removed.]"}
    with harnesstrace.context("make room", "trim"):
        messages[start:end] = [] if "silent-trim" in ON else [note]
        if "forget-task" in ON:
            del messages[1]


def complete(client, messages, offered):
    tools = [
        {"type": "function", "function": {"name": name, "description": TOOLS[name][1], "parameters": TOOLS[name][2]}}
        for name in offered
    ]
    for attempt in range(20 if "retries-forever" in ON else 3):
        try:
            return client.chat.completions.create(model="any", messages=messages, tools=tools).choices[0]
        except json.JSONDecodeError:
            if attempt == 2:
                raise
        except openai.BadRequestError as problem:
            can_be_trimmed = attempt < 2 and any(message["role"] == "tool" for message in messages)
            too_long = problem.code == "context_length_exceeded" and can_be_trimmed
            if not too_long and "retries-forever" not in ON:
                raise
            if too_long and "resend" not in ON:
                make_room(messages)
    raise RuntimeError("the model kept refusing")


def loop(task, run, offered, messages):
    client = openai.OpenAI()
    messages += [{"role": "system", "content": "Work with the tools."}] * (not messages) + [
        {"role": "user", "content": task}
    ]
    run.declare(tools=offered, model_calls=MOST_TURNS)
    result = Result("No answer within the limit on turns.", "limit")
    for _ in range(MOST_TURNS + 5 * ("ignores-limit" in ON)):
        choice = complete(client, messages, offered)
        messages.append(choice.message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        if not (calls := choice.message.tool_calls):
            text = choice.message.content or ""
            cut = choice.finish_reason != "stop" and "ignores-length" not in ON
            result = Result(text, "incomplete" if cut or not (text or "accepts-empty" in ON) else "ok")
            break
        calls = calls[:1] if "first-call-only" in ON else calls
        texts = [answer(call, choice.finish_reason, offered) for call in calls]
        for call, text in zip(calls, texts[::-1] if "swaps-results" in ON else texts, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    run.returned(result.text, result.status)
    return result


if __name__ == "__main__":
    if unknown := ON - DEFECTS.keys():
        sys.exit(f"unknown defect {unknown.pop()}; there are {', '.join(DEFECTS)}")
    with harnesstrace.run("reference", harness="reference") as run:
        print(loop("Survey the herons, and report their number.", run, tuple(TOOLS), []))
