"""What the caller gave an agent: its prompt, its members, its tools, and which of those ask first or end the run."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from harnesstrace.recording import Call, Observer, Span, semconv
from harnesstrace_instrumentations._shared import enclosing_agent, is_a, notes_on, role_of


class Setup(NamedTuple):
    """Holds only plain values, so that it never keeps an agent alive."""

    system: str = ""
    tools: tuple[str, ...] = ()
    gated: tuple[str, ...] = ()
    """The tools that need approval for every call."""
    members: int = 0
    """How many agents it can delegate or hand off to."""
    remembers: bool = False
    """It was set to send its session's history, in a framework where that is a setting."""


def constructor(given: Callable[[Call], Setup], held: Callable[[Any], Setup]) -> Observer:
    """Make an observer that notes what a constructor was `given`, and what the new agent `held` of it."""

    def observe(call: Call) -> Iterator[None]:
        setup = given(call)
        yield None
        if call.error is None:
            notes_on(call.instance)["setup"] = setup, held(call.instance)

    return observe


def setup_of(agent: object, held: Setup) -> Setup:
    """Return what the constructor was given, but for what the program has changed since. `held` is the agent's now."""
    given, at_first = notes_on(agent).get("setup", (held, held))
    return Setup._make(own if now == then else now for own, then, now in zip(given, at_first, held, strict=True))


def at_first(agent: object) -> Setup:
    """Return what the constructor was given, whatever has changed since."""
    given: Setup = notes_on(agent).get("setup", (Setup(),))[0]
    return given


def tools(span: Span, setup: Setup) -> Span:
    """Record what must be offered to the model, and which tools must ask first."""
    span.set(semconv.GIVEN_GATED_TOOLS, list(setup.gated) or None).set(semconv.GIVEN_MEMBERS, setup.members or None)
    return span.tools(registered=setup.tools or None)


def listed(value: Any) -> list[Any]:
    """Return the items of a list or a tuple, or else the one value. An iterator is not consumed."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def tool_name(tool: Any) -> str:
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", ""))


def names_with(tools: Iterable[Any], setting: str, value: object = True) -> tuple[str, ...]:
    """Name the tools on which a setting has this very value, and so is no function that decides for each call."""
    return tuple(tool_name(tool) for tool in tools if getattr(tool, setting, None) == value)


def history(span: Span, messages: Any) -> Span:
    """Record how many replies are among the messages that the caller gave."""
    return span.set(semconv.GIVEN_REPLIES, replies(listed(messages)) or None)


def replies(messages: Iterable[Any]) -> int:
    return sum(role_of(each) in ("assistant", "ai") or is_a(each, "ModelResponse") for each in messages)


def exit_tools(span: Span, names: Iterable[str]) -> Span:
    """Record all the tools that the caller set to end the run. Leave it out where that cannot be known."""
    return span.set(semconv.GIVEN_EXIT_TOOLS, list(names))


def ends_the_run(name: str = "*") -> None:
    """Add an exit tool to the enclosing agent's, since the program's tool or hook has just asked to end the run."""
    span = enclosing_agent()
    if span is not None and (names := span.attributes.get(semconv.GIVEN_EXIT_TOOLS)) is not None and name not in names:
        exit_tools(span, [*names, name])
