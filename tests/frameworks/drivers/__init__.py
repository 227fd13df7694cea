"""One small, ordinary agent for each framework, with default settings. None of them knows of harnesstrace."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.frameworks import tools

TASK = "Do the job."
MCP_SERVER = (sys.executable, ["-S", str(Path(__file__).parents[1] / "mcp_server.py")])
TOOLS = (tools.echo, tools.optional, tools.produce, tools.shell)
PACKAGES = {
    "openai_agents": "agents",
    "langchain": "langchain",
    "deepagents": "deepagents",
    "pydantic_ai": "pydantic_ai",
    "smolagents": "smolagents",
    "strands": "strands",
    "google_adk": "google.adk",
    "crewai": "crewai",
    "agent_framework": "agent_framework",
    "agno": "agno",
    "llama_index": "llama_index.core",
    "autogen": "autogen_agentchat",
}


@dataclass(frozen=True)
class Options:
    stream: bool = False
    limit: int | None = None
    child: bool = False
    child_limit: int | None = None
    mcp: bool = False


def load(name):
    """A module with `run(options)` and `dispatch(task)`, and `finish(text)` if a reply of text does not end a run."""
    return importlib.import_module(f"{__name__}.{name}")
