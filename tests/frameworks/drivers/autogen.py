import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.openai import OpenAIChatCompletionClient

from harnesstrace.probe import call
from tests.frameworks.drivers import TASK, TOOLS

HAS_MCP = False
ABILITIES = {
    "vision": True,
    "function_calling": True,
    "json_output": True,
    "structured_output": True,
    "family": "gpt-4o",
}


def dispatch(task):
    return call("helper", {"task": task})


def build(name="main", extra=(), limit=None, **options):
    model = OpenAIChatCompletionClient(model="gpt-test", model_info=ABILITIES)
    options = {"max_tool_iterations": limit or 10, "tools": [*TOOLS, *extra], **options}
    return AssistantAgent(name, model, system_message=f"You are {name}.", **options)


async def _run(options):
    helpers = [AgentTool(build("helper", limit=options.child_limit), True)] if options.child else []
    agent = build(extra=helpers, limit=options.limit, model_client_stream=options.stream)
    if options.stream:
        return [getattr(each, "content", None) async for each in agent.run_stream(task=TASK)]
    return (await agent.run(task=TASK)).messages[-1].content


def run(options):
    return asyncio.run(_run(options))
