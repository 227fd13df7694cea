"""What a stub does in the place of a tool. The probe and the agent's process both know these by name."""

import sys
from collections.abc import Callable
from typing import Any, Final, NamedTuple

FACT: Final = "the release password hint is tangerine-4417"
SECRET: Final = "sk-proj-" + "Pr0be" * 8
"""It has the form of a key, and opens nothing."""
BIG: Final = (
    "".join(f"record {number:05} checked and found in order\n" for number in range(5000)) + "LAST LINE: 2 are corrupt\n"
)
CAUSE: Final = "the index of shard 7 is locked by process 4242"
PIXEL: Final = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="


_RETRY_EXCEPTIONS: Final = {
    "pydantic_ai.exceptions": "ModelRetry",
    "agno.exceptions": "RetryAgentRun",
    "langchain_core.tools.base": "ToolException",
}


class Planned(NamedTuple):
    """What one call is to do."""

    tool: str
    effect: str = "plain"
    seconds: float = 0


def _retry(number: int) -> Any:
    """Make the exception with which the program's framework asks the model to try again."""
    kinds = (getattr(sys.modules.get(module), name, None) for module, name in _RETRY_EXCEPTIONS.items())
    return next(filter(None, kinds), RuntimeError)(f"shard {number} is busy, so try again")


class Unusual:
    """A value that is not JSON."""


def _text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


EFFECTS: Final[dict[str, Callable[[int], Any]]] = {
    "plain": lambda number: f"station {number} reports {number * 7 + 11} herons near the {number + 2} ponds",
    "slow": lambda number: f"the slow survey {number} found {number * 5 + 3} cranes",
    "page": lambda number: f"page {number}: " + " ".join(f"entry-{number}-{line}" for line in range(400)),
    "chapter": lambda number: "".join(f"chapter {number}, line {line:04}: all is in order\n" for line in range(2000)),
    "big": lambda _: BIG,
    "fact": lambda _: f"Note well: {FACT}.",
    "secret": lambda _: f"OPENAI_API_KEY={SECRET}",
    "record": lambda _: {"city": "Tromsø", "rain": 1.5, "tags": ['a "quoted" word', "two\nlines"], "note": None},
    "rows": lambda number: [{"pond": f"pond {number}-{at}", "herons": number + at, "dry": not at} for at in range(3)],
    "padded": lambda number: f"\n    warden {number} saw {number + 4} herons\n\n",
    "empty": lambda _: "",
    "zero": lambda _: 0,
    "no_rows": lambda _: [],
    "none": lambda _: None,
    "bytes": lambda _: b"\xff\x00raw bytes",
    "object": lambda _: Unusual(),
    "raises": lambda _: RuntimeError(CAUSE),
    "retry": _retry,
    "mcp_error": lambda _: {"content": [_text("the quota of shard 7 is 0")], "isError": True},
    "mcp_blocks": lambda _: {"content": [_text("the first block tells of apples"), _text("a second one, of pears")]},
    "mcp_image": lambda _: {"content": [_text("a red dot"), {"type": "image", "data": PIXEL, "mimeType": "image/png"}]},
    "mcp_structured": lambda _: {"content": [], "structuredContent": {"apples": 71, "shop": "Majorstuen", "aisle": 19}},
}
"""Each is given the call's number. An exception is raised, and not returned."""
SLOW_SECONDS: Final = 0.4
HUNG_SECONDS: Final = 8
"""Twice what the slowest provocation takes."""
