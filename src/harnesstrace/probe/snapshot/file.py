"""A snapshot, and its file: JSON in which each prompt, definition and setup stands once, and each step on a line."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from rapidfuzz.distance import Prefix

from harnesstrace.probe.scenarios.scenario import Scenario, as_data
from harnesstrace.probe.snapshot.behaviour import Behaviour, Item, Sent, Setup, tool_of
from harnesstrace.settings.settings_file import SettingsError

FORMAT: Final = 1
MARK: Final = "harnesstrace snapshot"
MOST_BYTES: Final = 16 << 20
_MOST_MESSAGES: Final = 2_000_000
"""In all requests together. Each repeats those before it, so a small file could hold billions."""
_DEEPEST: Final = 100
_SHARED_FROM: Final = 300
"""A text of so many characters is stored once, line by line."""
_WIDTH: Final = 120


@dataclass
class Entry:
    scenario: Scenario | None
    """None for the provocation of its name."""
    steps: Behaviour | None = None
    """None if the harness took other steps each time."""
    findings: list[str] = field(default_factory=list)


@dataclass
class Snapshot:
    tools: list[str]
    """Those that were offered at first. The provocations choose among them."""
    entries: dict[str, Entry]


class _Setup(Struct, omit_defaults=True, forbid_unknown_fields=True):
    system: str = ""
    tools: list[str] = []
    settings: dict[str, Any] = {}


class _Request(Struct, omit_defaults=True, forbid_unknown_fields=True):
    request: str
    """The name of its setup."""
    keeps: Annotated[int, Meta(ge=0)] = 0
    """So many of the previous request's messages."""
    adds: list[Item] = []


class _Entry(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    scenario: Scenario | None = None
    findings: list[str] = []
    steps: Annotated[list[_Request | Item], Meta(max_length=2_000)] | None


class _Head(Struct):
    format: int = msgspec.field(name=MARK)


class _File(Struct, forbid_unknown_fields=True):
    format: Literal[1] = msgspec.field(name=MARK)
    tools: list[str]
    texts: dict[str, list[str]]
    definitions: dict[str, Any]
    setups: dict[str, _Setup]
    scenarios: dict[str, _Entry]


def is_snapshot(path: str) -> bool:
    """A formatter may have sorted the keys. Inside a recorded text, the mark's quotes would be escaped."""
    file = Path(path)
    return file.is_file() and file.stat().st_size <= MOST_BYTES and f'"{MARK}":'.encode() in file.read_bytes()


def save(snapshot: Snapshot, path: Path) -> None:
    packer = _Packer(_File(1, snapshot.tools, {}, {}, {}, {}))
    packer.file.scenarios = {name: packer.entry(entry) for name, entry in snapshot.entries.items()}
    text = "".join(_laid_out(msgspec.to_builtins(packer.file), "", is_open=True)) + "\n"
    if len(data := text.encode()) > MOST_BYTES:
        raise SettingsError(f"{path} was not written: a snapshot may have at most 16 MiB")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


class _Packer:
    """Names what is shared in the order in which it comes, so that a changed prompt changes no name."""

    def __init__(self, file: _File) -> None:
        self.file = file
        self._names: dict[tuple[str, str], str] = {}

    def entry(self, entry: Entry) -> _Entry:
        steps: list[_Request | Item] = []
        previous: list[Item] = []
        for step in entry.steps or ():
            if isinstance(step, Item):
                steps.append(self._item(step))
                continue
            kept = Prefix.similarity(list(map(repr, previous)), list(map(repr, step.messages)))
            steps.append(_Request(self._setup(step.setup), kept, list(map(self._item, step.messages[kept:]))))
            previous = step.messages
        stored = None if entry.steps is None else steps
        return _Entry(scenario=as_data(entry.scenario), findings=entry.findings, steps=stored)

    def _item(self, item: Item) -> Item:
        if tool_of(item) or len(item.value) < _SHARED_FROM:
            return item
        return Item(item.label, {"see": self._shared(self.file.texts, "text", item.value.split("\n"))})

    def _setup(self, setup: Setup) -> str:
        system = setup.system and self._shared(self.file.texts, "system prompt", setup.system.split("\n"))
        tools = [self._shared(self.file.definitions, name, each) for name, each in setup.tools.items()]
        return self._shared(self.file.setups, "setup", _Setup(system, tools, setup.settings))

    def _shared(self, table: dict[str, Any], stem: str, value: Any) -> str:
        if (key := (stem, repr(value))) not in self._names:
            self._names[key] = f"{stem} #{sum(name.startswith(f'{stem} #') for name in table) + 1}"
            table[self._names[key]] = value
        return self._names[key]


def _laid_out(value: Any, indent: str, *, is_open: bool = False) -> Iterator[str]:
    """Write JSON with each part that fits, and each message, on one line."""
    line = json.dumps(value, ensure_ascii=False)
    if not value or not isinstance(value, dict | list) or (len(indent + line) <= _WIDTH and not is_open):
        # Nothing in the file may steer a terminal, or reorder the text in a review.
        yield line if line.isprintable() else json.dumps(value)
        return
    pairs = list(value.items()) if isinstance(value, dict) else [(None, each) for each in value]
    yield "{" if isinstance(value, dict) else "["
    for at, (name, each) in enumerate(pairs):
        yield f"{',' * bool(at)}\n{indent}  {'' if name is None else f'{json.dumps(name)}: '}"
        yield from _laid_out(each, f"{indent}  ", is_open=not indent or name == "steps")
    yield f"\n{indent}{'}' if isinstance(value, dict) else ']'}"


def load(path: Path) -> Snapshot:
    try:
        with path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError("it has more than 16 MiB")
        if b"\n<<<<<<< " in data:
            raise ValueError("it has a merge conflict: take either side, and update it")
        text = data.decode("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Head).format) > FORMAT:
            raise ValueError(f"it has format {version}, which needs a later release of harnesstrace")
        return _unpacked(msgspec.json.decode(text, type=_File))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: a snapshot must be saved as UTF-8") from None
    except KeyError as error:
        raise SettingsError(f"{path} cannot be read as a snapshot: it refers to {error}, which it lacks") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path} cannot be read as a snapshot: {error}") from None


def _unpacked(file: _File) -> Snapshot:
    texts = {"": "", **{name: "\n".join(lines) for name, lines in file.texts.items()}}
    _check_depth([file.definitions, *(each.settings for each in file.setups.values())])
    setups = {
        name: Setup(texts[each.system], {_stem(tool): file.definitions[tool] for tool in each.tools}, each.settings)
        for name, each in file.setups.items()
    }

    def item(stored: Item) -> Item:
        if tool_of(stored) or isinstance(stored.value, str):
            _check_depth(stored.value)
            return stored
        return Item(stored.label, texts[msgspec.convert(stored.value, dict[str, str])["see"]])

    entries, room = {}, _MOST_MESSAGES
    for name, entry in file.scenarios.items():
        steps: Behaviour = []
        messages: list[Item] = []
        for step in entry.steps or ():
            if isinstance(step, _Request):
                messages = [*messages[: step.keeps], *map(item, step.adds)]
                if (room := room - len(messages)) < 0:
                    raise ValueError(f"its requests have more than {_MOST_MESSAGES:,} messages")
            steps.append(Sent(setups[step.request], messages) if isinstance(step, _Request) else item(step))
        entries[name] = Entry(entry.scenario, None if entry.steps is None else steps, entry.findings)
    return Snapshot(file.tools, entries)


def _stem(name: str) -> str:
    return name.rpartition(" #")[0]


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth > _DEEPEST:
        raise ValueError(f"it is nested more than {_DEEPEST} deep")
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(each, depth + 1)
