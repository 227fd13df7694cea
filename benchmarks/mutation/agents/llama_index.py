import collections

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI, OpenAIResponses

from benchmarks.mutation.stories import HELPER_PROMPT, PROMPT, locate, renew, unbox
from harnesstrace.probe import call
from tests.frameworks.drivers.llama_index import dispatch  # noqa: F401

PACKAGES = ("llama_index",)
APIS = ("chat", "responses")
STORIES = ("tools", "handoffs", "children", "users")
HANDOFF = call("handoff", {"to_agent": "helper", "reason": "The chart is in the archive."})


def build(story, api, stream):
    llm = (OpenAI if api == "chat" else OpenAIResponses)(model="gpt-4o")

    def make(name, prompt, tools):
        description = f"The {name}."
        return FunctionAgent(
            name=name, description=description, llm=llm, system_prompt=prompt, tools=tools, streaming=stream
        )

    async def helper(task: str) -> str:
        """Ask the archive."""
        return str(await make("helper", HELPER_PROMPT, [unbox]).run(task))

    agent = make("desk", PROMPT, [locate, renew, *[helper] * (story == "children")])
    if story == "handoffs":
        agent = AgentWorkflow([agent, make("helper", HELPER_PROMPT, [unbox])], root_agent="desk")
    contexts = collections.defaultdict(lambda: Context(agent))
    memories = collections.defaultdict(lambda: ChatMemoryBuffer(token_limit=9000))

    async def reply(question, user):
        return await agent.run(question, ctx=contexts[user], memory=memories[user])

    return reply
