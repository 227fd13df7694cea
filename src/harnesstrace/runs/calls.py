"""A model call and a tool call, each with its views joined."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from harnesstrace.runs.arguments import Arguments, parse_arguments
from harnesstrace.runs.caching import cached_property
from harnesstrace.runs.evidence import Citation, View, readable
from harnesstrace.runs.history import History
from harnesstrace.runs.json_schema import Violation, violations
from harnesstrace.runs.steps import Hook, Node, Ran, Recorded, Step, Value
from harnesstrace.semconv import Decision, Ending, Finish
from harnesstrace.wire.messages import Content, Message, Part, PartType, ToolDefinition, Usage, joined

if TYPE_CHECKING:
    from harnesstrace.runs.whole_run import Agent, Run

_NO_HISTORY, _UNPARSED = History(), Arguments(None)


class ModelCall(Step, kw_only=True):
    """One attempt at a model API. `name` is the model."""

    agent: Agent
    history: History = _NO_HISTORY
    partial: bool = False
    """`history` is not the whole of what was sent, so nothing follows from a message's absence."""
    second_hand: bool = False
    """Another tracer's account of the request."""
    tools: dict[str, ToolDefinition] | None = None
    """None if the recording does not say what was offered."""
    repeated_tools: tuple[str, ...] = ()
    schemas_hidden: bool = False
    """Content was off, so the tools are known by name alone."""
    output_schema: dict[str, Any] | None = None
    request_bytes: int | None = None
    reply: tuple[Part, ...] = ()
    finish: str | None = None
    ending: Ending = Ending.COMPLETE
    http_status: int | None = None
    usage: Usage | None = None
    side: bool = False
    """Made by a summariser, a hook or a tool, and not as a turn of the agent's conversation."""
    previous: ModelCall | None = None
    """The request before this one in the same conversation, be it a failed attempt."""
    next: ModelCall | None = None
    opening: ModelCall | None = None
    added: list[Message] = []
    """The messages that `previous` did not hold."""
    dropped: list[Message] = []
    """The messages of `previous` that this request does not hold as they were."""
    calls: list[ToolCall] = []

    @property
    def run(self) -> Run:
        return self.agent.run

    @property
    def refused(self) -> bool:
        """The attempt gave no reply at all."""
        return not self.reply and (self.fault is not None or (self.http_status or 0) >= 400)

    @property
    def cut_off(self) -> bool:
        return self.finish == Finish.LENGTH if self.finish else self.ending is not Ending.COMPLETE

    @property
    def first(self) -> ModelCall:
        """The first request of its conversation."""
        return self.opening or self

    @property
    def resumed(self) -> bool:
        """Since `previous`, the conversation was put away and taken up again."""
        if self.previous is None:
            return False
        if self.previous.agent is not self.agent:
            return True
        for step in self.agent.resumes:  # noqa: SIM110 - `any` costs ten times as much where there is none
            if self.previous.start <= step.start <= self.start:
                return True
        return False

    @cached_property
    def text(self) -> Content:
        """The reply's text."""
        return joined(part.content for part in self.reply if part.type is PartType.TEXT)

    def cite(self) -> Citation:
        if self.refused:
            return Citation(self.span_id, View.ASKED, f"HTTP {self.http_status or '-'} {self.fault or ''}")
        calls = [f"{call.name} {readable(call.asked.raw)}" for call in self.calls if call.asked]
        ending = f"(finish: {self.finish})" if self.finish else f"(stream: {self.ending})"
        return Citation(self.span_id, View.ASKED, "\n".join([readable(self.text), *calls, ending]).strip())

    def cite_request(self, messages: list[Message] | None = None) -> Citation:
        """Some of the request's messages; by default the new ones."""
        chosen = self.added if messages is None else messages
        lines = [f"{m.role}: {p.name or ''} {readable(p.content)}" for m in chosen for p in m.parts]
        return Citation(self.span_id, View.SHOWN, "\n".join(lines) or "(no new message)")


class Asked(Node):
    """A tool call as it came from the model."""

    request: ModelCall
    name: str
    id: str | None
    raw: Content
    arguments: Arguments = _UNPARSED
    violations: list[Violation] | None = None
    """How the arguments break the tool's schema; None if either is missing."""
    bad: bool = False

    def __post_init__(self) -> None:
        self.arguments = arguments = parse_arguments(self.raw)
        definition = self.definition
        if definition is not None and definition.parameters is not None and arguments.value is not None:
            self.violations = violations(arguments.value, definition.parameters)
        self.bad = bool(self.violations) or self.malformed or (definition is None and self.unknown_tool)

    @property
    def definition(self) -> ToolDefinition | None:
        return tools.get(self.name) if (tools := self.request.tools) else None

    @property
    def malformed(self) -> bool:
        if self.arguments.parses is not False:
            return False
        if self.request.tools is None and not str(self.raw).lstrip().startswith("{"):
            return False  # Nothing says that this tool takes JSON.
        return self.definition is None or self.definition.type == "function"

    @property
    def cut_off(self) -> bool:
        """The response broke off, and it did so inside this call."""
        if not self.request.cut_off or self.request.calls[-1].asked is not self:
            return False
        # Some providers close the JSON themselves, and leave out what had not arrived.
        return self.malformed or any(each.keyword == "required" for each in self.violations or ())

    @property
    def unknown_tool(self) -> bool:
        offered = self.request.tools
        if not offered or self.name in offered:
            return False
        # A hosted tool or a namespace stands for names that the request does not list.
        return all(tool.type in ("function", "custom") for tool in offered.values())

    def cite(self) -> Citation:
        return Citation(self.request.span_id, View.ASKED, f"{self.name} {readable(self.raw)}")


class Shown(Node):
    """What a request told the model about a call."""

    request: ModelCall
    content: Content
    bound: bool = True
    """False if no result carries the call's id: `content` is then all the new text that is not the model's."""
    is_error: bool | None = None
    blobs: int = 0
    beside: Content = ""
    """Other new text in the request, where a harness may put a note about a bound result."""

    @property
    def text(self) -> str | None:
        return self.content if isinstance(self.content, str) else None

    def cite(self) -> Citation:
        return Citation(self.request.span_id, View.SHOWN, self.content or "(empty)")


class ToolCall(Node, kw_only=True):
    """One call, in every view that saw it."""

    name: str
    agent: Agent
    asked: Asked | None = None
    runs: list[Ran] = []
    records: list[Recorded] = []
    shown: Shown | None = None
    echo: Part | None = None
    """The call itself, as the next request told it back to the model."""
    next_request: ModelCall | None = None
    watched: bool = False
    """Had the tool run, `runs` would say so."""
    hooks: list[Hook] = []
    children: list[Agent] = []

    def __repr__(self) -> str:
        return f"<ToolCall {self.name}>"

    @property
    def run(self) -> Run:
        return self.agent.run

    @property
    def ran(self) -> Ran | None:
        return self.runs[-1] if self.runs else None

    @property
    def recorded(self) -> Recorded | None:
        return self.records[-1] if self.records else None

    @property
    def origin(self) -> Ran | Recorded | None:
        """The view of the result that is nearest to the tool."""
        return self.runs[-1] if self.runs else self.records[-1] if self.records else None

    @property
    def result(self) -> Value | None:
        """As `origin` has it."""
        return origin.result if (origin := self.origin) else None

    @property
    def modified(self) -> bool:
        """A hook changed its arguments or its result on purpose."""
        return bool(self.hooks) and any(hook.decision == Decision.MODIFY for hook in self.hooks)

    @property
    def start(self) -> int:
        first = self.records or self.runs
        return first[0].start if first else self.asked.request.end if self.asked else 0

    @property
    def has_twin(self) -> bool:
        """A parallel call has the same id, or returned the same."""
        calls = self.asked.request.calls if self.asked else []
        return any(
            other is not self
            and other.asked
            and self.asked
            and (other.asked.id == self.asked.id or other.result == self.result)
            for other in calls
        )

    @property
    def denial(self) -> Hook | None:
        """The refusal that stood before the tool would have started, unless an approval overruled it."""
        if not self.hooks:
            return None
        votes = [h for h in self.hooks if h.decision and not h.event.startswith("after_tool")]
        last = {hook.name: hook for hook in votes}
        return next((hook for hook in last.values() if hook.decision == Decision.DENY), None)

    def cite(self) -> Citation:
        source = self.asked or self.origin
        assert source is not None, "a call is made from one of its views"
        return source.cite()
