"""LangChain's tools and middleware. Its agents are LangGraph graphs."""

import inspect
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import (
    Call,
    Decision,
    HookEvent,
    HookKind,
    Instrumentation,
    Kind,
    Span,
    Status,
    semconv,
)
from harnesstrace_instrumentations import _shared
from harnesstrace_instrumentations._shared import as_blocks, classify, is_a

REMEDIES = (
    recording.Remedy(
        "tools/failure-contained",
        "add ToolErrorMiddleware(lambda error, request: f'Error: {error}') to the agent's middleware",
        "exception",
    ),
)
library = Instrumentation("langchain", "1.7", REMEDIES)

STATUSES = {
    "GraphInterrupt": Status.PAUSED,
    "GraphDrained": Status.PAUSED,
    "ParentCommand": Status.OK,
    **dict.fromkeys(("GraphRecursionError", "ModelCallLimitExceededError", "ToolCallLimitExceededError"), Status.LIMIT),
}
_INJECTED = ("config", "run_manager", "callbacks")
_WRAPPERS = {
    **dict.fromkeys(("wrap_model_call", "awrap_model_call"), HookEvent.AROUND_MODEL),
    **dict.fromkeys(("wrap_tool_call", "awrap_tool_call"), HookEvent.AROUND_TOOL),
}
_ONLY_ADD = ("Filesystem", "SubAgent", "Summarization", "Memory", "TodoList", "UnsupportedContent", "_ParentNotifier")
"""The libraries' middleware that adds to the prompt and the tools, and takes none of the caller's away."""
_ROOMY = 4000
"""Tokens, and the library's default. A summary's writer that is allowed fewer may not be shown even a short history."""
_DECISIONS = {"approve": Decision.ALLOW, "edit": Decision.MODIFY, "reject": Decision.DENY}


def note_result(span: Span, value: Any) -> None:
    """Record a tool's result, which may be a message or a command that holds one."""
    if is_a(value, "Command"):
        messages = value.update.get("messages") if isinstance(value.update, dict) else None
        value = messages[-1] if isinstance(messages, list) and messages else None
        if not is_a(value, "ToolMessage"):
            return
    if is_a(value, "ToolMessage"):
        span.result(as_blocks(value.content)).status(Status.ERROR if value.status == "error" else Status.OK)
    elif not (type(value) is list and value and is_a(value[0], "ToolOutputMixin")):
        span.result(as_blocks(value))


@library.around(
    "langchain_core.language_models.chat_models",
    "BaseChatModel._generate_with_cache",
    "BaseChatModel._agenerate_with_cache",
)
def _generate(call: Call) -> Iterator[None]:
    if not type(call.instance).__module__.startswith("langchain_"):  # A model of the user's own may ask several.
        return
    system = _shared.plain_texts(each.content for each in call.argument("messages")[:3] if each.type == "system")
    with recording.giving(system, call.kwargs.get("tool_choice"), _shared.strict_tools(call.kwargs.get("tools"))):
        yield None


@library.around("langchain_core.tools.base", "BaseTool.run", "BaseTool.arun", runs_tools=True)
def _run(call: Call) -> Iterator[None]:
    """Patch a tool's `_run` at its first use, since each subclass has its own."""
    for owner, name in _shared.own_methods(call.instance, ("_run", "_arun"), "langchain_core.tools.base"):
        library.patch(owner, name, _execute)
    yield None


def _execute(call: Call) -> Iterator[Span | None]:
    tool = call.instance
    asynchronous = inspect.iscoroutinefunction(call.function)
    function = getattr(tool, "coroutine" if asynchronous else "func", call.function)
    if function is None:  # It hands over to `_run`, in a thread.
        return
    arguments = tool._filter_injected_args(
        {key: value for key, value in call.arguments().items() if key not in _INJECTED}
    )
    pair = tool.response_format == "content_and_artifact"
    relays = ("langchain.mcp.", "deepagents.middleware.subagents")
    call.tool = recording.ToolFunction(
        only_relays=str(getattr(function, "__module__", "")).startswith(relays),
        as_result=(lambda value: value if isinstance(value, Exception) else (value, None)) if pair else None,
    )
    span = yield from _shared.execution(
        call,
        tool.name,
        arguments,
        lambda span, value: note_result(span, value[0] if pair and type(value) is tuple else value),
        function,
    )
    classify(span, call.error, STATUSES)
    if span is not None and is_a(call.error, "GraphInterrupt") and span.notes.get("child"):
        span.set(semconv.PAUSED_AFTER_WORK, False)  # A child's pause is taken up where it stopped.


@library.around("langchain.agents.factory", "_wrap_trace_kwargs", optional=True)
def _patch_middleware(call: Call) -> Iterator[None]:
    """Patch a middleware's methods just before an agent binds and keeps them."""
    for owner, name in _shared.own_methods(call.args[0], _WRAPPERS, "\0"):
        if owner.__name__ != "AgentMiddleware":
            library.patch(owner, name, _wrap_tool if "tool" in name else _wrap_model)
    yield None


def hook_function(method: Any) -> Any:
    """Return the program's function behind a middleware method, which a decorator may have wrapped."""
    method = inspect.unwrap(getattr(method, "__func__", method))
    names = getattr(getattr(method, "__code__", None), "co_freevars", ())
    return method.__closure__[names.index("func")].cell_contents if "func" in names else method


def _wrap_model(call: Call) -> Iterator[Span | None]:
    return _middleware(call, HookEvent.AROUND_MODEL)


def _wrap_tool(call: Call) -> Iterator[Span | None]:
    if around := recording.enclosing(Kind.TOOL):
        around.notes["wrapped"] = True
    return _middleware(call, HookEvent.AROUND_TOOL)


def _middleware(call: Call, event: HookEvent) -> Iterator[Span | None]:
    if (span := recording.hook(call.instance.name, event, HookKind.MIDDLEWARE)) is None:
        return
    span.code(hook_function(call.function))
    if type(call.instance).__module__.startswith(("deepagents.", "langchain.", "langchain_anthropic.")):
        name = call.instance.name.removesuffix("Middleware")
        span.set(semconv.HOOK_KEEPS_SETUP, name in _ONLY_ADD or name.endswith("PromptCaching") or None)
    request, passed = call.args[0], []

    def handle(inner: Call) -> Iterator[None]:
        yield None
        passed.append((inner.args[0] is request, inner.result, getattr(inner.result, "content", None)))

    call.args = (request, recording.observed(call.args[1], handle), *call.args[2:])
    yield span
    classify(span, call.error, STATUSES)
    content = getattr(call.result, "content", None)
    if not any(same and result is call.result and held is content for same, result, held in passed[-1:]):
        span.set(semconv.HOOK_CHANGED, True)


@library.around("langchain.agents.middleware.human_in_the_loop", "HumanInTheLoopMiddleware._process_decision")
def _human_decision(call: Call) -> Iterator[None]:
    decision, asked = call.argument("decision"), call.argument("tool_call")
    if verdict := _DECISIONS.get(decision["type"]):
        arguments = decision.get("edited_action", asked)["args"]
        _shared.approval(
            "HumanInTheLoopMiddleware", verdict, asked["name"], asked.get("id"), arguments, decision.get("message")
        )
    yield None


@library.around(
    "langchain.agents.middleware.summarization",
    "SummarizationMiddleware._create_summary",
    "SummarizationMiddleware._acreate_summary",
)
def _summarise(call: Call) -> Iterator[Span | None]:
    most = call.instance.trim_tokens_to_summarize
    is_plain = type(call.instance).__module__.startswith("langchain.") and (most is None or most >= _ROOMY)
    yield _shared.summary("SummarizationMiddleware", is_plain)


@library.around("langchain.agents.middleware.context_editing", "ClearToolUsesEdit.apply")
def _clear_results(call: Call) -> Iterator[Span | None]:
    messages = call.argument("messages")
    span, before = recording.context("ClearToolUsesEdit"), list(messages)
    yield span
    _shared.note_sizes(span, len(before), sum(old is new for old, new in zip(before, messages, strict=False)))
