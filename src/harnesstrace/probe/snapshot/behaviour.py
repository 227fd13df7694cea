"""A harness's behaviour: what it sent to the model, gave to its tools and handed to its caller."""

from typing import Any, Final, NamedTuple, TypeAlias

from msgspec import Struct

RAN: Final = "ran "
CALL: Final = "call "
RESULT: Final = "result "
"""Each begins a label that ends with the tool's name."""
RETURNED, RAISED, PRINTED, EXIT, UNFINISHED = "returned", "raised", "printed", "exit status", "unfinished"


class Item(NamedTuple):
    """A part of a message, a tool's execution or a turn's end."""

    label: str
    value: Any
    """Text. A call's or an execution's arguments are data, if they are JSON."""


class Setup(Struct):
    """All of a request but its conversation."""

    system: str
    tools: dict[str, Any]
    settings: dict[str, Any]


class Sent(NamedTuple):
    setup: Setup
    messages: list[Item]


Step: TypeAlias = Sent | Item
Behaviour: TypeAlias = list[Step]
"""In the order of time, which counts only among the ends of turns."""


def kind_of(step: Step) -> str:
    """Name the steps that may stand in each other's place."""
    if isinstance(step, Sent):
        return "request"
    return "answer" if step.label in (RETURNED, RAISED) else step.label


def tool_of(item: Item) -> str | None:
    """Return the tool whose arguments the item holds."""
    return item.label.split()[1] if item.label.startswith((CALL, RAN)) else None
