"""What criteria are given: a run's agents, model calls and tool calls, which all refer to each other. No outcome."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.runs.model.arguments import Arguments, parse_arguments
from harnesstrace.runs.model.caching import cached_property
from harnesstrace.runs.model.evidence import Citation, View, readable
from harnesstrace.runs.model.history import History, Triples
from harnesstrace.runs.model.json_schema import Violation, violations
from harnesstrace.runs.model.steps import (
    Check,
    ContextStep,
    FileChange,
    Given,
    Hook,
    JobAttempt,
    LoggedEnding,
    Memory,
    Node,
    Output,
    Process,
    Ran,
    Recorded,
    State,
    Step,
    Value,
)
from harnesstrace.semconv import Decision, Ending, Finish, Kind, Status
from harnesstrace.settings.contracts import Contract
from harnesstrace.settings.policy import Policy
from harnesstrace.wire.messages import Content, Message, Part, ToolDefinition, Usage, text_among
from harnesstrace.wire.text_calls import Protocol, TextCall

_NO_HISTORY, _UNPARSED = History(), Arguments(None)
_BROKEN_OFF = (Finish.LENGTH, Finish.INCOMPLETE)
_CLEAR = frozenset(Finish) - {Finish.UNKNOWN}


class Delta(Struct):
    """How a call's history was made from an earlier call's."""

    base: ModelCall
    kept: Triples


class ModelCall(Step, kw_only=True):
    """One attempt at a model API. `name` is the model."""

    agent: Agent
    history: History = _NO_HISTORY
    delta: Delta | None = None
    partial: bool = False
    """`history` is not the whole of what was sent, so nothing follows from a message's absence."""
    second_hand: bool = False
    """Another tracer's account of the request."""
    rebuilt: bool = False
    """`history` was put together from a log's replies and results, so it shows nothing of how they were sent back."""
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
    declined: bool = False
    """The API marked the reply as the model's refusal to answer."""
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
    was_acted_on: bool = False
    """A tool started in its agent before that agent's next request."""
    appended: bool = False
    """It is known to begin with all of `previous`, in order."""
    carried: bool = False
    """It belongs to an earlier run, or stands for a request that has another successor. No verdict is on it."""
    calls: list[ToolCall] = []
    api: str | None = None
    host: str | None = None
    answered_by: str | None = None
    """The model that the response names."""
    tool_choice: str | None = None
    asks_for_caching: bool | None = None
    given: Given | None = None

    @property
    def run(self) -> Run:
        return self.agent.run

    @property
    def refused(self) -> bool:
        """The attempt gave no reply at all."""
        return not self.reply and (self.fault is not None or (self.http_status or 0) >= 400)

    @property
    def cut_off(self) -> bool:
        return self.finish in _BROKEN_OFF if self.finish else self.ending is not Ending.COMPLETE

    @property
    def finish_is_unclear(self) -> bool:
        return self.finish is not None and self.finish not in _CLEAR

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
    def places(self) -> dict[ToolCall, int]:
        """Of each of its calls."""
        return {call: at for at, call in enumerate(self.calls)}

    @cached_property
    def text(self) -> Content:
        """The reply's text."""
        return text_among(self.reply)

    def cite(self) -> Citation:
        if self.refused:
            fault = str(self.fault or "").removeprefix(f"{self.http_status}: ")
            return Citation(self.span_id, View.ASKED, f"HTTP {self.http_status or '-'} {fault}")
        calls = [f"{call.name} {readable(call.asked.raw)}" for call in self.calls if call.asked]
        ending = f"(finish: {self.finish})" if self.finish else f"(stream: {self.ending})"
        return Citation(self.span_id, View.ASKED, "\n".join([readable(self.text), *calls, ending]).strip())

    def cite_request(self, messages: list[Message] | None = None) -> Citation:
        """Cite some of the request's messages; by default the new ones."""
        if messages is None:
            return self._what_is_new
        lines = [f"{m.role}: {p.name or ''} {readable(p.content)}" for m in messages for p in m.parts]
        return Citation(self.span_id, View.SHOWN, "\n".join(lines) or "(no new message)")

    @cached_property
    def _what_is_new(self) -> Citation:
        return self.cite_request(self.added)


class Asked(Node):
    """A tool call as it came from the model."""

    request: ModelCall
    name: str
    id: str | None
    raw: Content
    answered_later: bool = False
    """Its result need not be in the next request."""
    written: TextCall | None = None
    """Where the model wrote it as text."""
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
    def is_code(self) -> bool:
        return self.written is not None and self.written.protocol is Protocol.CODE

    @property
    def malformed(self) -> bool:
        if self.arguments.parses is not False:
            return False
        is_unlisted = self.definition is None and not self.unknown_tool
        if (is_unlisted or self.written) and not str(self.raw).lstrip().startswith("{"):
            return False  # Nothing says that this tool takes JSON.
        return self.definition is None or self.definition.type == "function"

    @property
    def cut_off(self) -> bool:
        """The response broke off, and it did so inside this call."""
        if not self.request.cut_off or self.request.calls[-1].asked is not self:
            return False
        if self.written is not None:
            return not self.written.closed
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
    has_call_id: bool = True
    """False if no result carries the call's id: `content` is then all the new text that is not the model's."""
    is_error: bool | None = None
    blobs: int = 0
    adjacent_text: Content = ""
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
    called_by_code: bool = False
    """Code that the model wrote called it. Its result goes to that code, and no request need show it."""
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


class Agent(Step, kw_only=True):
    """A `run()`, a framework's invocation or a dispatch: whatever owns a loop and has a caller."""

    run: Run
    kind: Kind = Kind.RUN
    implicit: bool = False
    """Only gathers calls. Its end, status and result were not seen, unless the program's `output` shows them."""
    parent: Agent | None = None
    is_child: bool = False
    """Dispatched by `parent`, and not merely inside its `run()`."""
    call: ToolCall | None = None
    """The tool call that dispatched it."""
    aside: bool = False
    """Run by a hook or a context step of `parent`, such as a guardrail that is itself an agent."""
    framework: str | None = None
    conversation_id: str | None = None
    """By the labels, or else by the framework. It is that of the agent around it, unless it is a child."""
    user: str | None = None
    memory: Memory | None = None
    """Where its framework keeps its history."""
    recording_since: int = 0
    job: JobAttempt | None = None
    """The job that it works on."""
    detached: bool = False
    """It gathers the work of a job that its sender did not wait for, or whose sender is not in the dump."""
    durable: bool = False
    """It runs in a durable workflow, which may give it the results of steps that another machine recorded."""
    given: Given | None = None
    input: Content | None = None
    returned: Value | None = None
    output: Output | None = None
    """That of the program which called it, or which it is."""
    ended_in_output: bool = False
    """It is implicit, and its status and what it returned were read from `output`."""
    stop_reason: Status | None = None
    logged_ending: LoggedEnding | None = None
    registered_tools: tuple[str, ...] = ()
    watched_tools: frozenset[str] = frozenset()
    registered_hooks: tuple[str, ...] = ()
    limits: dict[str, float] = {}
    reported_usage: Usage | None = None
    model_calls: list[ModelCall] = []
    """Its own, side calls included and its children's not."""
    tool_calls: list[ToolCall] = []
    agents: list[Agent] = []
    hooks: list[Hook] = []
    context_steps: list[ContextStep] = []
    deliveries: list[Step] = []
    """Each handing-over of this child's result."""
    completed: int | None = None
    """When this child really finished, if its result was then held back."""
    handoffs: list[Step] = []
    handoffs_keep_history: bool = False
    """Nothing was set to filter what their receivers are shown."""
    resumes: list[Step] = []
    cancels: list[Step] = []
    intents: list[Step] = []
    """What it says that it does on purpose. Each one's name is an `Intent`."""
    exit_tools: frozenset[str] | None = None
    """The tools that the caller set to end the run. None if the recording does not say."""
    gated_tools: frozenset[str] = frozenset()
    """The tools that the caller set to need approval for every call."""
    members: int = 0
    """How many agents the caller gave it to delegate or hand off to."""
    forerunner: Agent | None = None
    """The agent that last spoke in its conversation."""

    @property
    def ended(self) -> bool:
        """Its end was seen."""
        return self.finished and (not self.implicit or self.ended_in_output)

    @property
    def ended_quietly(self) -> bool:
        """The caller got a normal return, with no status or declared pause that says otherwise."""
        return self.ended and self.status is Status.OK and self.stop_reason is not Status.PAUSED

    @cached_property
    def turns(self) -> list[ModelCall]:
        return [call for call in self.model_calls if not call.side]

    @cached_property
    def inner(self) -> list[Agent]:
        """Itself, and the agents that merely run inside it, as a framework's does in a `run()`."""
        found = [self]
        for agent in found:
            found += [each for each in agent.agents if not each.is_child and not each.aside]
        return found

    @cached_property
    def requests(self) -> list[ModelCall]:
        """The turns of `inner`."""
        return sorted((call for agent in self.inner for call in agent.turns), key=lambda call: call.start)

    @property
    def last_turn(self) -> ModelCall | None:
        return self.requests[-1] if self.requests else None

    @property
    def answer(self) -> Value | None:
        """What it returned, or else what the last agent inside it did."""
        return self.returned or self.inner[-1].returned

    @property
    def leads(self) -> bool:
        """Its caller is the application, and no other agent."""
        agent: Agent | None = self
        while agent is not None and not (agent.is_child or agent.aside):
            agent = agent.parent
        return agent is None

    @cached_property
    def top(self) -> Agent:
        """The outermost call by the application that it is a part of. A test around several is none."""
        outer = self.parent
        if outer is None or outer.implicit or not self.leads or outer.conversation_id != self.conversation_id:
            return self
        return self if outer.kind is Kind.RUN else outer.top

    def lineage(self) -> Iterator[Agent]:
        agent: Agent | None = self
        while agent is not None:
            yield agent
            agent = agent.parent

    @property
    def given_prompt(self) -> Content | None:
        """The system prompt that the caller gave to it, or else to the nearest agent around it that was given any."""
        return next((agent.given.system for agent in self.lineage() if agent.given), None)

    def watches(self, tool: str) -> bool:
        """Tell whether an invocation of the tool would have been recorded."""
        return "*" in self.watched_tools or any(tool in agent.watched_tools for agent in self.lineage())

    def family(self) -> Iterator[Agent]:
        """Yield the agent and every agent below it."""
        waiting = [self]
        while waiting:
            agent = waiting.pop()
            yield agent
            waiting.extend(agent.agents)

    def cite(self) -> Citation:
        if not self.finished:
            return Citation(self.span_id, View.RETURNED, f"{self.name}: never ended")
        if self.output and self.ended_in_output:
            return self.output.cite()
        value = readable(self.returned.content) or '""' if self.returned else ""
        return Citation(self.span_id, View.RETURNED, f"status {self.status}: {self.fault or value}".rstrip(": "))


class Run(Node, kw_only=True):
    """Every list is in order of start."""

    id: str
    trace_id: str = ""
    name: str = ""
    labels: dict[str, str] = {}
    policy: Policy = field(default_factory=Policy)
    source: str | None = None
    """The dialect or transcript that it was translated from; None for our own recording."""
    file: str | None = None
    start: int = 0
    end: int = 0
    spans: dict[str, StoredSpan] = {}
    """By id, without outcomes and evaluations."""
    agents: list[Agent] = []
    model_calls: list[ModelCall] = []
    tool_calls: list[ToolCall] = []
    hooks: list[Hook] = []
    processes: list[Process] = []
    files: list[FileChange] = []
    checks: list[Check] = []
    states: list[State] = []
    contracts: list[Contract] = []
    graded: list[Check] = []
    """The checks that only grade a contract's outcome. They are not the harness's, so not in `checks`."""
    controller_faults: list[Step] = []
    deadlines: list[Step] = []
    earlier_requests: list[ModelCall] = []
    """Those of the earlier runs that it has something of. The lists above hold only its own steps."""
    earlier_calls: list[ToolCall] = []
    continues: str | None = None
    """The id of the run that it goes on from."""
    past_unseen: bool = False
    """Its conversation has earlier runs, but their texts are digests under another key."""
    past_has_gaps: bool = False
    """Spans of those earlier runs are known to be lost."""
    workspace_watched: bool = False
    orphans: list[StoredSpan] = []
    """Spans whose parent is not in the dump."""
    lost: int = 0
    """Spans that the recorder or the export is known to have lost, or what of a foreign file was not read."""

    @cached_property
    def roots(self) -> list[Agent]:
        """One, or one more for each time that the run was resumed. A test is no agent: those inside it stand in."""
        tops = [agent for agent in self.agents if agent.parent is None]
        if any(top.requests for top in tops[:-1] if not top.detached):
            tops.sort(key=lambda top: not top.detached)  # The last one is that whose caller gets the answer.
        return [
            root
            for top in tops
            for root in (top.implicit and not top.turns and [a for a in top.agents if a.leads]) or [top]
        ]

    @property
    def main(self) -> Agent:
        """The last root, passing over any subagent whose dispatch is missing from a log."""
        return next((root for root in reversed(self.roots) if root.kind is not Kind.SUBAGENT), self.roots[-1])

    @cached_property
    def answered(self) -> list[tuple[ToolCall, Shown]]:
        """The calls of which the model was told something."""
        return [(call, call.shown) for call in self.tool_calls if call.shown]

    @cached_property
    def conversations(self) -> list[list[ModelCall]]:
        """Each string of requests, from the carried ones that it goes on from."""
        found = [[first] for first in dict.fromkeys(call.first for call in self.model_calls if call.finished)]
        for calls in found:
            while following := calls[-1].next:
                calls.append(following)
        return found

    @property
    def children(self) -> list[Agent]:
        return [agent for agent in self.agents if agent.is_child]

    @cached_property
    def views(self) -> set[View]:
        """The views that the recording holds anywhere."""
        seen = {
            View.ASKED: any(call.reply for call in self.model_calls),
            View.SHOWN: any(call.history for call in self.model_calls),
            View.RAN: any(call.runs for call in self.tool_calls),
            View.RECORDED: any(call.records for call in self.tool_calls),
            View.RETURNED: any(agent.returned for agent in self.agents),
        }
        return {view for view, present in seen.items() if present}
