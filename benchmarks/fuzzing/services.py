"""The mutation benchmark's agents as services for `probe --turn`, such as `benchmarks.fuzzing.services:agno`."""

import functools
import importlib

VARIANTS = {
    "openai_agents": ("approvals", "chat", True),
    "langchain": ("approvals", "messages", False),
    "pydantic_ai": ("approvals", "chat", True),
    "google_adk": ("tools", "messages", False),
    "strands": ("approvals", "chat", True),
    "agno": ("tools", "chat", True),
    "agent_framework": ("tools", "responses", True),
    "llama_index": ("tools", "chat", True),
    "smolagents": ("tools", "chat", False),
    "deepagents": ("tools", "messages", False),
}
"""Each framework's story, API, and whether it streams."""


@functools.lru_cache(2)
def _agent(framework, _conversation):
    return importlib.import_module(f"benchmarks.mutation.agents.{framework}").build(*VARIANTS[framework])


def __getattr__(framework):
    if framework not in VARIANTS:
        raise AttributeError(framework)

    def reply(text, conversation):
        return _agent(framework, conversation)(text, "ann")

    return reply
