from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.mutation.agents.langchain import model_for, replying, showing_errors
from benchmarks.mutation.stories import HELPER_PROMPT, PROMPT, locate, renew, unbox
from tests.frameworks.drivers.deepagents import dispatch  # noqa: F401

PACKAGES = ("deepagents",)
APIS = ("chat", "responses", "messages")
STORIES = ("children",)
"""And `tools`, once, as every framework does. LangChain's code serves the other stories."""


def build(story, api, stream):
    helper = {"name": "helper", "description": "The archive.", "system_prompt": HELPER_PROMPT, "tools": [unbox]}
    graph = create_deep_agent(
        model_for(api, stream),
        [locate, renew],
        system_prompt=PROMPT,
        middleware=[showing_errors()],
        subagents=[helper] * (story == "children"),
        checkpointer=InMemorySaver(),
    )
    return replying(graph)
