"""A replayed run: what criteria are given. It has no outcome."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import field

from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.runs.caching import cached_property
from harnesstrace.runs.calls import ModelCall, Shown, ToolCall
from harnesstrace.runs.evidence import Citation, View, readable
from harnesstrace.runs.steps import Check, ContextStep, FileChange, Hook, Node, Process, State, Step, Value
from harnesstrace.semconv import Kind, Status
from harnesstrace.settings.contracts import Contract
from harnesstrace.settings.policy import Policy
from harnesstrace.wire.messages import Content, Usage


class Agent(Step, kw_only=True):
    """A `run()`, a framework's invocation or a dispatch: whatever owns a loop and has a caller."""

    run: Run
    kind: Kind = Kind.RUN
    implicit: bool = False
    """Only gathers calls: its end, status and result were not seen."""
    parent: Agent | None = None
    is_child: bool = False
    """Dispatched by `parent`, and not merely inside its `run()`."""
    call: ToolCall | None = None
    """The tool call that dispatched it."""
    aside: bool = False
    """Run by a hook or a context step of `parent`, such as a guardrail that is itself an agent."""
    framework: str | None = None
    conversation_id: str | None = None
    input: Content | None = None
    returned: Value | None = None
    stop_reason: Status | None = None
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
    resumes: list[Step] = []
    cancels: list[Step] = []

    @property
    def ended(self) -> bool:
        """Its end was seen."""
        return self.finished and not self.implicit

    @property
    def ended_quietly(self) -> bool:
        """The caller got a normal return, and no status that says otherwise."""
        return self.ended and self.status is Status.OK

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
        return not any(agent.is_child or agent.aside for agent in self.lineage())

    def lineage(self) -> Iterator[Agent]:
        agent: Agent | None = self
        while agent is not None:
            yield agent
            agent = agent.parent

    def watches(self, tool: str) -> bool:
        """Whether an invocation of the tool would have been recorded."""
        return "*" in self.watched_tools or any(tool in agent.watched_tools for agent in self.lineage())

    def family(self) -> Iterator[Agent]:
        """Itself and every agent below it."""
        waiting = [self]
        while waiting:
            agent = waiting.pop()
            yield agent
            waiting.extend(agent.agents)

    def cite(self) -> Citation:
        if not self.finished:
            return Citation(self.span_id, View.RETURNED, f"{self.name}: never ended")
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
    workspace_watched: bool = False
    orphans: list[StoredSpan] = []
    """Spans whose parent is not in the dump."""
    lost: int = 0
    """Spans that the recorder or the export is known to have lost."""

    @property
    def roots(self) -> list[Agent]:
        """One, or one more for each time that the run was resumed. A test is no agent: those inside it stand in."""
        tops = [agent for agent in self.agents if agent.parent is None]
        return [
            root
            for top in tops
            for root in (top.implicit and not top.turns and [a for a in top.agents if a.leads]) or [top]
        ]

    @cached_property
    def answered(self) -> list[tuple[ToolCall, Shown]]:
        """The calls of which the model was told something."""
        return [(call, call.shown) for call in self.tool_calls if call.shown]

    @cached_property
    def conversations(self) -> list[list[ModelCall]]:
        found = [[first] for first in self.model_calls if first.previous is None and first.finished]
        for calls in found:
            while following := calls[-1].next:
                calls.append(following)
        return found

    @property
    def children(self) -> list[Agent]:
        return [agent for agent in self.agents if agent.is_child]

    @property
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
