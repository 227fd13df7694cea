"""The event loop's longest block while one async tool call is recorded: python -m benchmarks.blocking LOAD."""

import asyncio
import json
import sys
import time
from pathlib import Path
from statistics import median

import harnesstrace

_LINE = 'def get(self, key, token=None): return self.session.get(f"https://h/{key}", headers={"x": token})\n'


def text():
    return _LINE * (10**7 // len(_LINE))


def rows():
    return [{"id": each, "name": f"user {each}", "tags": ["a", "b"], "score": each / 7} for each in range(130_000)]


def workspace():
    for number in range(15_000):
        (folder := Path("workspace", str(number // 100))).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).touch()
    return "ok"


async def longest_block(tool):
    """Another task asks to be woken each millisecond, so a thread that holds the interpreter's lock counts too."""
    call, longest = asyncio.create_task(tool()), 0.0
    while not call.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    return 1000 * longest


async def main(load):
    value = {"text": text, "rows": rows, "workspace": workspace}[load]()
    harnesstrace.instrument(workspace="workspace" if load == "workspace" else None)

    @harnesstrace.tool
    async def read():
        return value

    async with harnesstrace.run("reader"):
        return median([await longest_block(read) for _ in range(3)])


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(sys.argv[1]))))
