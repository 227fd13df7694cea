import asyncio

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

from harnesstrace.probe import call
from tests.frameworks.drivers import TASK, TOOLS

HAS_MCP = False
"""Its adapter is a package of its own."""


def dispatch(task):
    return call("helper", {"task": task})


def build(name="main", tools=TOOLS, extra=(), kind=FunctionAgent, **options):
    return kind(
        name=name, llm=OpenAI(model="gpt-4o"), system_prompt=f"You are {name}.", tools=[*tools, *extra], **options
    )


async def _run(options):
    async def helper(task: str) -> str:
        """A helper."""
        return str(await build("helper", streaming=False).run(task, max_iterations=options.child_limit))

    agent = build(extra=[helper] if options.child else [], streaming=options.stream)
    return str(await agent.run(TASK, max_iterations=options.limit))


def run(options):
    return asyncio.run(_run(options))
