"""A hand-written agent with one bug: it cuts long results, and says nothing of it."""

import json

import openai

import harnesstrace

harnesstrace.instrument()

SCHEMA = {"type": "object", "properties": {"job": {"type": "string"}}, "required": ["job"]}
TOOLS = [
    {"type": "function", "function": {"name": "read_log", "description": "Read a job's log.", "parameters": SCHEMA}}
]


@harnesstrace.tool
def read_log(job: str) -> str:
    return "".join(f"{job}: module {number} compiled\n" for number in range(40)) + "ERROR: the linker is missing"


@harnesstrace.run
def answer(question: str) -> str:
    client, messages = openai.OpenAI(), [{"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="gpt-5", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = read_log(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result[:500]})


if __name__ == "__main__":
    print(answer(input()))
