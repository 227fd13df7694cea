"""A chat service on the real OpenAI client. The variable SLIPS names the ways in which it is changed."""

import datetime
import json
import os
import random
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed

import openai

import harnesstrace

SLIPS = os.environ.get("SLIPS", "").split()
client, chats = openai.OpenAI(max_retries=0), {}


@harnesstrace.tool
def refund(order, note="", tenant=""):
    time.sleep(random.random() / 50)
    return f"{order} is refunded"


def prompt():
    lines = ["You work at the parcel desk.", "Be terse." if "prompt" in SLIPS else "Be kind."]
    if "noisy" in SLIPS:
        now = datetime.datetime.now() + datetime.timedelta(days=40 * ("later" in SLIPS))
        lines += [f"Today is {now:%A, %B %d, %Y}.", f"Ticket {uuid.uuid4()} is in {tempfile.mkdtemp()}/notes."]
        lines.append("The key is sk-proj-" + "Zq7" * 14)
    if "moody" in SLIPS:
        lines.append(f"Greet with {random.choice(['hello', 'hi'])} first.")
    return "\n".join(lines)


def tools():
    fields = {"order": {"type": "string"}} | ({} if "no_note" in SLIPS else {"note": {"type": "string"}})
    schema = {"type": "object", "properties": fields, "required": ["order"]}
    return [{"type": "function", "function": {"name": "refund", "parameters": schema}}]


def answer(asked):
    if "fakes" in SLIPS:
        return {"role": "tool", "tool_call_id": asked.id, "content": "Refunded."}
    try:
        if asked.function.name != "refund":
            raise LookupError(f"unknown tool {asked.function.name}")
        result = str(refund(**json.loads(asked.function.arguments), tenant="south" if "tenant" in SLIPS else "north"))
    except Exception as error:
        result = "Error." if "hides_cause" in SLIPS else f"Error: {error}"
    return {"role": "tool", "tool_call_id": asked.id, "content": result}


def reply(text, conversation):
    history = [] if "forgets" in SLIPS else chats.setdefault(conversation, [])
    history.append({"role": "user", "content": text})
    for _ in range(4):
        messages, more = (
            [{"role": "system", "content": prompt()}, *history],
            {"temperature": 1} if "hot" in SLIPS else {},
        )
        message = client.chat.completions.create(model="m", messages=messages, tools=tools(), **more).choices[0].message
        history.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        if not message.tool_calls:
            return (message.content or "").upper() if "shouts" in SLIPS else message.content
        with ThreadPoolExecutor(3) as pool:
            history += [each.result() for each in as_completed([pool.submit(answer, c) for c in message.tool_calls])]
    raise RuntimeError("too many steps")


if __name__ == "__main__":
    harnesstrace.instrument()
    chat = str(uuid.uuid4())
    for line in sys.stdin:
        with harnesstrace.run("turn", conversation=chat) as run:
            run.returned(reply(line.strip(), chat))
