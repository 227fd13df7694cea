"""What deepagents adds to LangChain: offloading and its own summariser. Its `task` tool runs a child graph."""

from collections.abc import Iterator

from harnesstrace import recording
from harnesstrace.recording import Call, ContextKind, Instrumentation, Span
from harnesstrace_instrumentations.langchain import REMEDIES

library = Instrumentation("deepagents", "0.7", REMEDIES)


@library.around(
    "deepagents.middleware.filesystem",
    "FilesystemMiddleware._intercept_large_tool_result",
    "FilesystemMiddleware._aintercept_large_tool_result",
)
def _offload(call: Call) -> Iterator[None]:
    before = getattr(call.argument("tool_result"), "content", None)
    yield None
    if getattr(call.result, "content", before) != before and (
        span := recording.context("large result", ContextKind.OFFLOAD)
    ):
        span.end()


@library.around(
    "deepagents.middleware.summarization",
    "_DeepAgentsSummarizationMiddleware._create_summary",
    "_DeepAgentsSummarizationMiddleware._acreate_summary",
)
def _summarise(call: Call) -> Iterator[Span | None]:
    yield recording.context("summarization", ContextKind.SUMMARY)
