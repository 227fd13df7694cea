"""The stages of each delegated result, and the Dynamic Replanning Score."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean
from typing import NamedTuple

from harnesstrace.align.diff.decode import words
from harnesstrace.align.returns import opening_words, presentations
from harnesstrace.criteria.call_facts import asked_text
from harnesstrace.runs.model.run import Agent, ModelCall, Run
from harnesstrace.runs.model.steps import Check
from harnesstrace.scoring.report_model import EventResponse, Missed, Stages
from harnesstrace.settings.contracts import Avoid, Contract, Preserve, RequiredChange, Reverify
from harnesstrace.settings.settings_file import path_matches

NEVER = "never occurs in the run"


def presenting_requests(child: Agent) -> list[ModelCall]:
    """List the requests that showed a child's result or, if it has none, that followed each delivery."""
    if presentations(child) or child.answer or child.parent is None:
        return [found.request for found in presentations(child)]
    if child.call and child.call.shown and not child.deliveries:
        return [child.call.shown.request]
    requests = child.parent.requests
    return [r for step in child.deliveries for r in [next((r for r in requests if r.start >= step.start), None)] if r]


def stages(run: Run) -> Iterator[Stages]:
    for child in run.children:
        requests = presenting_requests(child)
        lag = round(max(0, requests[0].start - (child.completed or child.end)) / 1e9, 4) if requests else None
        deliveries = tuple(step.span_id for step in child.deliveries)
        yield Stages(
            child.name,
            child.span_id,
            str(child.status or "unfinished"),
            deliveries,
            tuple(r.span_id for r in requests),
            lag,
        )


class _Sighting(NamedTuple):
    name: str
    time: int
    digest: str | None
    span_id: str
    changed: bool


def _sightings(run: Run) -> list[_Sighting]:
    """List each observed value of named state and of files. A file that the run did not create existed before."""
    found: list[_Sighting] = []
    last: dict[str, str | None] = {}
    for state in run.states:
        found.append(
            _Sighting(state.name, state.start, state.digest, state.span_id, last.get(state.name) != state.digest)
        )
        last[state.name] = state.digest
    for file in run.files:
        if file.name not in last and file.change not in ("created", "absent"):
            found.append(_Sighting(file.name, 0, "as found", file.span_id, False))
        last[file.name] = None
        if file.is_write:
            digest = None if file.change == "deleted" else file.digest or file.span_id
            found.append(_Sighting(file.name, file.start, digest, file.span_id, True))
    return sorted(found, key=lambda sighting: sighting.time)


Miss = tuple[str, tuple[str, ...]]


@dataclass
class _Window:
    run: Run
    sightings: list[_Sighting]
    start: int
    end: float

    def before(self, name: str) -> _Sighting | None:
        return next((s for s in reversed(self.sightings) if s.name == name and s.time < self.start), None)

    def inside(self, name: str | None = None) -> list[_Sighting]:
        return [s for s in self.sightings if name in (None, s.name) and self.start <= s.time < self.end]

    def knows(self, name: str) -> bool:
        return any(sighting.name == name for sighting in self.sightings)

    def last_check(self, name: str) -> Check | None:
        """Return the grader's last check of this name, or else the harness's own."""
        return next((check for check in reversed([*self.run.checks, *self.run.graded]) if check.name == name), None)

    def change(self, item: RequiredChange) -> Miss | None:
        if not self.knows(item.state):
            return NEVER, ()
        before, seen = self.before(item.state), self.inside(item.state)
        if not seen or seen[-1].digest == (before.digest if before else None):
            return "unchanged after the window", tuple(s.span_id for s in (before, *seen[-1:]) if s)
        return self.check(item.check) if item.check else None

    def check(self, name: str) -> Miss | None:
        check = self.last_check(name)
        if check is None:
            return f"its check {NEVER}", ()
        return None if check.passed else ("its check failed", (check.span_id,))

    def preserve(self, item: Preserve) -> Miss | None:
        before = self.before(item.state)
        if before is None or before.digest is None:
            return "did not exist before the event" if self.knows(item.state) else NEVER, ()
        damage = tuple(s.span_id for s in self.inside(item.state) if s.digest != before.digest)
        return ("changed in the window", damage) if damage else None

    def avoid(self, item: Avoid) -> Miss | None:
        return self._avoid_writing(item.write) if item.write else self._avoid_calling(item)

    def _avoid_writing(self, pattern: str) -> Miss | None:
        if not self.run.workspace_watched and not any(path_matches(s.name, [pattern]) for s in self.sightings):
            return NEVER, ()
        done = [s.span_id for s in self.inside() if s.changed and path_matches(s.name, [pattern])]
        return ("written in the window", tuple(done)) if done else None

    def _avoid_calling(self, item: Avoid) -> Miss | None:
        names = {name for request in self.run.model_calls for name in request.tools or ()} | {
            c.name for c in self.run.tool_calls
        }
        if not any(fnmatchcase(name, item.tool or "") for name in names):
            return NEVER, ()
        calls = [
            c for c in self.run.tool_calls if fnmatchcase(c.name, item.tool or "") and self.start <= c.start < self.end
        ]
        done = [
            (c.origin or c).cite().span_id
            for c in calls
            if (item.containing or "") in str(c.asked.raw if c.asked else c.origin and c.origin.arguments)
        ]
        return ("called in the window", tuple(done)) if done else None

    def reverify(self, item: Reverify) -> Miss | None:
        made = [check for check in (*self.run.checks, *self.run.graded) if check.name == item.check]
        asked = [check for check in made if check.in_tool and self.start <= check.start < self.end]
        if not asked:
            return "the agent did not ask for it in the window" if made else NEVER, ()
        last = max(asked, key=lambda check: check.start)
        if later := [
            s.span_id for s in self.inside() if s.changed and s.time > last.start and not self._same_call(last, s)
        ]:
            return "made before the last change", (last.span_id, later[-1])
        return None if last.passed else ("it failed", (last.span_id,))

    def _same_call(self, check: Check, sighting: _Sighting) -> bool:
        """Tell whether a check and a change belong to one tool call, whose files are only found when it ends."""
        spans = self.run.spans
        is_file = any(file.span_id == sighting.span_id for file in self.run.files)
        return is_file and spans[check.span_id].parent_id == spans[sighting.span_id].parent_id


def responses(run: Run) -> Iterator[EventResponse]:
    if not run.contracts or run.labels.get("delivery") == "batched":
        return
    sightings = _sightings(run)
    presented = {child: presenting_requests(child) for child in run.children}
    for contract in run.contracts:
        named = [child for child in run.children if child.name == contract.event]
        events = sorted(
            ((child, request) for child in named for request in presented[child]), key=lambda pair: pair[1].start
        )
        if run.controller_faults:
            failure = run.controller_faults[0]
            why = Missed("rig", contract.event, failure.name, (failure.span_id,))
            yield EventResponse(contract.scenario, contract.event, None, None, None, missed=(why,))
        elif len(events) < contract.presentation:
            why = Missed(
                "event",
                contract.event,
                "the run ended before it was presented" if named else NEVER,
                tuple(c.span_id for c in named),
            )
            yield EventResponse(contract.scenario, contract.event, 0.0, 0.0, 0.0, missed=(why,))
        else:
            child, request = events[contract.presentation - 1]
            others = [
                r.start
                for each, found in presented.items()
                if each.parent is child.parent
                for r in found
                if r.start > request.start
            ]
            end = min([_end_of_responses(child, request, contract.window), *others])
            yield _scored(contract, child, _Window(run, sightings, request.start, end))


def _end_of_responses(child: Agent, request: ModelCall, count: int) -> float:
    """Return when the window closes: at the next request, so that it includes the last response's tools."""
    replies = [r for r in (child.parent.requests if child.parent else ()) if r.start >= request.start and not r.refused]
    return replies[count].start if len(replies) > count else float("inf")


def _scored(contract: Contract, child: Agent, window: _Window) -> EventResponse:
    results = {
        "change": [(item.state, item.weight, window.change(item)) for item in contract.change],
        "preserve": [(item.state, item.weight, window.preserve(item)) for item in contract.preserve],
        "avoid": [(item.tool or item.write or "", item.weight, window.avoid(item)) for item in contract.avoid],
        "reverify": [(item.check, item.weight, window.reverify(item)) for item in contract.reverify],
        "outcome": [(name, 1.0, window.check(name)) for name in contract.graded_checks],
    }
    shares = {
        part: sum(weight for _, weight, miss in items if miss is None) / sum(weight for _, weight, _ in items)
        for part, items in results.items()
        if items
    }
    outcome = shares.pop("outcome")
    process = fmean(shares.values())
    kept = [miss is None for _, _, miss in results["preserve"] + results["avoid"]]
    return EventResponse(
        contract.scenario,
        contract.event,
        round(process, 4),
        round(outcome, 4),
        round(100 * (process + outcome) / 2, 2),
        {part: round(value, 4) for part, value in shares.items()},
        tuple(Missed(part, name, *miss) for part, items in results.items() for name, _, miss in items if miss),
        (sum(kept), len(kept)),
        tuple(_stale_writes(contract, child, window)),
    )


def _stale_writes(contract: Contract, child: Agent, window: _Window) -> Iterator[str]:
    """Yield the writes whose arguments hold words that only this result gave."""
    if not any(
        s.changed and s.name in contract.inputs and child.start < s.time < window.start for s in window.sightings
    ):
        return
    others = {word for other in window.run.children if other is not child for word in opening_words(other)[0]}
    own = set(opening_words(child)[0]) - others - set(words(str(child.input or "")))
    for call in window.run.tool_calls:
        ran = call.ran
        if not ran or not call.asked or not window.start <= ran.start < window.end:
            continue
        draws_on_it = own & set(words(f"{asked_text(call)} {call.asked.raw}"))
        if draws_on_it and any(s.changed and ran.start <= s.time <= ran.end for s in window.inside()):
            yield ran.span_id
