"""Reduces each run to a fingerprint of a few numbers, and finds from those the earlier runs that it needs.

This only chooses what is loaded. Which request continues which is decided in `runs.conversations`, on the spans.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import repeat
from operator import attrgetter
from typing import Final, TypeAlias

from msgspec import Struct, field

from harnesstrace import semconv
from harnesstrace.ingest import StoredSpan
from harnesstrace.ingest.stored_span import request_size
from harnesstrace.runs.conversations.earlier_turns import MOST_REPLIES, came_to_nothing
from harnesstrace.runs.conversations.redeliveries import may_be_a_repeat, may_come_again, work_of
from harnesstrace.runs.conversations.reply_keys import (
    HeldReply,
    keys_given,
    last_questions,
    recent,
    replies_in,
    tail_of,
)
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.runs.model.steps import Hook, ToolStep

RunName: TypeAlias = tuple[str, str]
"""A trace id and a run id."""
_APART: Final = ("variant", "provocation")
"""Runs that differ in these labels are separate experiments, whatever they share."""
_RETRY_NANOSECONDS: Final = 60 * 10**9
_BY_START: Final = attrgetter("start", "name")
_GAP: Final = "gap"
"""The scope of the keys that tie a conversation to the gaps in it."""
MOST_EARLIER: Final = 12
GAP_CONVERSATION: Final = f"{semconv.LABEL_PREFIX}conversation"
"""On a loss record, this label names a conversation of which `forget` erased the next turns."""
_CONVERSATION_NAMES: Final = (GAP_CONVERSATION, f"{semconv.LABEL_PREFIX}session", semconv.CONVERSATION_ID)
_SCOPE_LABELS: Final = tuple(semconv.LABEL_PREFIX + name for name in (*_APART, "task"))


class RunFingerprint(Struct, gc=False):
    """The state of `watch` stores these, so their encoded field names and their hashes must not change."""

    name: RunName
    start: int
    end: int
    spans: int
    owner: int
    """0 for none."""
    has_model_call: bool = field(name="spoke")
    produced: tuple[int, ...] = field(name="gives")
    """The keys by which later runs find it."""
    replies: tuple[tuple[int, ...], ...]
    """The keys of the replies in its requests that it did not give itself, the newest first."""
    names: tuple[int, ...]
    """The ids that it has of conversations, runs, responses and calls."""
    questions: tuple[int, ...]
    is_gap: bool = False
    """It is no run, but stands where turns were erased."""
    request_size: int = 0
    """The characters of the histories that its conversations open with."""


def conversation_key(spans: Iterable[StoredSpan]) -> Hashable:
    """Return a key that the turns of one named conversation share, or None. It only predicts their links."""
    for span in spans:
        if not span.attributes.keys().isdisjoint(_CONVERSATION_NAMES):
            return tuple(str(span.attributes.get(name)) for name in (*_CONVERSATION_NAMES, *_SCOPE_LABELS))
    return None


def fingerprint_of(run: Run) -> RunFingerprint:
    """Compute a run's fingerprint from its own steps, whether or not it was built with earlier runs."""
    scope = tuple(map(run.labels.get, _APART))
    leaders = [each for each in run.agents if each.leads]
    requests = [each for each in run.model_calls if not each.side and each.agent.leads]
    owners = [(each.conversation_id, each.user) for each in leaders if each.conversation_id or each.user]
    named = [name for name, _ in owners if name][:MOST_REPLIES]
    stores = [each.memory for each in leaders if each.memory and each.memory.store][:MOST_REPLIES]
    names: list[Hashable] = [("conversation", name, run.labels.get("task")) for name in named]
    names += [("memory", each.thread, each.store) for each in stores]
    names += [("call", each) for each in _unasked_ids(run)][:MOST_REPLIES]
    held = _replies_held(requests, owned=bool(owners))
    openings = list(filter(_opens_in_its_run, requests))[:MOST_REPLIES]
    taken = [("call", reply.part.id) for reply in held[:1] if reply.part.id]
    made, cached = _cache_keys(run, requests) if any(user for _, user in owners) else ([], [])
    return RunFingerprint(
        name=(run.trace_id, run.id),
        start=run.start,
        end=run.end,
        spans=len(run.spans),
        owner=_number(scope, owners[-1]) if owners else 0,
        has_model_call=bool(requests),
        produced=_numbers(scope, (("run", run.id), *names, *_produced_keys(run, requests), *made)),
        replies=tuple([_numbers(scope, reply.keys) for reply in held]),
        names=_numbers(scope, (*names, *taken, *cached, *_links(run, openings))) + _numbers(_GAP, named),
        questions=_numbers(scope, [key for opening in openings for key in _retry_keys(opening, 2)]),
        request_size=sum([request_size(run.spans[each.span_id]) for each in openings]),
    )


def fingerprint_of_gap(record: StoredSpan) -> RunFingerprint:
    name = record.trace_id, str(record.attributes.get(semconv.RUN_ID))
    keys = _numbers(_GAP, [str(record.attributes[GAP_CONVERSATION])])
    return RunFingerprint(name, record.start, record.end, 1, 0, True, keys, (), (), (), is_gap=True)


def _numbers(scope: Hashable, keys: Iterable[Hashable]) -> tuple[int, ...]:
    return tuple(map(_number, repeat(scope), dict.fromkeys(keys)))


@lru_cache(maxsize=256)  # A turn holds most of the replies that the one before it held.
def _number(scope: Hashable, key: Hashable) -> int:
    return int.from_bytes(blake2b(ascii((scope, key)).encode(), digest_size=8).digest(), signed=True)


def _opens_in_its_run(request: ModelCall) -> bool:
    return request.previous is None or request.previous.span_id not in request.run.spans


def _replies_held(requests: list[ModelCall], owned: bool) -> list[HeldReply]:
    found: list[HeldReply] = []
    for request in requests:
        if _opens_in_its_run(request):
            found += list(replies_in(recent(request.history)))[::-1][:MOST_REPLIES]
        elif request.previous and owned and len(request.added) > 2:
            own = {part.id or part.content for part in request.previous.reply}
            found += [each for each in replies_in(request.added) if (each.part.id or each.part.content) not in own]
        if len(found) >= 2 * MOST_REPLIES:
            break
    return found[: 2 * MOST_REPLIES]


def _unasked_ids(run: Run) -> Iterator[str]:
    """Yield the call ids that the run's tools and hooks name, but that none of its own replies asked for."""
    asked: set[str | None] = {None, ""}
    steps: list[ToolStep | Hook] = []
    for call in run.tool_calls:
        if call.asked and call.asked.request.span_id in run.spans:
            asked.add(call.asked.id)
        else:
            steps += [step for step in (*call.records, *call.runs) if step.span_id in run.spans]
    return (str(step.call_id) for step in (*steps, *run.hooks) if step.call_id not in asked)


def _links(run: Run, openings: list[ModelCall]) -> Iterator[Hashable]:
    for steps, kind, name in (
        (run.agents[:1], "run", semconv.RESUMES_RUN),
        (openings, "response", semconv.PREVIOUS_RESPONSE_ID),
    ):
        yield from ((kind, str(found)) for step in steps if (found := run.spans[step.span_id].attributes.get(name)))
    yield from (work_of(each.agent) for each in openings if may_be_a_repeat(each.agent))


def _produced_keys(run: Run, requests: list[ModelCall]) -> Iterator[Hashable]:
    answers = [each for each in requests if each.reply and not each.calls][-MOST_REPLIES:]
    calling = [each for each in requests if each.calls][-2:]
    for request in (*answers, *calling):
        yield from keys_given(request)
    for end in [each for each in requests if each.next is None][-MOST_REPLIES:]:
        yield from (("call", call.asked.id) for call in end.calls if call.asked and call.asked.id)
        if response := run.spans[end.span_id].attributes.get(semconv.RESPONSE_ID):
            yield "response", str(response)
        if came_to_nothing(end):
            yield from _retry_keys(end, 1)
        if may_come_again(end.agent):
            yield work_of(end.agent)


def _cache_keys(run: Run, requests: list[ModelCall]) -> tuple[list[Hashable], list[Hashable]]:
    """Key the results and the answer that the run made, and those that it only had from a cache."""
    made: list[Hashable] = [("answer", tail_of(each.text)) for each in requests[-1:] if each.text]
    answers = (agent.returned.content for agent in run.roots if agent.returned and not requests)
    cached: list[Hashable] = [("answer", tail_of(each)) for each in answers]
    for call, shown in run.answered[-MOST_REPLIES:]:
        if call.watched:
            (made if call.runs else cached).append(("result", call.name, tail_of(shown.content)))
    return made, cached


def _retry_keys(request: ModelCall, count: int) -> list[Hashable]:
    """Key the request's last questions by its process, since a failed turn is retried in the same one."""
    since = request.agent.recording_since
    return [("question", since, each) for each in last_questions(request, count)] if since else []


class _LinkIndex:
    """Finds the runs that produced a key. Add runs in order of start."""

    def __init__(self) -> None:
        self._by_key: dict[int, dict[int, RunFingerprint]] = {}
        """For each key the last run of each owner, the newest last."""
        self._before_silent: dict[RunName, list[RunFingerprint]] = {}
        self._skipped_by: dict[RunName, list[RunFingerprint]] = {}
        """The last turn before each run that holds nothing of it."""

    def add(self, run: RunFingerprint) -> list[RunFingerprint]:
        """Add a run, and return its earlier runs, oldest first. No verdict waits for a later run."""
        earlier = self._earlier_than(run)
        for key in run.produced:
            owners = self._by_key.setdefault(key, {})
            owners.pop(run.owner, None)
            owners[run.owner] = run
        if not run.has_model_call:
            self._before_silent[run.name] = earlier
        return earlier

    def _earlier_than(self, run: RunFingerprint) -> list[RunFingerprint]:
        found = self._latest(run.names)
        # One lost turn may be an edit, so the turn before it is needed to tell whether that one was lost too.
        if skipped := [each for each in found if holds_nothing_of(run, each)][:1]:
            self._skipped_by[run.name] = skipped
            found += self._skipped_by.get(skipped[0].name, ())
        authors = [author for keys in run.replies if (author := self._author(keys, run.owner))]
        found += [each for each in authors if each.owner == run.owner][:1]
        found += [each for each in authors if each.owner != run.owner][:2]
        found += [each for each in self._latest(run.questions) if run.start - each.end < _RETRY_NANOSECONDS]
        chosen = {each.name: each for each in found}
        # A run with no model call, such as an approval, means nothing without the one that asked.
        for silent in [each for each in chosen.values() if not each.has_model_call]:
            chosen |= {each.name: each for each in self._before_silent[silent.name]}
        return _since_the_gap(run, sorted(chosen.values(), key=_BY_START))[-MOST_EARLIER:]

    def _latest(self, keys: Iterable[int]) -> list[RunFingerprint]:
        return [next(reversed(self._by_key[key].values())) for key in keys if key in self._by_key]

    def _author(self, keys: tuple[int, ...], owner: int) -> RunFingerprint | None:
        """Return the run that produced a reply, preferring the same owner. Ignore replies that several produced."""
        producers = [self._by_key[key] for key in keys if key in self._by_key]
        for by_owner in producers:
            if owner in by_owner:
                return by_owner[owner]
        if not producers or (owner and len(producers[0]) > 1):
            return None
        return next(reversed(producers[0].values()))


def holds_nothing_of(run: RunFingerprint, earlier: RunFingerprint) -> bool:
    """Tell whether a run's history ends just where an earlier turn's did, without that turn."""
    return (
        run.has_model_call and earlier.has_model_call and not earlier.is_gap and run.replies[:1] == earlier.replies[:1]
    )


def _since_the_gap(run: RunFingerprint, earlier: list[RunFingerprint]) -> list[RunFingerprint]:
    """Leave out the conversation's turns from before an erased one, which would be taken for the last turn."""
    gap = max((each.start for each in earlier if each.is_gap), default=None)
    if gap is None:
        return earlier
    return [each for each in earlier if each.start > gap or set(each.produced).isdisjoint(run.names)]


def link_runs(runs: Iterable[RunFingerprint]) -> Iterator[tuple[RunFingerprint, list[RunFingerprint]]]:
    """Yield each run, in order of start, with its earlier runs."""
    index = _LinkIndex()
    for run in sorted(runs, key=_BY_START):
        yield run, index.add(run)
