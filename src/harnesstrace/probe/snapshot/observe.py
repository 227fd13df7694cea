"""Reads a behaviour from the scripted model's requests, or from recorded runs."""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.snapshot import behaviour as labels
from harnesstrace.probe.snapshot.behaviour import Behaviour, Item, Sent, Setup, Step
from harnesstrace.probe.snapshot.masks import Masks
from harnesstrace.probe.snapshot.wildcards import TOKEN
from harnesstrace.runs.model.run import Agent, ModelCall, Run
from harnesstrace.runs.model.steps import Value
from harnesstrace.semconv import Kind
from harnesstrace.wire.jsontext import dumps, loads_or
from harnesstrace.wire.messages import Content, Message, Part, PartType, ToolDefinition

_NO_SETTINGS: Final = frozenset(
    ("messages", "input", "contents", "system", "instructions", "systemInstruction", "system_instruction", "tools")
)
_RECORDED_SETTINGS: Final = "gen_ai.request."
_LONGEST_RESULT: Final = 1_000
_LONGEST_MESSAGE: Final = 20_000
"""A snapshot keeps only the ends and a checksum of a longer one, which is mostly the probe's own filler."""
_ENDS: Final = 24
"""In tokens."""
Timed = tuple[int, Step]


class Observer:
    def __init__(self, masks: Masks, *, shortens: bool) -> None:
        self._masks, self._shortens = masks, shortens
        self._setups: dict[object, Setup] = {}
        self._values: dict[Part, Any] = {}
        self._messages: dict[tuple[str, bytes], Message] = {}

    def of_a_trial(self, requests: Sequence[Request], runs: Sequence[Run]) -> Behaviour:
        """Take the requests from the wire, which has all their settings in any language."""
        sent = [(each.arrived, self._from_the_wire(each)) for each in requests]
        self._messages.clear()
        return _in_order([*sent, *self._executions(runs), *self._endings(runs, lambda root: root.answer)])

    def of_runs(self, runs: Sequence[Run], left_out: Collection[str], *, has_own_answers: bool) -> Behaviour:
        """`left_out` are spans. Without `has_own_answers`, an answer is the framework's and not the application's."""
        requests = (each for run in runs for each in run.model_calls if each.finished and each.span_id not in left_out)
        sent = [(each.start, self._from_a_span(each)) for each in requests]
        answers = self._endings(runs, own_answer if has_own_answers else _frameworks_answer)
        return _in_order([*sent, *self._executions(runs, left_out), *answers])

    def _from_the_wire(self, request: Request) -> Sent:
        parsed, body = request.parsed, request.body
        settings = {name: value for name, value in body.items() if name not in _NO_SETTINGS and value is not None}
        if isinstance(config := settings.get("toolConfig"), dict):
            settings["toolConfig"] = {name: value for name, value in config.items() if name != "tools"}
        named = {
            "api": request.api,
            "model": parsed.model,
            "previous_response_id": parsed.previous_response_id and "<id>",
            "cache marks": parsed.asks_for_caching,
            "anthropic-beta": request.headers.get("anthropic-beta"),
            "stream": parsed.stream,
        }
        settings = {name: value for name, value in (settings | named).items() if value or name not in named}
        messages = [self._message(request, at) for at in range(len(parsed.items))]
        return self._sent(messages, parsed.tool_definitions(), settings)

    def _message(self, request: Request, at: int) -> Message:
        key = request.api, bytes(request.parsed.items[at])
        if key not in self._messages:
            self._messages[key] = request.parsed.message(at)
        return self._messages[key]

    def _from_a_span(self, request: ModelCall) -> Sent:
        attributes = request.run.spans[request.span_id].attributes
        settings = {
            name.removeprefix(_RECORDED_SETTINGS): value
            for name, value in attributes.items()
            if name.startswith(_RECORDED_SETTINGS) or name == semconv.TOOL_CHOICE
        }
        if request.output_schema is not None:
            settings["output schema"] = request.output_schema
        return self._sent(list(request.history), (request.tools or {}).values(), settings)

    def _sent(self, messages: list[Message], tools: Iterable[ToolDefinition], settings: dict[str, Any]) -> Sent:
        leading = next((at for at, each in enumerate(messages) if each.role != "system"), len(messages))
        system = "\n".join(_text(part.content) for each in messages[:leading] for part in each.parts)
        definitions = _definitions(tools)
        if (key := (system, dumps([definitions, settings]))) not in self._setups:
            masks = self._masks
            self._setups[key] = Setup(masks.text(system), masks.data(definitions), masks.data(settings))
        return Sent(self._setups[key], self._items(messages[leading:]))

    def _items(self, messages: list[Message]) -> list[Item]:
        """List the parts. Results are named after their calls instead of by ids, and put in the calls' order."""
        found: list[tuple[int, Item]] = []
        calls: dict[str | None, tuple[int, str]] = {}
        in_a_row = 0
        for message in messages:
            for part in message.parts or (Part(PartType.TEXT),):
                label, order = _label(message.role, part), 0
                if part.type is PartType.TOOL_CALL:
                    in_a_row += 1
                    calls[part.id] = in_a_row, f"{part.name}"
                elif part.type is PartType.TOOL_RESULT:
                    in_a_row = 0
                    order, name = calls.get(part.id, (1, "no call")) if part.id else (1, f"{part.name}")
                    label = f"{labels.RESULT}{f'{order} ' * (order > 1)}of {name}{' (error)' * bool(part.is_error)}"
                found.append((order, Item(self._masks.text(label), self._value(part))))
        groups = groupby(found, lambda pair: pair[0] > 0)
        return [item for are_results, group in groups for _, item in (sorted(group) if are_results else group)]

    def _value(self, part: Part) -> Any:
        if part not in self._values:
            text = _text(part.content)
            if part.type is PartType.TOOL_CALL:
                self._values[part] = self._arguments(text)
            elif part.type is PartType.TOOL_RESULT:
                self._values[part] = self._shortened(self._masks.outcome(text), _LONGEST_RESULT)
            else:
                self._values[part] = self._shortened(self._masks.text(text), _LONGEST_MESSAGE)
        return self._values[part]

    def _arguments(self, text: str) -> Any:
        parsed = loads_or(text)
        return self._masks.data(parsed) if isinstance(parsed, dict) else self._masks.text(text)

    def _shortened(self, text: str, longest: int) -> str:
        if len(text) <= longest or not self._shortens:
            return text
        # The cut is by tokens, so that a value of varying length does not move it.
        start, end = TOKEN.findall(text[: longest // 2])[:_ENDS], TOKEN.findall(text[-longest // 2 :])[-_ENDS:]
        return f"{''.join(start)} <length/checksum {len(text)}/{zlib.crc32(text.encode()):08x}> {''.join(end)}"

    def _executions(self, runs: Sequence[Run], left_out: Collection[str] = ()) -> Iterator[Timed]:
        executions = {ran.span_id: (call, ran) for run in runs for call in run.tool_calls for ran in call.runs}
        for call, ran in (pair for span_id, pair in executions.items() if span_id not in left_out):
            arguments = self._arguments(_text(ran.arguments or ""))
            yield ran.start, Item(self._masks.text(f"{labels.RAN}{ran.name or call.name}"), arguments)

    def _endings(self, runs: Sequence[Run], answer_of: Callable[[Agent], Value | None]) -> Iterator[Timed]:
        for root in (root for run in runs for root in run.roots):
            found: list[tuple[str, str]] = []
            if root.fault and not root.ended_in_output:
                found.append((labels.RAISED, f"{root.fault.type}: {_text(root.fault.message)}".rstrip(": ")))
            elif not root.ended_in_output and (answer := answer_of(root)):
                found.append((labels.RETURNED, _text(answer.content)))
            if output := root.output:
                # Tables and rules are padded to fit values that may vary.
                found.append((labels.PRINTED, re.sub(r"(\W)\1{2,}", r"\1\1", _text(output.stdout)).strip()))
            if output and output.exit_code:
                found.append((labels.EXIT, str(output.exit_code)))
            ended = max([root.end, *(each.start for each in root.requests)])
            for label, text in found:
                yield ended, Item(label, self._shortened(self._masks.outcome(text), _LONGEST_MESSAGE))


def own_answer(root: Agent) -> Value | None:
    """Return what the application's innermost `run()` says that it returned."""
    return next((each.returned for each in reversed(root.inner) if each.kind is Kind.RUN and each.returned), None)


def _frameworks_answer(root: Agent) -> Value | None:
    return next((each.returned for each in reversed(root.inner) if each.kind is not Kind.RUN), None)


def _text(content: Content) -> str:
    return content if isinstance(content, str) else "<not recorded>"


def _label(role: str, part: Part) -> str:
    if part.type is PartType.TOOL_CALL:
        return f"{labels.CALL}{part.name or '(unnamed)'}"
    if part.type is PartType.REASONING:
        return "signed reasoning" if part.id else "reasoning"
    return role if part.type is PartType.TEXT else f"{role}'s {part.name or part.type}"


def _definitions(tools: Iterable[ToolDefinition]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for tool in tools:
        fields = {"description": tool.description, "parameters": tool.parameters, "strict": tool.strict}
        fields["type"] = None if tool.type == "function" else tool.type
        found[tool.name + " (again)" * (tool.name in found)] = {name: each for name, each in fields.items() if each}
    return dict(sorted(found.items()))


def _in_order(steps: list[Timed]) -> Behaviour:
    """Sort the steps by time, and tools that ran one after another by name, since they may have run at once."""
    ordered = [step for _, step in sorted(steps, key=lambda pair: pair[0])]
    groups = groupby(ordered, lambda step: isinstance(step, Item) and step.label.startswith(labels.RAN))
    return [step for ran, group in groups for step in (sorted(group, key=repr) if ran else group)]
