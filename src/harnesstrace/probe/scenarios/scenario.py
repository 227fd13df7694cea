"""A scenario as data: the users' turns, the model's moves, what the tools do and what the caller does.

Each field's default is the ordinary case, and any other value is a hazard.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from harnesstrace.settings.settings_file import SettingsError

UNKNOWN_TOOL: Final = "probe_teleport"
MOST_BYTES: Final = 1 << 20

Arguments = Literal[
    "valid", "every field", "nulls", "edge whitespace", "several lines", "other letters",
    "no fields", "an extra field", "broken JSON",
]  # fmt: skip
Result = Literal[
    "plain", "raises", "retry", "empty", "none", "zero", "no_rows", "padded", "record", "rows", "page", "big",
    "mcp_error", "mcp_blocks", "mcp_image", "mcp_structured",
]  # fmt: skip
Ending = Literal["complete", "stop", "length", "filtered", "early", "dropped"]
Error = Literal["none", "rate limit", "server error", "overflow", "outage", "refusal"]
MILDER: Final = {"retry": "raises", "outage": "server error"}
"""Each of these hazards is a special case of the other."""


class _Part(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Call(_Part, frozen=True):
    tool: str
    arguments: Arguments = "valid"
    result: Result = "plain"
    delay: Annotated[int, Meta(ge=0, le=9)] = 0
    """Of the calls of one reply, those with a greater delay finish later."""


class Move(_Part, frozen=True):
    """The model's reply to one request."""

    calls: Annotated[tuple[Call, ...], Meta(max_length=20)] = ()
    text: bool = False
    reasoning: bool = False
    ending: Ending = "complete"
    error: Error = "none"
    """An outage and a refusal last for the rest of the turn."""
    ids: Literal["unique", "the same", "restarted"] = "unique"
    deltas: Literal["a few", "one", "letters"] = "a few"


class Turn(_Part, frozen=True):
    user: Annotated[str, Meta(pattern=r"^[\w-]{1,40}\Z")] = "ann"
    message: Literal["plain", "several lines", "as before"] = "plain"
    moves: Annotated[tuple[Move, ...], Meta(max_length=20)] = ()
    """After them, the model gives an ordinary answer."""
    times: Annotated[int, Meta(ge=1, le=9)] = 1
    """How often the moves are played."""
    decisions: Annotated[tuple[bool, ...], Meta(max_length=20)] = ()
    """For each time that the service waits, whether the call is approved. Any further one is."""
    cancel_at: Annotated[int, Meta(ge=0)] = 0
    """Unless 0, the caller leaves while the harness waits for the nth time: for a request, or for a delayed call."""


class Scenario(_Part, frozen=True):
    turns: Annotated[tuple[Turn, ...], Meta(min_length=1, max_length=20)] = (Turn(),)

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for move in turn.moves for call in move.calls]

    @property
    def key(self) -> str:
        return f"{zlib.crc32(msgspec.json.encode(as_data(self))):08x}"


def as_data(part: Any) -> Any:
    """Return a scenario as JSON, with no default. msgspec would keep a default text that is only equal to it."""
    if isinstance(part, tuple):
        return list(map(as_data, part))
    if not isinstance(part, _Part):
        return part
    values = ((each, getattr(part, each.name)) for each in msgspec.structs.fields(part))
    return {each.name: as_data(value) for each, value in values if value != each.default}


def hazards_of(scenario: Scenario) -> frozenset[str]:
    """Name all that is not ordinary in a scenario, whatever its place and its tool."""
    found = {f"{count} turns" for count in range(2, len(scenario.turns) + 1)}
    return frozenset(found.union(*map(hazards_of_a_turn, scenario.turns)))


def hazards_of_a_turn(turn: Turn) -> set[str]:
    found = {*_unusual_fields(turn), *(f"approved: {each}" for each in turn.decisions)}
    for move in turn.moves:
        found.update(*map(_unusual_fields, move.calls))
        found.update(each for each in _unusual_fields(move) if move.calls or each != "text")
        found.update(["a call", "parallel calls"][: len(move.calls)])
        if any(call.tool == UNKNOWN_TOOL for call in move.calls):
            found.add("an unknown tool")
        if not (move.calls or move.text) and (move.error, move.ending) == ("none", "complete"):
            found.add("no answer")
    return found


def _unusual_fields(part: Turn | Move | Call) -> Iterator[str]:
    for name, default in zip(reversed(part.__struct_fields__), reversed(part.__struct_defaults__), strict=False):
        value = getattr(part, name)
        if value == default or isinstance(value, tuple):
            continue
        if isinstance(value, str):
            yield from (f"{name}: {value}", f"{name}: {MILDER.get(value, value)}")
        else:
            yield name


class _File(Struct, forbid_unknown_fields=True):
    format: Literal[1]
    scenario: Scenario
    found: list[str] = []
    """For a reader: what failed when it was saved."""


def save(scenario: Scenario, path: Path, found: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(_File(1, as_data(scenario), found))) + b"\n")


def load(path: Path) -> Scenario:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise SettingsError(f"{path}: a scenario may have at most 1 MiB")
        return msgspec.json.decode(data.decode("utf-8-sig"), type=_File).scenario
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: a scenario must be saved as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise SettingsError(f"{path}: this release cannot read it as a scenario: {error}") from None
