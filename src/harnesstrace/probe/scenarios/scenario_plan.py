"""Turns a scenario into a trial's plan. A hazard that the request's provider cannot produce is left out."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Final

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, call, error, overflow, rate_limited, say, think
from harnesstrace.probe.scenarios.call_arguments import arguments_for
from harnesstrace.probe.scenarios.effects import EFFECTS, SLOW_SECONDS, Planned
from harnesstrace.probe.scenarios.responder import MOST_REQUESTS
from harnesstrace.probe.scenarios.scenario import UNKNOWN_TOOL, Call, Move, Scenario, Turn
from harnesstrace.probe.scenarios.toolbox import FINAL_TOOLS, Plan, Skip, Toolbox, UserTurn, finish
from harnesstrace.probe.trial_files import TURNS, lines_of
from harnesstrace.wire import tool_lists
from harnesstrace.wire.messages import ToolDefinition
from harnesstrace.wire.providers import traits_of
from harnesstrace.wire.providers.servers import server_for

_ERRORS: Final = {
    "rate limit": rate_limited(0.001),
    "server error": error(500, retry_after=0.001),
    "overflow": overflow(),
    "outage": error(500, retry_after=0.001),
    "refusal": error(400, "This model has been retired."),
}
_DELTA_SIZES: Final = {"one": 1 << 20, "letters": 1}
_NUMBERS: Final = itertools.count(1001)
"""None is in two plays, so nothing that a harness keeps can match by chance."""


def callable_tools(toolbox: Toolbox) -> list[str]:
    """Return the tools that a scenario may call. Where only the policy says that one waits, we cannot see it wait."""
    if toolbox.preset:  # Its other tools are real, and nobody has said that they are harmless.
        return list(filter(None, [toolbox.shell_name]))
    offered = (name for name, tool in toolbox.tools.items() if tool.type == "function" and toolbox.allows(name))
    return [name for name in offered if toolbox.by_name or name not in toolbox.gated]


class ScenarioPlan:
    def __init__(self, scenario: Scenario, toolbox: Toolbox, folder: Path, numbers: Iterator[int] = _NUMBERS) -> None:
        """Each text and result gets one of the `numbers`. Raises `Skip` if the harness cannot play it."""
        if not toolbox.is_service and len(scenario.turns) > 1 + toolbox.resumes:
            raise Skip("it has several turns, so it needs --turn")
        usable = {*callable_tools(toolbox), *[UNKNOWN_TOOL] * toolbox.allows(UNKNOWN_TOOL)}
        if missing := next((each.tool for each in scenario.calls if each.tool not in usable), None):
            raise Skip(f"it calls {missing}, which is not offered, or has no stub and is not named with --safe")
        self._toolbox, self._folder, self._numbers = toolbox, folder, numbers
        self._commands: dict[int, Reply] = {}
        """By number, the calls of the shell. Their scripts must be known before the harness starts."""
        self._moves = [deque(map(self._numbered, turn.moves * turn.times)) for turn in scenario.turns]
        self._failing: dict[int, Reply] = {}
        """By turn, the error that lasts until its end."""
        self.plan = Plan([self._reply] * MOST_REQUESTS, turns=tuple(_user_turns(scenario.turns, numbers)))
        if toolbox.resumes and len(scenario.turns) > 1:
            self.plan.then = "resume"

    @property
    def unplayed(self) -> int:
        """How many of the moves no request has asked for."""
        return sum(map(len, self._moves))

    def _numbered(self, move: Move) -> tuple[Move, list[int]]:
        numbers = [next(self._numbers) for _ in move.calls]
        for each, number in zip(move.calls, numbers, strict=True):
            if each.tool == self._toolbox.shell_name:
                self._commands[number] = self._toolbox.command_that_gives(EFFECTS[each.result](number))
            else:
                self._toolbox.effects[number] = Planned(each.tool, each.result, each.delay * SLOW_SECONDS)
        return move, numbers

    def _reply(self, request: Request) -> Reply:
        turn = max(len(lines_of(self._folder / TURNS)), 1) - 1
        if turn in self._failing:
            return self._failing[turn]
        if not self._moves[turn]:
            return self._answer(request)
        move, numbers = self._moves[turn].popleft()
        if move.error == "overflow" and not (request.results or request.texts("assistant")):
            return self._reply(request)  # A lone question fits any window.
        if move.error in ("outage", "refusal"):
            self._failing[turn] = _ERRORS[move.error]
        if move.error in _ERRORS:
            return _ERRORS[move.error]
        return _ended(self._content(move, numbers, request), move, request, f"call_{next(self._numbers)}")

    def _answer(self, request: Request) -> Reply:
        number = next(self._numbers)
        text = f"Count {number} is over: {number % 89 + 2} herons stand by the pond, and the warden has signed for it."
        return finish(request, text, self._toolbox.allows)

    def _content(self, move: Move, numbers: list[int], request: Request) -> Reply:
        reply, choice = Reply(), tool_lists.tool_choice(request.parsed.tool_choice)
        if move.reasoning and server_for(request).may_reason(request.body):
            reply += think(f"Ledger {next(self._numbers)} should have the count.")
        most = 0 if choice == "none" else 1 if not self._takes_several_calls(request) else None
        calls = [self._call(*pair, request) for pair in list(zip(move.calls, numbers, strict=True))[:most]]
        if not calls:
            return reply + self._answer(request) if move.text or move.calls else reply
        if move.text and choice != "required":
            has_a_schema = request.parsed.output_schema is not None
            reply += say(
                self._answer(request).text if has_a_schema else f"I will look at ledger {next(self._numbers)}."
            )
        return sum(calls, reply)

    def _takes_several_calls(self, request: Request) -> bool:
        return self._toolbox.is_native and request.body.get("parallel_tool_calls") is not False

    def _call(self, asked: Call, number: int, request: Request) -> Reply:
        offered = request.tools or self._toolbox.tools
        if number in self._commands:
            return self._commands[number]
        if asked.tool == UNKNOWN_TOOL:
            return call(UNKNOWN_TOOL, {"to": f"pond {number}"})
        # A child, or the receiver of a handoff, has other tools.
        tool: ToolDefinition = offered.get(asked.tool) or next(iter(offered.values()))
        is_real = tool.name in self._toolbox.safe or FINAL_TOOLS.fullmatch(tool.name)
        has_namespaces = traits_of(request.api).has_tool_namespaces
        namespace, _, name = tool.name.rpartition(".") if has_namespaces else ("", "", tool.name)
        arguments = arguments_for(tool, "valid" if is_real else asked.arguments, f"probe-call-{number}")
        return call(name, arguments, namespace=namespace or None)


def _ended(reply: Reply, move: Move, request: Request, shared_id: str) -> Reply:
    """Give a reply its ids, its deltas and its ending."""
    reply = replace(reply, delta_size=_DELTA_SIZES.get(move.deltas))
    if server_for(request).has_many_makers:
        ids = ({"the same": shared_id, "restarted": f"call_{at}"}.get(move.ids) for at in range(len(reply.calls)))
        calls = tuple(replace(each, id=id) for each, id in zip(reply.calls, ids, strict=True))
        reply = replace(reply, calls=calls, finishes_with_stop=move.ending == "stop")
    if move.ending in ("complete", "stop"):
        return reply
    ending = "dropped" if move.ending == "early" and not request.stream else move.ending
    return replace(reply.cut_off(), ending=ending, text=reply.text if reply.calls else reply.text[:-9])


def _user_turns(turns: tuple[Turn, ...], numbers: Iterator[int]) -> Iterator[UserTurn]:
    latest: dict[str, str] = {}
    for turn in turns:
        number = next(numbers)
        text = f"How many herons stand by pond {number}?"
        if turn.message == "several lines":
            text = f"{text}\n\n  Leave out the cranes of marsh {number}.\nThe warden needs it by noon."
        elif turn.message == "as before":
            text = latest.get(turn.user, text)
        yield UserTurn(turn.user, text, turn.user in latest, turn.decisions, turn.cancel_at)
        latest[turn.user] = text
