"""An agent of each framework as a service for `probe --turn`, such as `benchmarks.fuzzing.services:agno`."""

import functools
import importlib
import sys
from pathlib import Path

from benchmarks.fuzzing import separate_agents

ROOT = Path(__file__).parents[2]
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
FRAMEWORKS = (*VARIANTS, "autogen", "crewai")


def python_for(framework):
    return sys.executable if framework in VARIANTS else str(ROOT / ".tools/crewai/bin/python")


@functools.lru_cache(2)
def _agent(framework, _conversation):
    if framework not in VARIANTS:
        return getattr(separate_agents, framework)()
    return importlib.import_module(f"benchmarks.mutation.agents.{framework}").build(*VARIANTS[framework])


def __getattr__(framework):
    if framework not in FRAMEWORKS:
        raise AttributeError(framework)

    def reply(text, conversation):
        return _agent(framework, conversation)(text, "ann")

    return reply
