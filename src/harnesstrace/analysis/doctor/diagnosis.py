"""What `doctor` reports. These types are its JSON format."""

from typing import Literal

from msgspec import Struct

from harnesstrace.semconv import HookState

GapKind = Literal["not recorded", "model calls", "crash", "hooks", "recorder", "tool", "evidence"]


class Gap(Struct, frozen=True):
    kind: GapKind
    what: str
    step: str


class Interpreter(Struct, frozen=True):
    executable: str
    version: str
    is_recording: bool


class Command(Struct):
    program: str
    exit_status: int
    """Negative if a signal ended it."""
    interpreters: list[Interpreter]


class Client(Struct):
    name: str
    """With its version, or `unknown` where the recording does not say."""
    api: str | None
    server: str | None
    requests: int = 0
    replies: int = 0


class Library(Struct):
    name: str
    version: str | None = None
    tested_with: str = ""
    agents: int = 0
    """How many times it ran an agent."""
    hooks: dict[str, HookState] = {}
    """By `module:target`. A journal names only the missing ones."""


class Tool(Struct):
    name: str
    calls: int = 0
    executions: int = 0
    found: Literal["declared", "discovered", "mcp", "subagent", "not run", "not called", "not found"] = "not called"
    place: str | None = None
    """The file, line and name of its function."""


class Diagnosis(Struct, kw_only=True):
    format: int = 1
    command: Command | None = None
    runs: int = 0
    older_runs: int = 0
    """Those of the journal that were not examined."""
    sources: list[str] = []
    """The formats of the runs that harnesstrace did not record."""
    views: list[str] = []
    clients: list[Client] = []
    libraries: list[Library] = []
    tools: list[Tool] = []
    harness_hooks: dict[str, int] = {}
    """How often each of the harness's own hooks, guardrails and approvals fired."""
    gaps: list[Gap] = []
