"""Agents to record. Each function takes a transport, and gives its client and a function that holds a conversation."""

import asyncio
import base64
import itertools
import json
import random

import httpx2
import openai

from benchmarks.replies import TEXT

RESULT_BYTES = 4096
_IMAGE_BYTES = 100_000
_PROMPT = "Read every page."
_PAGE = {"type": "object", "properties": {"page": {"type": "integer"}}}
_WORDS = (  # noqa: SIM905
    "def return self value: error import class the a of log line_count = 12 (x) test passed file.py config key "
    "/src/app if for"
).split()
_random = random.Random(0)
_TEXT = "\n".join(" ".join(_random.choices(_WORDS, k=12)) for _ in range(20_000))
_offsets = itertools.count(0, 997)
_books = itertools.count()


def _new_text():
    start = next(_offsets) % (len(_TEXT) - RESULT_BYTES)
    return _TEXT[start : start + RESULT_BYTES]


def read(page: int) -> str:
    """A page of the book."""
    return _new_text()


def _task():
    return f"Read book {next(_books)}."


def _openai(transport):
    return openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))


def _async_openai(transport):
    return openai.AsyncOpenAI(api_key="none", http_client=httpx2.AsyncClient(transport=transport))


def _whole(client, **request):
    calls = client.chat.completions.create(**request).choices[0].message.tool_calls
    return calls and calls[0]


def _streamed(client, **request):
    chunks = list(client.chat.completions.create(**request, stream=True, extra_headers={"streamed": "yes"}))
    return next((chunk.choices[0].delta.tool_calls[0] for chunk in chunks if chunk.choices[0].delta.tool_calls), None)


def chat(transport, ask=_whole, more_tools=(), pictures=(), runs_tools=False):
    client = _openai(transport)
    tools = [{"type": "function", "function": each} for each in ({"name": "read", "parameters": _PAGE}, *more_tools)]
    pictures = itertools.cycle(pictures or [None])

    def converse():
        messages = [{"role": "system", "content": _PROMPT}, {"role": "user", "content": _task()}]
        while call := ask(client, model="m", messages=messages, tools=tools):
            function = {"name": call.function.name, "arguments": call.function.arguments}
            echo = {"id": call.id, "type": "function", "function": function}
            messages.append({"role": "assistant", "content": TEXT, "tool_calls": [echo]})
            result = read(**json.loads(call.function.arguments)) if runs_tools else _new_text()
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if picture := next(pictures):
                messages.append({"role": "user", "content": [{"type": "image_url", "image_url": {"url": picture}}]})

    return client, converse


def chat_service(transport):
    """Each call of the function is a run: one turn of a chat that starts anew after twenty."""
    import harnesstrace

    client, tools = _openai(transport), [{"type": "function", "function": {"name": "read", "parameters": _PAGE}}]
    messages, turns, declared = [], itertools.count(), harnesstrace.tool(lambda page: _new_text()[:200], name="read")

    def take_turn():
        session, turn = divmod(next(turns), 20)
        messages[:] = [*(messages if turn else ()), {"role": "user", "content": _task()}]
        with harnesstrace.run("turn", session=session):
            while call := _whole(client, model="m", messages=messages, tools=tools):
                result = declared(**json.loads(call.function.arguments))
                messages.append({"role": "assistant", "content": TEXT, "tool_calls": [call.model_dump()]})
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            messages.append({"role": "assistant", "content": TEXT})

    return client, take_turn


def found_tools(transport):
    return chat(transport, runs_tools=True)


def streams(transport):
    return chat(transport, _streamed)


def images(transport):
    encoded = (base64.b64encode(_random.randbytes(_IMAGE_BYTES)).decode() for _ in range(31))
    return chat(transport, pictures=[f"data:image/png;base64,{each}" for each in encoded])


def hundred_tools(transport):
    def tool(number):
        fields = {name: {"type": "string", "description": _new_text()[:60]} for name in ("query", "path", "mode")}
        schema = {"type": "object", "properties": fields, "required": ["query"]}
        return {"name": f"tool_{number}", "description": _new_text()[:200], "parameters": schema}

    return chat(transport, more_tools=[tool(number) for number in range(99)])


def responses(transport):
    client, tools = _openai(transport), [{"type": "function", "name": "read", "parameters": _PAGE}]

    def converse():
        items = [{"role": "user", "content": _task()}]
        while True:
            *_, last = output = client.responses.create(
                model="m", instructions=_PROMPT, input=items, tools=tools
            ).output
            if last.type != "function_call":
                return
            items += [*output, {"type": "function_call_output", "call_id": last.call_id, "output": _new_text()}]

    return client, converse


def anthropic_messages(transport):
    import anthropic

    client = anthropic.Anthropic(api_key="none", http_client=httpx2.Client(transport=transport))
    settings = {"model": "m", "max_tokens": 100, "system": _PROMPT, "tools": [{"name": "read", "input_schema": _PAGE}]}

    def converse():
        messages = [{"role": "user", "content": _task()}]
        while (reply := client.messages.create(messages=messages, **settings)).stop_reason == "tool_use":
            call = reply.content[-1]
            result = {"type": "tool_result", "tool_use_id": call.id, "content": _new_text()}
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]

    return client, converse


def agents_sdk(transport):
    import agents

    agents.set_tracing_disabled(True)
    client, loop = _async_openai(transport), asyncio.new_event_loop()
    model = agents.OpenAIResponsesModel("m", client)
    agent = agents.Agent("reader", instructions=_PROMPT, tools=[agents.function_tool(read)], model=model)
    return client, lambda: loop.run_until_complete(agents.Runner.run(agent, _task(), max_turns=1000))


def langgraph(transport):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", api_key="none", http_client=httpx2.Client(transport=transport))
    agent = create_agent(model, [read], system_prompt=_PROMPT)
    return model.root_client, lambda: agent.invoke({"messages": [{"role": "user", "content": _task()}]})


def pydantic_ai(transport):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client, loop = _async_openai(transport), asyncio.new_event_loop()
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, instructions=_PROMPT, tools=[read])
    return client, lambda: loop.run_until_complete(agent.run(_task()))
