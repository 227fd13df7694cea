import asyncio

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.team import Team

from harnesstrace.probe import call
from tests.frameworks.drivers import MCP_SERVER, TASK, TOOLS


def dispatch(task):
    return call("delegate_task_to_member", {"member_id": "helper", "task": task})


def build(name="main", tools=TOOLS, extra=(), kind=Agent, **options):
    model, tools = OpenAIChat(id="gpt-test"), [*tools, *extra]
    return kind(
        id=name, name=name, model=model, instructions=f"You are {name}.", tools=tools, telemetry=False, **options
    )


async def _with_mcp():
    from agno.tools.mcp import MCPTools
    from mcp import StdioServerParameters

    async with MCPTools(server_params=StdioServerParameters(command=MCP_SERVER[0], args=MCP_SERVER[1])) as server:
        return await build(extra=[server]).arun(TASK)


def run(options):
    if options.child:
        agent = build(kind=Team, members=[build("helper", tool_call_limit=options.child_limit)])
    else:
        agent = build(tool_call_limit=options.limit)
    if options.stream:
        return [(event.event, event.content) for event in agent.run(TASK, stream=True)]
    result = asyncio.run(_with_mcp()) if options.mcp else agent.run(TASK)
    return result.status, result.content
