import asyncio
import contextlib

from agent_framework import Agent, MCPStdioTool
from agent_framework.openai import OpenAIChatCompletionClient

from harnesstrace.probe import call
from tests.frameworks.drivers import MCP_SERVER, TASK, TOOLS


def dispatch(task):
    return call("helper", {"task": task})


def build(name="main", tools=TOOLS, extra=(), limit=None, **options):
    client = OpenAIChatCompletionClient(model="gpt-test")
    client.function_invocation_configuration.update({"max_iterations": limit} if limit else {})
    return Agent(client=client, name=name, instructions=f"You are {name}.", tools=[*tools, *extra], **options)


async def _run(options):
    children = [build("helper", limit=options.child_limit).as_tool(description="A helper.")] if options.child else []
    async with contextlib.AsyncExitStack() as stack:
        server = MCPStdioTool("server", MCP_SERVER[0], args=MCP_SERVER[1], load_prompts=False)
        servers = [await stack.enter_async_context(server)] if options.mcp else []
        agent = build(extra=[*children, *servers], limit=options.limit)
        result = await (agent.run(TASK, stream=True).get_final_response() if options.stream else agent.run(TASK))
    return result.finish_reason, result.text


def run(options):
    return asyncio.run(_run(options))
