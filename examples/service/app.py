"""A support chat on FastAPI and the OpenAI Agents SDK. A refund needs an approval, which any worker can take.

It has one bug, in `save_tokens`.
"""

import harnesstrace

harnesstrace.instrument()

import os  # noqa: E402
from hashlib import sha256  # noqa: E402
from pathlib import Path  # noqa: E402

from agents import Agent, RunConfig, Runner, RunState, SQLiteSession, function_tool  # noqa: E402
from fastapi import FastAPI  # noqa: E402

DATA = Path(os.environ["SUPPORT_DATA"])
app = FastAPI()


@function_tool
def order_status(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} was delivered on 6 March."


@function_tool
def statement(month: str) -> str:
    """List a month's charges."""
    charges = [f"{month}-{day:02} charge of {day * 7}.50 for order A-{1000 + day}" for day in range(1, 29)]
    return "\n".join([*charges, "Order A-1028 was charged twice."])


@function_tool(needs_approval=True)
def refund(order_id: str) -> str:
    """Pay an order back."""
    return f"Order {order_id} was refunded."


def save_tokens(request):
    """The bug: a long result is cut, and the model is not told."""
    request.model_data.input = [
        {**item, "output": item["output"][:500]} if item.get("type") == "function_call_output" else item
        for item in request.model_data.input
    ]
    return request.model_data


agent = Agent(name="support", instructions="Help with orders.", tools=[order_status, statement, refund])


def paused(chat: str) -> Path:
    return DATA / f"{sha256(chat.encode()).hexdigest()}.json"


async def answer(chat: str, given) -> dict:
    session, config = SQLiteSession(chat, DATA / "chats.db"), RunConfig(call_model_input_filter=save_tokens)
    try:
        result = await Runner.run(agent, given, session=session, run_config=config)
    finally:
        session.close()
    if result.interruptions:
        paused(chat).write_text(result.to_state().to_string())
        return {"approve": [each.name for each in result.interruptions], "worker": os.getpid()}
    return {"answer": result.final_output, "worker": os.getpid()}


@app.post("/chats/{chat}/messages")
async def message(chat: str, text: str) -> dict:
    return await answer(chat, text)


@app.post("/chats/{chat}/decision")
async def decision(chat: str, approved: bool) -> dict:
    state = await RunState.from_string(agent, paused(chat).read_text())
    paused(chat).unlink()
    for call in state.get_interruptions():
        state.approve(call) if approved else state.reject(call)
    return await answer(chat, state)
