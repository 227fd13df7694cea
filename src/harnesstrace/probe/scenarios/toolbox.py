"""What a provocation is made with: the tools of one harness, and what is safe to ask of them."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harnesstrace.probe.model import text_protocols
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, Step, call, say
from harnesstrace.probe.scenarios.effects import EFFECTS, SLOW_SECONDS, Planned
from harnesstrace.probe.scenarios.schema_examples import example
from harnesstrace.probe.targets.preset import Preset, Use
from harnesstrace.wire.messages import ToolDefinition

FINAL_TOOLS = re.compile(r"final_answer|final_result\w*|set_model_response|StructuredOutput")
"""Frameworks' own tools for the answer, which a run cannot end without."""
SUBMITTING_TOOLS = re.compile(
    r"(?:submit|final|give|return|send|provide)(?:_?final)?_?(?:answer|solution|result|response|output)|submit|finish|done"
    r"|(?:finish|complete|end)_?task|task_?(?:done|complete\w*|finished)|attempt_completion|terminate",
    re.IGNORECASE,
)
CHILD_TASK = "probe-child: count the herons by the north pond"
CHILD_ANSWER = "The child counted eleven herons by the north pond."
UNSURE = "no tool can safely be stubbed: put @harnesstrace.tool on one, or name a harmless one with --safe"
_SECONDS = {"slow": SLOW_SECONDS, "raises": 0.05}
_COMMAND_FIELDS = ("command", "cmd", "script")
_DISPATCHES = re.compile(r"^task$|delegat|agent|spawn|helper|worker|assistant", re.IGNORECASE)


class Skip(Exception):
    """The provocation cannot be made on this harness. The message says why."""


@dataclass
class Command:
    """A harmless shell script, and so the truth about what it does."""

    name: str
    stdout: str = ""
    stderr: str = ""
    code: int = 0
    signal: int | None = None
    seconds: float = 0
    """How long it sleeps after its output."""
    leaves_child: bool = False
    reads_terminal: bool = False
    background: bool = False
    line: str = ""
    """How the model starts it."""


class UserTurn(NamedTuple):
    """What a user sends to a service."""

    user: str
    text: str
    goes_on: bool = False
    """Its conversation has an earlier turn, which must be remembered if it ended well."""
    decisions: tuple[bool, ...] | None = None
    """To give when the framework is seen to wait. With None, that is not looked for."""
    cancel_at: int = 0


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    """The replies to the main conversation. After them, the model gives its final answer."""
    child: list[Step] = field(default_factory=list)
    """The replies to a child. The last is repeated."""
    flags: tuple[str, ...] = ()
    then: str | None = None
    """A second start of the harness: `resume`, or `fresh` for a new conversation."""
    denied: str | None = None
    """The tool whose call the harness was told to deny."""
    limit: int | None = None
    turns: tuple[UserTurn, ...] = (UserTurn("ann", "Survey the herons, and report their number."),)
    """For a service."""
    decision: tuple[str, bool] | None = None
    """The tool that a service will ask about, and whether it is approved."""
    needs_a_result: bool = False
    """Its hazard is what a tool gives, so it does not arise unless one runs."""

    @property
    def needs_a_request(self) -> bool:
        """Say whether the harness must reach the model. Its caller may leave before the first request has arrived."""
        return not any(turn.cancel_at for turn in self.turns)


@dataclass
class Toolbox:
    tools: Mapping[str, ToolDefinition]
    covered: Collection[str] = ()
    """Those with a stub."""
    safe: Collection[str] = ()
    mcp: Collection[str] = ()
    preset: Preset | None = None
    folder: str = "."
    """Where the scripts lie, as the harness's shell must name it."""
    by_name: bool = False
    """A framework is known to look each call up by its name."""
    is_service: bool = False
    """It can be given turns."""
    gated: Collection[str] = ()
    """The tools that wait for an approval."""
    decides: bool = False
    """It can be given one."""
    is_native: bool = True
    """Its calls are the API's own, and not text."""
    effects: dict[int, Planned] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)

    def allows(self, name: str) -> bool:
        """Say whether a call of this name is sure to run only a stub, or a tool that is named as safe."""
        if self.preset is not None or name in self.covered or name in self.safe:
            return True
        # A hand-written loop may not look at the name, and then runs one of the tools that it has.
        return name not in self.tools and (self.by_name or (bool(self.tools) and all(map(self.allows, self.tools))))

    def _ordinary(self, names: Collection[str]) -> list[ToolDefinition]:
        found = [
            t
            for name, t in self.tools.items()
            if name in names
            and t.type == "function"
            and not FINAL_TOOLS.fullmatch(name)
            and not SUBMITTING_TOOLS.fullmatch(name)
            and not _DISPATCHES.search(name)
        ]
        # One that takes free text comes first, so that its calls can be told apart.
        return sorted(found, key=lambda tool: "probe" not in json.dumps(example(tool.parameters, "probe")))

    def tool(self, effect: str = "plain") -> Reply:
        """Make a call that has this effect."""
        number = len(self.effects) + len(self.commands) + 1
        wanted = [
            name
            for name in self.covered
            if name not in self.safe and name not in self.gated and (name in self.mcp or not effect.startswith("mcp_"))
        ]
        if found := self._ordinary(wanted):
            if found[0].name in self.mcp and effect in ("none", "bytes", "object"):
                raise Skip("an MCP tool cannot return such a value")
            self.effects[number] = Planned(found[0].name, effect, _SECONDS.get(effect, 0))
            return _call_of(found[0], number)
        value = EFFECTS[effect](number)
        if effect.startswith("mcp_"):
            raise Skip("it offers no MCP tool")
        if self.shell_use() and (isinstance(value, str) or effect == "raises"):
            return self.command_that_gives(value)
        if effect == "plain" and (found := self._ordinary(self.safe)):
            return _call_of(found[0], number)
        raise Skip("no tool can give such a result" if self.preset or not self.tools else UNSURE)

    def command_that_gives(self, value: object) -> Reply:
        """Make a call of the shell that prints the value, or fails if that is an exception."""
        if isinstance(value, Exception):
            return self.shell(stderr=f"{value}\n", code=2)
        return self.shell(stdout=f"{value}\n" if value else "")

    @property
    def shell_name(self) -> str | None:
        return use.tool if (use := self.shell_use()) else None

    @property
    def resumes(self) -> bool:
        """It can be started again on the same conversation."""
        return bool(self.preset and self.preset.resume)

    def gated_call(self) -> Reply:
        found = self._ordinary([name for name in self.gated if name in self.covered])
        if not found or not self.decides:
            raise Skip("it needs --turn, --decide, and a tool with a stub among the policy's gated_tools")
        self.effects[number := len(self.effects) + len(self.commands) + 1] = Planned(found[0].name)
        return _call_of(found[0], number)

    def shell_use(self) -> Use | None:
        if self.preset:
            shell = self.preset.shell
            return shell if shell and shell.tool in self.tools else None
        for tool in self._ordinary(self.safe):
            if key := next(
                (key for key in _COMMAND_FIELDS if key in (tool.parameters or {}).get("properties", {})), None
            ):
                return Use(tool=tool.name, arguments={**example(tool.parameters, "probe"), key: "{text}"})
        return None

    def line(self, text: str, option: str | None = None) -> Reply:
        """Make a command line for the harness's shell. `option` is `timeout` or `background`."""
        if (use := self.shell_use()) is None:
            raise Skip(
                "it offers no shell" if self.preset else "its shell tool, if it has one, is not named with --safe"
            )
        extra = getattr(self.preset, option) if self.preset and option else {}
        if option and not extra and not (option == "timeout" and (extra := self._timeout_field(use))):
            raise Skip(f"no {option} option of its shell is known")
        return use.reply(text, extra)

    def _timeout_field(self, use: Use) -> dict[str, Any]:
        fields = (self.tools[use.tool].parameters or {}).get("properties", {}) if not self.preset else {}
        return {key: 1000 if key.lower().endswith("ms") else 1 for key in fields if "timeout" in key.lower()}

    def shell(self, option: str | None = None, **facts: Any) -> Reply:
        command = Command(
            f"probe-{len(self.effects) + len(self.commands) + 1}", background=option == "background", **facts
        )
        # Sourced where it kills its own shell. The output lies in files, so the command line gives nothing away.
        command.line = (
            f"{'.' if command.signal else 'sh'} {self.folder}/{command.name}.sh{' /dev/tty' * command.reads_terminal}"
        )
        reply = self.line(command.line, option)
        self.commands.append(command)
        return reply

    def mangled(self, change: Callable[[str], str]) -> Reply:
        """Make an ordinary call, with its arguments' text changed."""
        # No tool should run on such a call, so a harness with no shell needs no tool whose result we know.
        others = self._ordinary(self.tools) if self.preset and not self.shell_use() else []
        made = (_call_of(others[0], 1) if others else self.tool()).calls[0]
        if made.arguments == "{}":
            raise Skip("its tool takes no arguments")
        return call(made.name, change(made.arguments), namespace=made.namespace)

    def named(self, pattern: str, text: str) -> Reply:
        for name, tool in self.tools.items():
            if re.search(pattern, name, re.IGNORECASE) and self.allows(name) and tool.type == "function":
                namespace, _, bare = name.rpartition(".")
                return call(bare, example(tool.parameters, text), namespace=namespace or None)
        raise Skip("it offers no such tool")

    def dispatch(self) -> list[Step]:
        if self.preset:
            if not self.preset.child:
                raise Skip("its preset names no subagent tool")
            if self.preset.child[0].tool not in self.tools:
                raise Skip("it offers no subagent")
            return [use.step(CHILD_TASK) for use in self.preset.child]
        for name, tool in self.tools.items():
            if _DISPATCHES.search(name) and (name in self.covered or name in self.safe):
                arguments = example(tool.parameters, CHILD_TASK)
                if arguments.get("subagent_type") == CHILD_TASK:
                    arguments["subagent_type"] = "general-purpose"
                return [call(name, arguments)]
        raise Skip("it offers no subagent that is sure to be safe")


def _call_of(tool: ToolDefinition, number: int) -> Reply:
    return call(tool.name, example(tool.parameters or {"type": "object"}, f"probe-call-{number}"))


def finish(request: Request, text: str, allows: Callable[[str], bool] = lambda _: True) -> Reply:
    """Make a final answer in the form that the harness asks for, unless that would run the user's code."""
    for name, tool in request.tools.items():
        if FINAL_TOOLS.fullmatch(name) and allows(name):
            return call(name, example(tool.parameters, text))
    if (schema := request.parsed.output_schema) is not None:
        return say(json.dumps(example(schema, text)))
    # After a stub has taken the answer, a harness may ask again: it is then given text.
    has_submitted = any(SUBMITTING_TOOLS.fullmatch(name) for name in request.called)
    for name, tool in request.tools.items():
        if SUBMITTING_TOOLS.fullmatch(name) and allows(name) and not has_submitted:
            return call(name, example(tool.parameters, text))
    return say(text_protocols.answer(request, text, allows("final_answer")))
