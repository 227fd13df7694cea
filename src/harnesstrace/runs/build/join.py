"""Joins what the harness and the environment recorded to the calls that the model asked for."""

import re
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter

from harnesstrace.runs.build.call_index import MANY_CALLS, CallIndex
from harnesstrace.runs.model.arguments import leaves, parse_arguments, same_arguments
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.runs.model.steps import Hook, Recorded, ToolStep
from harnesstrace.semconv import Decision, HookEvent, HookKind
from harnesstrace.wire.messages import Content

_MOST_OPEN = 2000
_RECORDS, _RUNS, _CHILDREN = map(attrgetter, ("records", "runs", "children"))
_DISPATCH = re.compile("^(?!.*(?:wait|poll|list|status)).*(?:agent|delegat|spawn|dispatch|task)", re.IGNORECASE)


class Joiner:
    """Takes model calls, tool steps and hooks in order of start."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._by_id: dict[tuple[Agent | None, str], list[ToolCall]] = {}
        """Only the latest response's, since ids repeat."""
        self._open: dict[Agent, list[ToolCall]] = {}
        self._indexes: dict[Agent, CallIndex] = {}
        self._questions: dict[str, list[ToolCall]] = {}
        """By its name, the calls that the latest question to a person was about."""

    def asked(self, request: ModelCall) -> None:
        if not request.calls:
            return
        self.calls += request.calls
        fresh: dict[str, list[ToolCall]] = {}
        for call in request.calls:
            if call.asked and call.asked.id:
                fresh.setdefault(call.asked.id, []).append(call)
        for call_id, calls in fresh.items():
            self._by_id[request.agent, call_id] = self._by_id[None, call_id] = calls
        self._open[request.agent] = [*self._waiting(request.agent, request.start)[-_MOST_OPEN:], *request.calls]
        self._indexes.pop(request.agent, None)

    def step(self, step: ToolStep, agent: Agent) -> ToolCall:
        """Return the call that a tool span belongs to, or a new one if the model was not seen to ask for it."""
        view = _RECORDS if isinstance(step, Recorded) else _RUNS
        candidates = self._with_id(agent, step.call_id)
        if len(candidates) == 1:
            return candidates[0]
        waiting = self._near(agent, step.start, step.name, step.arguments, view, view)
        if len(candidates) > MANY_CALLS:
            candidates = [call for call in waiting if call.asked and call.asked.id == step.call_id] or candidates[:1]
        if not candidates:
            candidates = [call for call in waiting if call.name == step.name] or [
                call for call in waiting if _is_renamed(call, step)
            ]
            if len(candidates) == 1 and not candidates[0].origin and _had_arrived(candidates[0], step):
                return candidates[0]
            free = [call for call in candidates if not view(call)]
            # A call that is already taken is only run again with the same arguments.
            fitting = [call for call in candidates if _fits(call, step.arguments)]
            candidates = [call for call in free if call in fitting or _had_arrived(call, step)] + fitting
        if len(candidates) > 1:
            call = max(candidates, key=lambda c: (_fits(c, step.arguments), not view(c)))
            _reassign_guess(call, step, view, [each for each in candidates if not view(each)])
            return call
        if candidates:
            return candidates[0]
        call = ToolCall(name=step.name, agent=agent)
        self.calls.append(call)
        if step.call_id:
            self._by_id[agent, step.call_id] = self._by_id[None, step.call_id] = [call]
        return call

    def judged_by(self, hook: Hook, agent: Agent) -> list[ToolCall]:
        if hook.question is not None:
            self._questions[hook.name] = _meant_by(hook.question, self._waiting(agent, hook.start))
        if hook.question is not None or hook.answer is not None:
            return self._questions.get(hook.name, [])

        def has_fired(call: ToolCall) -> bool:
            return any(other.name == hook.name and other.event == hook.event for other in call.hooks)

        def fit(call: ToolCall) -> tuple[bool, ...]:
            own = [other for other in call.hooks if other.name == hook.name]
            awaits_it = bool(own) and own[-1].decision == Decision.ASK and hook.decision != Decision.ASK
            is_in_step = bool(call.runs) == hook.event.startswith("after")
            return (
                hook.tool in (None, call.name),
                _fits(call, hook.arguments),
                awaits_it,
                not has_fired(call),
                is_in_step,
            )

        named = self._with_id(agent, hook.call_id)
        if not named and hook.tool:
            waiting = self._near(agent, hook.start, hook.tool, hook.arguments, (hook.name, hook.event), has_fired)
            named = [call for call in waiting if call.name == hook.tool]
        elif not named and (hook.event == HookEvent.BEFORE_TOOL or hook.kind == HookKind.APPROVAL):
            waiting = self._near(agent, hook.start, None, None, "settled", _is_settled)
            named = [call for call in waiting if not _is_settled(call)]
            named = named if len(named) == 1 else []
        return [max(named, key=fit)] if named else []

    def dispatching(self, child: Agent, parent: Agent) -> ToolCall | None:
        """Return the call that a hand-written loop answered by dispatching this child."""
        free = [
            call
            for call in self._near(parent, child.start, child.name, child.input, "child", _CHILDREN)
            if not call.children and not call.origin and call.asked and not call.asked.is_code
        ]
        given = _texts([child.input, *leaves(parse_arguments(child.input or "").value)])
        for clue in (given, {child.name}):
            for call in free:
                if call.asked and clue & _texts([call.name, *leaves(call.asked.arguments.value)]):
                    return call
        return (
            free[0] if len(free) == 1 and not parent.watches(free[0].name) and _DISPATCH.search(free[0].name) else None
        )

    def _with_id(self, agent: Agent, call_id: str | None) -> list[ToolCall]:
        return (self._by_id.get((agent, call_id)) or self._by_id.get((None, call_id), [])) if call_id else []

    def _waiting(self, agent: Agent, now: int) -> list[ToolCall]:
        """List the calls to which the model has not yet seen an answer."""
        return [call for call in self._open.get(self._owner(agent), ()) if not _is_closed(call, now)]

    def _near(
        self,
        agent: Agent,
        now: int,
        name: str | None,
        arguments: Content | None,
        view: Hashable,
        is_taken: Callable[[ToolCall], object],
    ) -> list[ToolCall]:
        """List the waiting calls. If there are very many, list only those that the step may belong to."""
        calls = self._open.get(owner := self._owner(agent), [])
        if len(calls) > MANY_CALLS:
            if owner not in self._indexes:
                self._indexes[owner] = CallIndex(calls)
            calls = self._indexes[owner].near(name, arguments, view, lambda c: is_taken(c) or _is_closed(c, now))
        return [call for call in calls if not _is_closed(call, now)]

    def _owner(self, agent: Agent) -> Agent:
        """Return the agent whose open calls apply: a resumed agent takes over those of the one before it."""
        if agent in self._open:
            return agent
        earlier = agent.turns[0].previous if agent.model_calls and agent.turns else None
        owner = earlier.agent if earlier else agent.forerunner or agent
        return agent.parent if owner not in self._open and agent.parent is not None else owner


def _is_settled(call: ToolCall) -> bool:
    return bool(call.origin or call.denial)


def _is_closed(call: ToolCall, now: int) -> bool:
    request = call.next_request
    if request is None:
        # Never answered: it stays open only until it has run.
        return bool(
            call.origin
            and call.origin.finished
            and call.origin.end < now
            and call.asked
            and call.asked.request is not call.agent.model_calls[-1]
        )
    return not request.refused and not request.cut_off and request.end < now


def _meant_by(question: Content, waiting: list[ToolCall]) -> list[ToolCall]:
    """Return the calls that a question names, or else the only waiting one that needs an approval."""
    text, free = str(question), [call for call in waiting if call.asked and not call.runs]
    gated = [call for call in free if call.run.policy.gates(call.name)]
    return (
        [call for call in free if call.asked and call.asked.id and call.asked.id in text]
        or [call for call in free if call.name.lower() in text.lower()]
        or (gated if len(gated) == 1 else [])
    )


def _had_arrived(call: ToolCall, step: ToolStep) -> bool:
    return call.asked is not None and call.asked.request.end <= step.start


def _is_renamed(call: ToolCall, step: ToolStep) -> bool:
    """Tell whether a function of another name is the call's tool, by a prefix or by equal arguments."""
    asked = call.asked
    if asked is None or step.name in (asked.request.tools or ()):
        return False
    prefixed = call.name.endswith((f"_{step.name}", f".{step.name}", f"-{step.name}"))
    return prefixed or (not call.origin and bool(asked.arguments.value) and same_arguments(asked.raw, step.arguments))


def _fits(call: ToolCall, arguments: Content | None) -> bool:
    if call.asked is None or arguments is None:
        return False
    if same_arguments(call.asked.raw, arguments):
        return True
    asked, given = call.asked.arguments.value, parse_arguments(arguments).value
    if isinstance(asked, dict) and isinstance(given, dict) and asked and asked.keys() <= given.keys():
        # By name, since a default may have the value that another call asked for.
        return all(value == given[key] or _holds(given[key], value) for key, value in asked.items())
    return next(leaves(asked), None) is not None and _holds(given, asked)


def _holds(given: object, asked: object) -> bool:
    return _texts(leaves(asked)) <= _texts(leaves(given))


def _reassign_guess(
    call: ToolCall, step: ToolStep, view: Callable[[ToolCall], list[ToolStep]], free: list[ToolCall]
) -> None:
    """Move a step that was only guessed to be this call's to a free call, now that the right step has come."""
    if len(steps := view(call)) != 1 or steps[0].call_id or _fits(call, steps[0].arguments):
        return
    if (other := next((each for each in free if _had_arrived(each, steps[0])), None)) and _fits(call, step.arguments):
        view(other).append(steps.pop())


def _texts(values: Iterable[object]) -> set[str]:
    return set(map(str, values))
