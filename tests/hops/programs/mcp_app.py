import asyncio
import os
import sys

import fastmcp
import fastmcp_tasks
from depot import BUG, agent, ask_through


def serve():
    server = fastmcp.FastMCP("customs")
    server.add_extension(fastmcp_tasks.TasksExtension())

    async def consult(question: str) -> str:
        answer = (await agent("expert").run(question)).output
        return answer[:20] if os.path.exists("server-cuts") else answer

    server.tool(consult, name="direct", output_schema=None)
    server.tool(consult, name="task", output_schema=None, task=True)
    server.run("http", host="127.0.0.1", port=int(os.environ["PORT"]), show_banner=False, log_level="warning")


async def ask_expert(question: str) -> str:
    """Ask the customs expert."""
    async with fastmcp.Client(f"http://127.0.0.1:{os.environ['PORT']}/mcp") as client:
        text = (await client.call_tool(sys.argv[1], {"question": question})).content[0].text
    return text[:20] if BUG else text


if sys.argv[1] == "serve":
    serve()
else:
    asyncio.run(ask_through(ask_expert))
