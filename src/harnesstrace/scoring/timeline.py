"""A run as rows that read like its dialogue, each with the views of its step."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

from harnesstrace.criteria.context.cache_misses import misses_in, was_compacted
from harnesstrace.runs.model.arguments import same_arguments
from harnesstrace.runs.model.evidence import readable
from harnesstrace.runs.model.run import Agent, Delta, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import ContextStep, Hook, Step
from harnesstrace.runs.prices import cost_of
from harnesstrace.scoring.code_lines import code_of
from harnesstrace.scoring.dialogue import questions_in, status_of
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.locations import has_changed
from harnesstrace.scoring.profile.context import carried_results, contents_of, tokens_in
from harnesstrace.scoring.profile.totals import rounded
from harnesstrace.scoring.report_model import Pane, Ranges, Timeline, TimelineRow
from harnesstrace.semconv import Decision, HookKind, Status, ValueType
from harnesstrace.wire.messages import Content, Message, Part, PartType

_DETAIL: Final = 240
_MOST_CHANGES: Final = 20


def row_id(subject: ToolCall | Step) -> str:
    if isinstance(subject, Step):
        return f"{subject.span_id}:end" if isinstance(subject, Agent) else subject.span_id
    if subject.origin is not None:
        return subject.origin.span_id
    assert subject.asked is not None
    return f"{subject.asked.request.span_id}:{subject.asked.request.places[subject]}"


def timeline(run: Run, quote: Excerpter, size: int) -> Timeline:
    """List a run's steps, with each text shortened to about `size` characters."""
    return _Rows(run, quote, size).all()


class _Rows:
    def __init__(self, run: Run, quote: Excerpter, size: int) -> None:
        self._run, self._quote, self._size = run, quote, size
        self._messages: list[tuple[str, str]] = []
        self._places: dict[Message, int] = {}
        self._with_a_row: set[ModelCall] = set()
        self._misses = misses_in(run)
        self._carried = {each.call: each for each in carried_results(run)}
        own = [
            requests for requests in run.conversations if requests[-1].agent in run.main.inner and not requests[-1].side
        ]
        self._contexts = dict(contents_of(max(own, key=len, default=[])))

    def all(self) -> Timeline:
        run = self._run
        rows: list[TimelineRow] = []
        owned: dict[Agent | None, list[Any]] = {None: [*run.checks, *run.deadlines]}
        calls: list[ModelCall | ToolCall] = [*run.model_calls, *run.tool_calls]
        for call in calls:
            owned.setdefault(call.agent if call.agent.span_id in run.spans else None, []).append(call)
        for agent in run.agents:
            owned.setdefault(agent.parent, []).append(agent)
            owned.setdefault(agent, []).extend((*agent.hooks, *agent.context_steps, *agent.handoffs, *agent.cancels))
        if len(roots := [each for each in run.agents if each.parent is None]) == 1:
            owned[roots[0]] += [each for each in owned[None] if each is not roots[0]]
            owned[None] = roots
        # A child's steps stay together, under its own row.
        waiting = [(thing, 0, False) for thing in reversed(_in_order(owned[None]))]
        while waiting:
            thing, depth, has_ended = waiting.pop()
            if not isinstance(thing, Agent):
                rows += self._rows_of(thing, depth)
            elif has_ended:
                rows += self._ending(thing, depth)
            else:
                is_apart = thing.is_child or thing.aside or (thing.parent is not None and len(thing.parent.agents) > 1)
                rows += [self._opening(thing, depth)] if is_apart else []
                if thing.logged_ending and thing.input and not thing.model_calls:
                    rows.append(self._question(thing, "user", depth, [thing.input]))
                inner = [(each, depth + is_apart, False) for each in reversed(_in_order(owned[thing]))]
                waiting += [(thing, depth + is_apart, True), *inner]
        return Timeline(rows, self._messages)

    def _rows_of(self, thing: ToolCall | Step, depth: int) -> Iterator[TimelineRow]:
        if isinstance(thing, ToolCall):
            yield self._call(thing, depth)
        elif isinstance(thing, ModelCall):
            if texts := questions_in(thing):
                yield self._question(thing, "user" if thing.agent.leads else "task", depth, texts)
            yield self._request(thing, depth)
        else:
            yield self._other(thing, depth)

    def _question(self, step: Step, name: str, depth: int, texts: list[Content]) -> TimelineRow:
        row = self._row(step, "user", name, depth, texts[-1])
        row.id, row.duration, row.status, row.code = f"{row.id}:user", 0, "ok", ""
        row.panes = tuple(self._pane("", text) for text in texts)
        return row

    def _row(self, step: Step, kind: str, name: str, depth: int, detail: Content) -> TimelineRow:
        code = code_of(step, self._run)
        return TimelineRow(
            id=step.span_id,
            kind=kind,
            name=self._quote(name, 80),
            depth=depth,
            start=round(max(0, step.start - self._run.start) / 1e6, 1),
            duration=round((step.end - step.start) / 1e6, 1),
            status=str(step.status or "unfinished"),
            detail=self._quote.opening(detail, _DETAIL),
            code=self._quote(f"{code[0]}:{code[1]}", 200) if code else "",
        )

    def _pane(self, title: str, content: Content) -> Pane:
        return Pane(title, self._quote.pieces(content, self._size))

    def _opening(self, agent: Agent, depth: int) -> TimelineRow:
        row = self._row(
            agent, "agent", f"{'subagent' if agent.is_child else 'agent'} {agent.name}", depth, agent.input or ""
        )
        row.id, row.status = f"{row.id}:start", "ok"
        return row

    def _ending(self, agent: Agent, depth: int) -> Iterator[TimelineRow]:
        is_the_inner_ones = agent.returned is None and agent.status is Status.OK and len(agent.inner) > 1
        logged = agent.logged_ending
        if not logged and ((agent.implicit and not agent.ended) or is_the_inner_ones):
            return
        said = str(agent.fault) if agent.fault else agent.returned.content if agent.returned else ""
        verb = "raised" if agent.fault else "returned"
        if agent.ended_in_output:
            verb, said = "output", agent.cite().content
        elif logged:
            verb, said = "ended", logged.reason
        row = self._row(agent, "agent", verb, depth, said)
        row.status = logged.status.value if logged else row.status
        row.start, row.duration = round(row.start + row.duration, 1), 0
        row.panes = (self._pane("returned", said),) if said else ()
        row.id = row_id(agent)
        yield row

    def _request(self, request: ModelCall, depth: int) -> TimelineRow:
        calls = ", ".join(call.name for call in request.calls)
        said = str(request.fault) if request.fault else request.text or (calls and f"calls {calls}")
        row = self._row(request, "model", f"{request.name or 'model'}{' (aside)' * request.side}", depth, said)
        row.status = "cut off" if request.cut_off and not request.refused else row.status
        reply = str(request.fault) if request.refused else _text_of(Message("assistant", request.reply))
        row.panes = (self._pane("asked", reply), *self._changes(request))
        row.added, row.dropped = self._ranges(request.added), self._ranges(request.dropped)
        row.base, row.request = self._whole(request)
        if usage := request.usage:
            row.tokens, row.cost = (usage.input, usage.cache_read, usage.output), rounded(cost_of(request))
        row.context = {self._quote(name, 80): size for name, size in self._contexts.get(request, {}).items()}
        row.cache_miss, row.is_compacted = str(self._misses.get(request, "")), was_compacted(request)
        self._with_a_row.add(request)
        return row

    def _whole(self, request: ModelCall) -> tuple[str, list[tuple[int, int, bool]]]:
        """Describe a request in terms of an earlier one, so that a long run's rows stay small."""
        history, delta = request.history, request.delta
        if request.appended and request.previous is not None:
            delta = Delta(request.previous, [(0, len(request.previous.history), 0)])
        if delta is None or delta.base not in self._with_a_row:
            return "", self._anew(history)
        old, stretches, done = delta.base.history, [], 0
        for start, length, target in delta.kept:
            # After a lost span the places may be off, and then the messages are given anew.
            first, last = history.between(target, target + 1), history.between(target + length - 1, target + length)
            is_there = (first, last) == (old.between(start, start + 1), old.between(start + length - 1, start + length))
            if target >= done and last and is_there:
                stretches += [*self._anew(history.between(done, target)), (start, start + length, True)]
                done = target + length
        return delta.base.span_id, stretches + self._anew(history.between(done, len(history)))

    def _anew(self, messages: Iterable[Message]) -> list[tuple[int, int, bool]]:
        return [(start, end, False) for start, end in self._ranges(messages)]

    def _changes(self, request: ModelCall) -> Iterator[Pane]:
        """Yield a pane for each message that is still there in another form."""
        earlier = {_identity(each): each for each in request.dropped if _identity(each)}
        for message in [each for each in request.added if _identity(each) in earlier][:_MOST_CHANGES]:
            before, after = self._quote.compared(_text_of(earlier[_identity(message)]), _text_of(message), self._size)
            yield Pane(f"changed: {message.role}, before", before)
            yield Pane(f"changed: {message.role}, now", after)

    def _ranges(self, messages: Iterable[Message]) -> Ranges:
        found = []
        for message in messages:
            at = self._places.setdefault(message, len(self._messages))
            if at == len(self._messages):
                self._messages.append((self._quote(message.role, 20), self._quote(_text_of(message), self._size)))
            found.append((at, at + 1))
        return _joined(found)

    def _call(self, call: ToolCall, depth: int) -> TimelineRow:
        step = call.origin or (call.asked.request if call.asked else None)
        assert step is not None
        told = call.shown.content if call.shown else step.cite().content if call.origin else ""
        given = call.asked.raw if call.asked else (call.origin and call.origin.arguments) or ""
        row = self._row(step, "tool", call.name, depth, "")
        if call.run.source and call.recorded:  # In a log, only the call's own record has its start.
            times = self._row(call.recorded, "tool", "", depth, "")
            row.start, row.duration = times.start, times.duration
        row.detail = " → ".join(
            filter(None, (self._quote.opening(given, _DETAIL // 3), self._quote.opening(told, _DETAIL)))
        )
        row.id, row.status, row.panes = row_id(call), status_of(call), tuple(self._views(call))
        if call.origin is None:
            row.start, row.duration, row.code = round(row.start + row.duration, 1), 0, ""
        if (carried := self._carried.get(call)) and call.shown:
            row.result_tokens = tokens_in(call.shown.content)
            row.cost = rounded(carried.price and carried.price * row.result_tokens)
        inner = (step for ran in call.runs for step in (*ran.processes, *ran.files))
        row.span_ids = tuple(step.span_id for step in (*call.records, *call.runs, *inner) if step.span_id != row.id)
        return row

    def _views(self, call: ToolCall) -> Iterator[Pane]:
        asked, ran, origin, shown = call.asked, call.ran, call.origin, call.shown
        if asked is not None:
            yield self._pane("asked", asked.raw)
        if ran is not None and ran.arguments is not None and not (asked and same_arguments(asked.raw, ran.arguments)):
            yield self._pane("ran with", ran.arguments)
        for step in (*ran.processes, *ran.files) if ran else ():
            yield self._pane("ran", step.cite().content)
        result = origin.cite() if origin and (origin.result or origin.fault) else None
        if result is None or shown is None:
            yield from (self._pane(each.view, each.content) for each in (result, shown and shown.cite()) if each)
        elif result.content == shown.content:
            yield self._pane(f"{result.view}, and shown as it is", shown.content)
        else:
            kind = call.result.type if call.result and call.result.type is not ValueType.PARTS else ValueType.TEXT
            source, target = self._quote.compared(result.content, shown.content, self._size, kind)
            yield Pane(result.view, source)
            recorded = call.recorded.result if call.recorded and ran else None
            if recorded and recorded.content not in (result.content, shown.content):
                yield self._pane("recorded", recorded.content)
            yield Pane("shown", target)

    def _other(self, step: Step, depth: int) -> TimelineRow:
        kind = "hook" if isinstance(step, Hook) else "context" if isinstance(step, ContextStep) else "event"
        said = step.cite().content if kind != "context" else getattr(step, "kind", "")
        name = step.name if kind != "event" else self._run.spans[step.span_id].name
        row = self._row(step, kind, name, depth, str(said).removeprefix(f"{step.name}: "))
        is_a_decision = isinstance(step, Hook) and (step.kind == HookKind.APPROVAL or step.decision == Decision.ASK)
        row.is_idle = kind != "event" and not (has_changed(step, self._run) or step.fault or is_a_decision)
        row.panes = (self._pane("recorded", said),) if len(str(said)) > _DETAIL // 4 else ()
        return row


def _in_order(things: list[Any]) -> list[Any]:
    return sorted(things, key=lambda thing: thing.start)


def _joined(ranges: Ranges) -> Ranges:
    joined: Ranges = []
    for start, end in ranges:
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _identity(message: Message) -> tuple[str, ...]:
    ids = tuple(part.id for part in message.parts if part.id and part.type is not PartType.REASONING)
    return (message.role, *ids) if ids or message.role == "system" else ()


def _text_of(message: Message) -> str:
    return "\n".join(map(_part_text, message.parts))


def _part_text(part: Part) -> str:
    text = readable(part.content)
    if part.type is PartType.TOOL_CALL:
        return f"{part.name} {text}"
    if part.type in (PartType.TEXT, PartType.TOOL_RESULT):
        return text
    return f"[{part.name or part.type}] {text}".rstrip()
