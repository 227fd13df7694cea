"""What a service's other work pays while a known tool's call is open: python -m benchmarks.other_work. Prints JSON.

Each figure is the CPU of some work while the call is open, over that of the same work just after the conversation.
"""

import asyncio
import json
import time
from statistics import median

import httpx2

import harnesstrace
from benchmarks.replies import CannedModel

_ROUNDS = 60
_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"properties": {"page": {}}}}}]


def small(number):
    return number + 1


def calls(count=100_000):
    """Return the CPU of many small calls, which is what a profile function or an event slows most."""
    start = time.thread_time()
    for number in range(count):
        small(number)
    return time.thread_time() - start


async def task_steps():
    """Return the CPU of a task that does about 30 microseconds of work between two waits."""
    start = time.thread_time()
    for _ in range(200):
        calls(500)
        await asyncio.sleep(0)
    return time.thread_time() - start


class Service:
    """Its workers are started first, as a server's are, and so have no part in any conversation."""

    def __init__(self):
        self.jobs = asyncio.Queue()
        self.worker = asyncio.create_task(self._serve())

    async def _serve(self):
        while True:
            work, done = await self.jobs.get()
            done.set_result(await work())

    async def _ask(self, work):
        self.jobs.put_nowait((work, done := asyncio.get_running_loop().create_future()))
        return await done

    async def another_task(self):
        return await self._ask(task_steps)

    async def another_thread(self):
        return await self._ask(lambda: asyncio.to_thread(calls))

    async def the_same_task(self):
        return calls()


async def read(page, meanwhile):
    return f"Page {page} tells of eleven herons.", await meanwhile()


async def nothing():
    return 0


async def converse(client, work, in_the_tool):
    messages, spent = [{"role": "user", "content": f"Read book {time.time()}."}], 0
    while True:
        body = {"model": "m", "messages": messages, "tools": _TOOLS}
        reply = (await client.post("http://127.0.0.1/v1/chat/completions", json=body)).json()["choices"][0]["message"]
        if not reply.get("tool_calls"):
            return spent
        (call,) = reply["tool_calls"]
        before = 0 if in_the_tool else await work()
        text, during = await read(
            meanwhile=work if in_the_tool else nothing, **json.loads(call["function"]["arguments"])
        )
        spent = before + during
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": text}]


async def main():
    service, ratios = Service(), {}
    client = httpx2.AsyncClient(transport=CannedModel(2).transport)
    harnesstrace.instrument()
    await converse(client, nothing, True)
    for name in ("another_task", "another_thread", "the_same_task"):
        work = getattr(service, name)
        rounds = [await converse(client, work, name != "the_same_task") / await work() for _ in range(_ROUNDS)]
        ratios[name] = median(rounds)
    return ratios


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main())))
