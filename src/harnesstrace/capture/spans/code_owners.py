"""Whose code a file holds: the project's, an installed application's, a framework's, or no harness's at all."""

import contextlib
import functools
import os
import sysconfig
from enum import Enum
from pathlib import Path
from typing import Final

from harnesstrace.capture import functions
from harnesstrace.capture.blocking_io import own_io

_OURS: Final = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_INSTRUMENTATIONS: Final = f"{os.sep}harnesstrace_instrumentations{os.sep}"
_SCRIPTS: Final = sysconfig.get_path("scripts")
_FRAMEWORKS: Final = (
    *("agents/", "agent_framework", "agno/", "autogen_", "claude_agent_sdk/", "crewai/", "deepagents/", "google/adk/"),
    *("langchain", "langgraph/", "llama_index/", "pydantic_ai/", "smolagents/", "strands/"),
)
"""How the paths of the instrumented frameworks begin."""
_SCHEDULERS: Final = (
    *("langchain_core/runnables/", "langgraph/_internal/", "langgraph/pregel/", "llama_index_instrumentation/"),
    *("pydantic_graph/", "workflows/"),
)
"""The parts of those that run any kind of step, and know nothing of messages or tools."""
_PLUMBING: Final = frozenset(
    (
        *("aiohttp", "httpcore", "httpcore2", "httpx", "httpx2", "requests", "urllib3"),
        *("aiobotocore", "anthropic", "azure", "botocore", "cohere", "google", "groq", "litellm", "mistralai"),
        *("fastmcp", "huggingface_hub", "mcp", "ollama", "openai"),
        *("anyio", "backoff", "pydantic", "tenacity", "trio", "typing_extensions.py", "wrapt"),
        *("ddtrace", "langfuse", "langsmith", "lmnr", "logfire", "openinference", "opentelemetry", "sentry_sdk"),
        *("a2a", "billiard", "celery", "dbos", "docket", "dramatiq", "kombu", "rq", "temporalio"),
        *("_pytest", "click", "fastapi", "fire", "pluggy", "starlette", "typer", "uvicorn", "uvloop"),
    )
)
"""HTTP and model clients, wrappers, tracers, queues and launchers. They only carry a call along."""


class Owner(Enum):
    PROJECT = "project"
    APPLICATION = "application"
    """An installed package that is neither an instrumented framework nor plumbing."""
    FRAMEWORK = "framework"
    PLUMBING = "plumbing"


@own_io
def owner_of(file: str) -> Owner:
    is_generated = file.startswith("<") and not file.startswith("<ipython")
    if is_generated or is_ours(file) or functions.is_standard_library(file):
        return Owner.PLUMBING
    if functions.is_installed(file):
        return owner_of_installed(path_in_packages(file))
    is_a_console_script = os.path.dirname(os.path.realpath(file)) == os.path.realpath(_SCRIPTS)
    return Owner.PLUMBING if is_a_console_script and not file.endswith(".py") else Owner.PROJECT


def owner_of_installed(path: str) -> Owner:
    """Classify a file by its path below site-packages."""
    if path.startswith(_SCHEDULERS):
        return Owner.PLUMBING
    if path.startswith(_FRAMEWORKS):
        return Owner.FRAMEWORK
    return Owner.PLUMBING if path.partition("/")[0] in _PLUMBING else Owner.APPLICATION


def is_ours(file: str) -> bool:
    return file.startswith(_OURS) or _INSTRUMENTATIONS in file


def path_in_packages(file: str) -> str:
    return file.replace(os.sep, "/").rpartition("-packages/")[2]


@functools.lru_cache(maxsize=1024)
@own_io
def release_of(file: str) -> str | None:
    """Return the name and version of the distribution that installed a file, such as `openai-agents 0.30.1`.

    Only distributions that are named after the file's package are tried, since reading all takes far too long.
    """
    path = path_in_packages(file)
    package = path.partition("/")[0].removesuffix(".py").lower()
    with contextlib.suppress(OSError):
        for folder in _distributions_in(file[: -len(path)]):
            name, _, version = folder.stem.partition("-")
            if package in name.lower() and f"\n{path},".encode() in b"\n" + (folder / "RECORD").read_bytes():
                return f"{name.replace('_', '-')} {version}"
    return None


@functools.cache
def _distributions_in(packages: str) -> list[Path]:
    return [Path(packages, name) for name in sorted(os.listdir(packages)) if name.endswith(".dist-info")]
