"""What the instrumentations have in common."""

import functools
import inspect
import os
import sys
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, ContextKind, Exchange, Kind, Span, Status, semconv

_notes: dict[int, dict[str, Any]] = {}


def notes_on(thing: object) -> dict[str, Any]:
    """Return our notes on an object, which go when it does. They must not refer to it."""
    key = id(thing)
    if key not in _notes:
        weakref.finalize(thing, _notes.pop, key, None).atexit = False
    return _notes.setdefault(key, {})


def identity(thing: object, *, renew: bool = False) -> str:
    """Return a token for an object that, unlike its `id`, no later object gets."""
    notes = notes_on(thing)
    if renew or "token" not in notes:
        notes["token"] = os.urandom(6).hex()
    return str(notes["token"])


def is_a(thing: object, *names: str) -> bool:
    """Test an object's type by the names of its classes, which needs no import of the library."""
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def without_injected(arguments: Mapping[str, Any], *class_names: str) -> dict[str, Any]:
    """Leave out the arguments that the framework supplies, such as its context object."""
    return {key: value for key, value in arguments.items() if not is_a(value, *class_names)}


def classify(span: Span | None, error: BaseException | None, statuses: Mapping[str, Status]) -> None:
    """Give an exception that is no failure, such as a pause, its own status."""
    if span is not None and error is not None:
        for kind in type(error).__mro__:
            if kind.__name__ in statuses:
                span.status(statuses[kind.__name__])
                return


def enclosing_agent() -> Span | None:
    return recording.enclosing(Kind.AGENT)


def stop_agent(reason: Status) -> None:
    if agent := enclosing_agent():
        agent.stopped(reason)


def limit_reached(_call: Call) -> Iterator[None]:
    """Observe a function that a framework calls only when an agent runs into its limit."""
    stop_agent(Status.LIMIT)
    yield None


def as_blocks(value: Any) -> Any:
    """Convert content blocks, be they dicts or models, to parts. Return any other value as it is."""
    items = value if type(value) is list else [value]
    blocks = [vars(item) if hasattr(type(item), "__pydantic_fields__") else item for item in items]
    if blocks and all(recording.is_content_block(block) for block in blocks):
        return list(recording.content_parts(blocks)) or ""
    return value


def execution(
    call: Call, name: str, arguments: Any, note: Callable[[Span, Any], object] | None = None, function: Any = None
) -> Generator[Span | None, None, Span | None]:
    """Observe a tool's own function, and return its span. A generator's last item counts as its result.

    `function` is the program's, where that is not the one that is observed.
    """
    span = recording.execution(name, arguments)
    if span is not None and function is not None:
        span.code(function)
    last: list[Any] = []
    call.on_item = lambda item: last.__setitem__(slice(None), [item])
    yield span
    if span is not None and call.error is None:
        value = last[0] if last else call.result
        note(span, value) if note else span.result(as_blocks(value))
    return span


def port_of(url: Any) -> int:
    return int(url.port or (80 if url.scheme == "http" else 443))


def exchange(call: Call, path: str, body: object, host: str | None, port: int | None) -> Exchange | None:
    """Begin to record an HTTP client's POST. Its span outlasts the call, since the reply may be a stream."""
    body = body.encode(errors="replace") if isinstance(body, str) else body
    begun = recording.model_exchange(path, body, host, port) if isinstance(body, bytes) else None
    call.keep_open = begun is not None
    if begun is not None:
        begun.sent_by(_client(call.function.__module__))
    return begun


@functools.cache
def _client(module: str) -> str:
    package = module.partition(".")[0]
    return f"{package} {getattr(sys.modules.get(package), '__version__', '')}".strip()


def note_sizes(span: Span | None, before: int, after: int) -> None:
    """Note the sizes of a context step. If it left fewer messages it is a trim, and what it left is a window."""
    if span is None:
        return
    span.set(semconv.CONTEXT_BEFORE, before).set(semconv.CONTEXT_AFTER, after)
    if after < before and span.attributes.get(semconv.CONTEXT_KIND) == ContextKind.ASSEMBLY:
        span.set(semconv.CONTEXT_KIND, ContextKind.TRIM.value)
        if agent := span.nearest(Kind.AGENT):
            agent.limits(window=after)


def handoff(receiver: str, *, keeps_history: bool) -> None:
    """Record a handoff of the enclosing agent, and whether the receiver is set to be shown all that happened."""
    if agent := enclosing_agent():
        keeps_history = keeps_history and agent.attributes.get(semconv.HANDOFFS_KEEP_HISTORY, True)
        agent.set(semconv.HANDOFFS_KEEP_HISTORY, keeps_history)
    recording.event(Kind.HANDOFF, receiver, agent, {semconv.AGENT_NAME: receiver})


def summary(name: str, shows_tools: bool, kind: ContextKind = ContextKind.SUMMARY) -> Span | None:
    """Start the span of a context step that may write a summary."""
    span = recording.context(name, kind)
    return span and span.set(semconv.CONTEXT_SHOWS_TOOLS, shows_tools or None)


def approval(
    name: str, decision: str, tool: str | None, call_id: str | None, arguments: Any = None, reason: Any = None
) -> None:
    if span := recording.hook(name, "before_tool", "approval", tool=tool, call_id=call_id, arguments=arguments):
        span.decide(decision, reason).end()


def own_methods(thing: object, names: Iterable[str], library: str) -> Iterator[tuple[type, str]]:
    """Yield the class and the name of each of these methods that a class from outside the library defines."""
    for name in names:
        owner = next((kind for kind in type(thing).__mro__ if name in vars(kind)), None)
        if owner is not None and not owner.__module__.startswith(library):
            yield owner, name


def strict_tools(tools: Any) -> list[str]:
    """Return the names of the tools that are marked strict, among tools in a provider's form."""
    plain = [tool.get("function", tool) for tool in tools if type(tool) is dict] if type(tools) is list else []
    return [str(tool.get("name")) for tool in plain if type(tool) is dict and tool.get("strict") is True]


def plain_texts(values: Iterable[Any]) -> str:
    """Join the values that are strings into one prompt."""
    return "\n".join(value for value in values if isinstance(value, str))


def role_of(message: Any) -> Any:
    """Return the role of a message that is a dict, a pair or an object."""
    if isinstance(message, dict):
        return message.get("role") or message.get("type")
    if isinstance(message, tuple | list):
        return message[0] if message else None
    return getattr(message, "role", None) or getattr(message, "type", None)


def task_of(given: Any) -> str | None:
    """Return the user's input, given as text, as a message, or as the last of a list of messages."""
    last = given[-1] if isinstance(given, list) and given else given
    if isinstance(last, str):
        return last
    if role_of(last) not in ("user", "human"):
        return None
    if isinstance(last, dict):
        content = last.get("content")
    elif isinstance(last, tuple | list):
        content = last[-1]
    else:
        content = getattr(last, "content", None) or getattr(last, "text", None)
    return text_of(content) or None


def text_of(content: Any) -> str:
    """Return the text of a message's content, which may be a list of blocks."""
    blocks = content if isinstance(content, list) else [content]
    return plain_texts(each.get("text") if isinstance(each, dict) else each for each in blocks)


def fits_signature(function: Any, call: Call) -> Callable[[], object]:
    """Make a `ToolFunction.check_arguments` for an observed wrapper that would take any arguments."""
    return lambda: inspect.signature(function).bind(*call.args, **call.kwargs)


def module_of(function: Any) -> str:
    """Return the module of a function, or of the function inside a partial."""
    return str(getattr(getattr(function, "func", function), "__module__", ""))


def name_of(callback: Any) -> str:
    return str(getattr(callback, "__qualname__", type(callback).__name__)).rpartition(">.")[2]
