"""Builds a `Run` from its spans, which are in our vocabulary."""

import contextlib
from collections.abc import Hashable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.build.discovered import runs_of_the_tool
from harnesstrace.runs.build.implicit_children import find_children
from harnesstrace.runs.build.join import Joiner
from harnesstrace.runs.build.match_results import match_results
from harnesstrace.runs.build.read_requests import Requests
from harnesstrace.runs.build.text_calls import add_written_calls
from harnesstrace.runs.conversations.continuations import link_requests
from harnesstrace.runs.conversations.owners import name_the_owner
from harnesstrace.runs.model.arguments import same_arguments
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Hook, JobAttempt, Ran, Recorded, Step, ToolStep
from harnesstrace.semconv import HookEvent, Kind
from harnesstrace.settings.contracts import Contract
from harnesstrace.wire.genai_json import MessageTable

_SCOPES = (Kind.RUN, Kind.AGENT, Kind.SUBAGENT)


class _Place(Struct):
    """What lies around a span, up to its agent."""

    agent: Agent
    tool: Recorded | Ran | None = None
    aside: str | None = None
    """The tool, hook or context step whose model calls are not the agent's turns."""
    job: JobAttempt | None = None


def in_order(spans: list[StoredSpan]) -> list[StoredSpan]:
    """Sort spans by start, but never before their parent, whose clock may differ."""
    known = {span.span_id: span for span in spans}
    placed: set[str] = set()
    ordered: list[StoredSpan] = []
    for span in sorted(spans, key=lambda span: (span.start, read_steps.number(span.attributes, semconv.SEQUENCE) or 0)):
        if span.span_id in placed:
            continue
        if span.parent_id in placed:
            placed.add(span.span_id)
            ordered.append(span)
            continue
        chain: list[StoredSpan] = []
        ancestor: StoredSpan | None = span
        while ancestor is not None and ancestor.span_id not in placed:
            placed.add(ancestor.span_id)
            chain.append(ancestor)
            ancestor = known.get(ancestor.parent_id or "")
        ordered += reversed(chain)
    return ordered


class Builder:
    def __init__(self, run: Run, messages: MessageTable) -> None:
        self._run = run
        self._places: dict[str | None, _Place] = {}
        self._strays: dict[str, Agent] = {}
        self._speakers: dict[str, Agent] = {}
        self._requests = Requests(messages)
        self._turns: list[tuple[ModelCall, Hashable]] = []
        self._events: list[tuple[ModelCall | Recorded | Ran | Hook | Agent, _Place]] = []
        self._talking: set[str | None] = set()
        self._agents: dict[str, Agent] = {}

    def build(self, earlier: Iterable[StoredSpan] = ()) -> Run:
        """Fill in the run. `earlier` are the spans of the runs that it may continue, in order."""
        run = self._run
        for span in earlier:
            self._add(span)
        _mark_as_earlier(run)
        for span in run.spans.values():
            self._add(span)
        link_requests(self._turns)
        tool_starts = sorted([event.start for event, _ in self._events if isinstance(event, ToolStep)])
        for request in (*run.earlier_requests, *run.model_calls):
            add_written_calls(request, tool_starts)
            match_results(request)
        _assign_calls(self._joined_calls(), run)
        find_children(run)
        return run

    def _add(self, span: StoredSpan) -> None:
        kind = read_steps.member(Kind, span.attributes.get(semconv.KIND))
        opens = semconv.VERSION in span.attributes
        place = None if opens else self._places.get(span.parent_id)
        if span.parent_id and span.parent_id not in self._run.spans and not opens:
            self._run.orphans.append(span)
        if kind is not None and kind in _SCOPES:
            place = self._add_agent(span, kind, place)
        elif kind is not None:
            place = self._add_step(span, kind, place or _Place(self._stray_agent(span)))
        if place is not None:
            self._places[span.span_id] = place

    def _stray_agent(self, span: StoredSpan) -> Agent:
        """Return the agent that owns the steps whose own agent is not in the dump."""
        if (run_id := str(span.attributes.get(semconv.RUN_ID, span.trace_id))) not in self._strays:
            stray = Agent(run=self._run, span_id=span.span_id, start=span.start, end=span.start, implicit=True)
            self._admit(stray, span)
            self._strays[run_id] = stray
        return self._strays[run_id]

    def _admit(self, agent: Agent, span: StoredSpan) -> None:
        self._run.agents.append(agent)
        for label, value in read_steps.prefixed(span.attributes, semconv.LABEL_PREFIX).items():
            self._run.labels[label] = str(value)
        name_the_owner(agent, span.attributes)
        if agent.leads and agent.conversation_id:
            agent.forerunner = self._speakers.get(agent.conversation_id)

    def _add_agent(self, span: StoredSpan, kind: Kind, place: _Place | None) -> _Place:
        agent = self._agents[span.span_id] = read_steps.agent(span, kind, self._run)
        self._run.workspace_watched |= read_steps.flag(span.attributes, semconv.WORKSPACE_WATCHED)
        if place is not None:
            agent.parent, agent.is_child = place.agent, kind is Kind.SUBAGENT or place.tool is not None
            agent.aside = place.aside is not None and place.tool is None
            agent.job = place.job or place.agent.job
            place.agent.agents.append(agent)
            self._events.append((agent, place))
        self._admit(agent, span)
        return _Place(agent)

    def _add_step(self, span: StoredSpan, kind: Kind, place: _Place) -> _Place:
        agent = place.agent
        if kind is Kind.MODEL:
            call = self._requests.read(span, agent, side=place.aside is not None)
            self._run.model_calls.append(call)
            agent.model_calls.append(call)
            self._turns.append((call, place.aside or agent))
            self._talking.add(place.aside)
            if agent.conversation_id and not call.side:
                self._speakers[agent.conversation_id] = agent
            self._events.append((call, place))
        elif kind is Kind.TOOL or kind is Kind.EXECUTION:
            step = read_steps.recorded(span) if kind is Kind.TOOL else read_steps.ran(span)
            self._events.append((step, place))
            if agent.model_calls:
                agent.model_calls[-1].was_acted_on = True
            return _Place(agent, step, span.span_id)
        elif kind is Kind.HOOK:
            hook = read_steps.hook(span)
            self._run.hooks.append(hook)
            agent.hooks.append(hook)
            self._events.append((hook, place))
            return (
                place
                if hook.event in (HookEvent.AROUND_MODEL, HookEvent.AROUND_TOOL)
                else replace(place, aside=span.span_id)
            )
        elif kind is Kind.JOB:
            return replace(place, job=read_steps.job_attempt(span.attributes) or place.job)
        elif kind is Kind.CONTEXT:
            agent.context_steps.append(read_steps.context_step(span))
            return replace(place, aside=span.span_id)
        else:
            self._add_fact(span, kind, place)
        return place

    def _add_fact(self, span: StoredSpan, kind: Kind, place: _Place) -> None:
        run, agent = self._run, place.agent
        ran = place.tool if isinstance(place.tool, Ran) else None
        if kind is Kind.PROCESS:
            run.processes.append(process := read_steps.process(span))
            (ran.processes if ran else []).append(process)
        elif kind is Kind.FILE:
            run.files.append(change := read_steps.file_change(span))
            (ran.files if ran else []).append(change)
        elif kind is Kind.CHECK:
            run.checks.append(check := read_steps.check(span))
            check.in_tool = place.tool is not None
        elif kind is Kind.STATE:
            run.states.append(read_steps.state(span))
        elif kind is Kind.CONTRACT:
            with contextlib.suppress(ValueError):
                run.contracts.append(Contract.model_validate_json(str(span.attributes.get(semconv.CONTRACT))))
        else:
            child = self._agents.get(str(span.attributes.get(semconv.DISPATCH_ID)))
            lists = {
                Kind.HANDOFF: agent.handoffs,
                Kind.RESUME: agent.resumes,
                Kind.CANCEL: agent.cancels,
                Kind.INTENT: agent.intents,
                Kind.DEADLINE: run.deadlines,
                Kind.CONTROLLER_FAULT: run.controller_faults,
            }
            (child.deliveries if child else lists.get(kind, [])).append(Step(**read_steps.step_fields(span)))

    def _joined_calls(self) -> list[ToolCall]:
        joiner = Joiner()
        owners: dict[Step | None, ToolCall] = {}
        for event, place in self._events:
            around = owners.get(place.tool)
            in_code = around is not None and around.asked is not None and around.asked.is_code
            if in_code and not isinstance(event, Hook):
                around = None  # What the model's own code calls is no part of the interpreter's work.
            if isinstance(event, ModelCall):
                joiner.asked(event)
            elif isinstance(event, Agent):
                event.call = around or (joiner.dispatching(event, place.agent) if event.is_child else None)
                if event.call:
                    event.call.children.append(event)
            elif isinstance(event, Hook):
                for judged in joiner.judged_by(event, place.agent) if event.call_id or not around else [around]:
                    judged.hooks.append(event)
            elif around and place.tool and place.aside not in self._talking and not _is_own_call(event, place.tool):
                owners[event] = around
                _nest(event, place.tool, around)
            else:
                call = owners[event] = joiner.step(event, place.agent)
                call.called_by_code = in_code
                if isinstance(event, Recorded):
                    call.records.append(event)
                else:
                    call.runs.append(event)
        return joiner.calls


def _assign_calls(calls: list[ToolCall], run: Run) -> None:
    """Give each call to its agent, and to this run or to the earlier ones."""
    for call in calls:
        if len(call.runs) > 1 and any(ran.call_id for ran in call.runs):
            call.runs = [ran for ran in call.runs if ran.call_id]  # The harness used the function for itself.
        if call.runs and call.runs[-1].discovered_at:
            call.runs = runs_of_the_tool(call)
        call.agent.tool_calls.append(call)
        call.watched = bool(call.runs) or call.agent.watches(call.name)
        if call.agent.span_id in run.spans or _is_continued(call):
            run.tool_calls.append(call)
        else:
            run.earlier_calls.append(call)


def _mark_as_earlier(run: Run) -> None:
    """Mark all that the run holds so far as belonging to earlier runs."""
    run.earlier_requests = list(run.model_calls)
    for request in run.earlier_requests:
        request.carried = True
    steps = (run.agents, run.model_calls, run.hooks, run.processes, run.files, run.checks, run.states)
    for gathered in (*steps, run.contracts, run.controller_faults, run.deadlines, run.orphans):
        gathered.clear()
    run.workspace_watched, run.labels = False, {}


def _is_continued(call: ToolCall) -> bool:
    """Tell whether this run decides on, executes or answers a call that began in an earlier run."""
    steps = (*call.hooks, *call.records, *call.runs, *filter(None, [call.next_request]))
    return any(step.span_id in call.run.spans for step in steps)


def _is_own_call(step: Recorded | Ran, outer: Recorded | Ran) -> bool:
    """Tell whether the harness handled a step inside one tool as a call of another tool."""
    return (
        isinstance(step, Recorded) and step.name != outer.name and not (step.call_id and step.call_id == outer.call_id)
    )


def _nest(step: Recorded | Ran, outer: Recorded | Ran, call: ToolCall) -> None:
    """Add a step that lies inside another of the same call: its function, a wrapper, or a helper."""
    if isinstance(step, Recorded):
        return
    if isinstance(outer, Recorded) and not any(
        ran.start <= step.start <= ran.end and ran.finished for ran in call.runs
    ):
        call.runs.append(step)
        return
    ran = call.runs[-1]
    named, given = ran.name.endswith(step.name), ran.arguments is None or same_arguments(ran.arguments, step.arguments)
    if ran is outer and not ran.mcp and ((named or given) if step.mcp else (named and given)):
        # The innermost layer is the nearest to the tool.
        call.runs[-1] = step
        step, ran = ran, step
    ran.processes += step.processes
    ran.files += step.files
