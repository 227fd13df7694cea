"""How to start and address a command-line harness. A preset is a TOML file."""

import json
import re
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue, ValidationError

from harnesstrace.capture.hops.jobs import UUID
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, Step, call
from harnesstrace.settings.project import explained
from harnesstrace.settings.settings_file import SettingsError, did_you_mean, read_toml
from harnesstrace.settings.tables import Name, Table
from harnesstrace.wire.jsontext import loads_or


def filled(template: str, **values: str) -> str:
    """Fill in the known names in braces. Other braces stay, so that JSON and TOML need no escaping."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)


class Use(Table):
    """A call of one of the harness's tools. `{text}` is the command, path or task; `{id}` an id in the last result."""

    tool: Name
    arguments: dict[str, JsonValue]

    def reply(self, text: str, extra: dict[str, Any] | None = None, id: str = "") -> Reply:
        arguments = filled(json.dumps({**self.arguments, **(extra or {})}), text=json.dumps(text)[1:-1], id=id)
        namespace, _, name = self.tool.rpartition(".")
        return call(name, json.loads(arguments), namespace=namespace or None)

    def step(self, text: str) -> Step:
        def later(request: Request) -> Reply:
            found = UUID.search(request.results[-1].text) if request.results else None
            return self.reply(text, id=found.group() if found else "")

        return later


class Proxy(Table):
    variable: Name
    """The variable that gives the harness its model's base URL."""
    upstream: Name
    """The base URL that it uses without that."""
    flags: tuple[str, ...] = ()
    """Put after the program, for a harness that needs more than the variable."""


class Preset(Table):
    """In `command`, `env` and `files`: `{url}`, `{task}`, `{home}`, `{workspace}`."""

    version: Literal[1] = 1
    name: Name
    program: Name
    install: str = ""
    """How to get it, for the message when it is not found."""
    command: tuple[str, ...]
    resume: tuple[str, ...] = ()
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    """By their path in the scratch home."""
    seconds: float = 60
    """The longest that one start may take."""
    one_conversation: bool = False
    """It starts slowly, so the provocations that leave it running share a conversation."""
    failed: re.Pattern[str] | None = None
    """A pattern in its output that tells of a failed run, whatever its exit status."""
    answer: re.Pattern[str] | None = None
    """A pattern for output that is JSON: its group, in its last match, is the answer as a JSON string."""
    shell: Use | None = None
    timeout: dict[str, JsonValue] = {}
    """The shell's arguments for a timeout of about a second."""
    background: dict[str, JsonValue] = {}
    read: Use | None = None
    deny: tuple[str, ...] = ()
    """Flags that deny `read` the folder `vault`."""
    limit: tuple[str, ...] = ()
    """Flags that allow three turns."""
    child: tuple[Use, ...] = ()
    """The calls that start a subagent and wait for it."""
    proxy: Proxy | None = None

    def answer_in(self, stdout: str) -> str:
        if self.answer is None:
            return stdout.strip()
        found = re.findall(self.answer, stdout)
        return str(loads_or(found[-1], found[-1])) if found else ""


def load_preset(name: str) -> Preset:
    """Load one of our presets by its name, or any by its path."""
    ours = {
        file.name.removesuffix(".toml"): Path(str(file))
        for file in resources.files(__package__).joinpath("presets").iterdir()
    }
    path = ours.get(name, Path(name))
    if not path.is_file():
        raise SettingsError(
            f"no harness is called {name!r}{did_you_mean(name, ours)} "
            f"(there are {', '.join(sorted(ours))}, or give a preset's path)"
        )
    try:
        return Preset.model_validate(read_toml(path))
    except ValidationError as error:
        raise SettingsError(f"{path}: {explained(error, Preset)}") from None
