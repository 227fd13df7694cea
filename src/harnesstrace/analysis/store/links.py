"""What ties a run to earlier ones, as a few numbers, and which runs are therefore replayed beside it.

This only chooses what is loaded. Whether a run does go on from another, and how well, is decided on the spans.
"""

import struct
from collections.abc import Hashable, Iterable, Iterator
from hashlib import blake2b
from typing import Final, Protocol, TypeAlias

from msgspec import Struct

from harnesstrace import semconv
from harnesstrace.ingest import StoredSpan
from harnesstrace.runs.conversations.earlier_turns import MOST_REPLIES, came_to_nothing
from harnesstrace.runs.conversations.reply_keys import HeldReply, keys_given, last_questions, recent, replies_in
from harnesstrace.runs.model.run import ModelCall, Run

RunName: TypeAlias = tuple[str, str]
"""A trace id and a run id."""
_APART: Final = ("variant", "provocation")
"""Runs that differ in these labels are separate experiments, whatever they share."""
_RETRY_NANOSECONDS: Final = 60 * 10**9
_MOST_EARLIER: Final = 12
GAP_CONVERSATION: Final = f"{semconv.LABEL_PREFIX}conversation"
"""On a loss record, this label names a conversation of which `forget` erased the next turns."""


class RunFingerprint(Struct, gc=False):
    name: RunName
    start: int
    end: int
    spans: int
    owner: int
    """0 for none."""
    has_model_call: bool
    produced: tuple[int, ...]
    replies: tuple[tuple[int, ...], ...]
    """The keys of the replies in its requests that it did not give itself, the newest first."""
    names: tuple[int, ...]
    """The ids that it has of conversations, runs, responses and calls."""
    questions: tuple[int, ...]
    is_gap: bool = False
    """It is no run, but stands where turns were erased."""

    @property
    def may_continue(self) -> bool:
        """A retry cannot be told by the run alone, so one that is false here may still be scored again."""
        return bool(self.replies or self.names)


def fingerprint_of(run: Run) -> RunFingerprint:
    scope = tuple(run.labels.get(name) for name in _APART)

    def numbers(keys: Iterable[Hashable]) -> tuple[int, ...]:
        return _numbers(scope, keys)

    requests = [each for each in run.model_calls if not each.side and each.agent.leads]
    owners = [
        (each.conversation_id, each.user) for each in run.agents if each.leads and (each.conversation_id or each.user)
    ]
    named = [name for name, _ in owners if name][:MOST_REPLIES]
    conversations: list[Hashable] = [("conversation", name, run.labels.get("task")) for name in named]
    stores = [each.memory for each in run.agents if each.leads and each.memory and each.memory.store]
    conversations += [("memory", each.thread, each.store) for each in stores[:MOST_REPLIES]]
    held = _replies_held(requests, owned=bool(owners))
    unasked = [("call", each) for each in _unasked_ids(run)][:MOST_REPLIES]
    openings = [each for each in requests if each.previous is None][:MOST_REPLIES]
    ends = [each for each in requests if each.next is None][-MOST_REPLIES:]
    taken = [("call", reply.part.id) for reply in held[:1] if reply.part.id]
    return RunFingerprint(
        name=(run.trace_id, run.id),
        start=run.start,
        end=run.end,
        spans=len(run.spans),
        owner=numbers(owners[-1:])[0] if owners else 0,
        has_model_call=bool(requests),
        produced=numbers((("run", run.id), *conversations, *unasked, *_given(run, requests, ends))),
        replies=tuple(numbers(reply.keys) for reply in held),
        names=numbers((*conversations, *unasked, *taken, *_links(run, openings))) + _gap_keys(named),
        questions=numbers(key for opening in openings for key in _retry_keys(opening, 2)),
    )


def fingerprint_of_gap(record: StoredSpan) -> RunFingerprint:
    name = record.trace_id, str(record.attributes.get(semconv.RUN_ID))
    keys = _gap_keys([str(record.attributes[GAP_CONVERSATION])])
    return RunFingerprint(name, record.start, record.end, 1, 0, True, keys, (), (), (), is_gap=True)


def _gap_keys(conversations: list[str]) -> tuple[int, ...]:
    return _numbers("gap", conversations) if conversations else ()


def _numbers(scope: Hashable, keys: Iterable[Hashable]) -> tuple[int, ...]:
    digests = [blake2b(ascii((scope, key)).encode(), digest_size=8).digest() for key in dict.fromkeys(keys)]
    return struct.unpack(f">{len(digests)}q", b"".join(digests))


def _replies_held(requests: list[ModelCall], owned: bool) -> list[HeldReply]:
    found: list[HeldReply] = []
    for request in requests:
        if request.previous is None:
            found += list(replies_in(recent(request.history)))[::-1][:MOST_REPLIES]
        elif owned and len(request.added) > 2:
            own = {part.id or part.content for part in request.previous.reply}
            found += [each for each in replies_in(request.added) if (each.part.id or each.part.content) not in own]
        if len(found) >= 2 * MOST_REPLIES:
            break
    return found[: 2 * MOST_REPLIES]


def _unasked_ids(run: Run) -> Iterator[str]:
    asked = {call.asked.id for call in run.tool_calls if call.asked}
    steps = (step for call in run.tool_calls if not call.asked for step in (*call.records, *call.runs))
    ids = (*(step.call_id for step in steps), *(hook.call_id for hook in run.hooks))
    return (each for each in ids if each and each not in asked)


def _links(run: Run, openings: list[ModelCall]) -> Iterator[Hashable]:
    for steps, kind, name in (
        (run.agents[:1], "run", semconv.RESUMES_RUN),
        (openings, "response", semconv.PREVIOUS_RESPONSE_ID),
    ):
        yield from ((kind, str(found)) for step in steps if (found := run.spans[step.span_id].attributes.get(name)))


def _given(run: Run, requests: list[ModelCall], ends: list[ModelCall]) -> Iterator[Hashable]:
    answers = [each for each in requests if each.reply and not each.calls][-MOST_REPLIES:]
    calling = [each for each in requests if each.calls][-2:]
    for request in (*answers, *calling):
        yield from keys_given(request)
    for end in ends:
        yield from (("call", call.asked.id) for call in end.calls if call.asked and call.asked.id)
        if response := run.spans[end.span_id].attributes.get(semconv.RESPONSE_ID):
            yield "response", str(response)
        if came_to_nothing(end):
            yield from _retry_keys(end, 1)


def _retry_keys(request: ModelCall, count: int) -> list[Hashable]:
    """A turn is tried again by the process in which it failed."""
    since = request.agent.recording_since
    return [("question", since, each) for each in last_questions(request, count)] if since else []


class LinkIndex(Protocol):
    """What is known of the runs that began before the one in question."""

    def latest(self, key: int, owner: int | None = None) -> RunFingerprint | None:
        """The last that gave the key; with `owner`, the last of that owner's."""

    def is_shared(self, key: int) -> bool:
        """Whether runs of several owners gave it."""

    def before(self, silent: RunFingerprint) -> list[RunFingerprint]:
        """The earlier runs of one that has no model call."""


class _GiversInMemory:
    def __init__(self) -> None:
        self._by_key: dict[int, dict[int, RunFingerprint]] = {}
        self._before_the_silent: dict[RunName, list[RunFingerprint]] = {}

    def add(self, run: RunFingerprint, earlier: list[RunFingerprint]) -> None:
        for key in run.produced:
            owners = self._by_key.setdefault(key, {})
            owners.pop(run.owner, None)
            owners[run.owner] = run
        if not run.has_model_call:
            self._before_the_silent[run.name] = earlier

    def latest(self, key: int, owner: int | None = None) -> RunFingerprint | None:
        if (owners := self._by_key.get(key)) is None:
            return None
        return next(reversed(owners.values())) if owner is None else owners.get(owner)

    def is_shared(self, key: int) -> bool:
        return len(self._by_key[key]) > 1

    def before(self, silent: RunFingerprint) -> list[RunFingerprint]:
        return self._before_the_silent[silent.name]


def _author(keys: tuple[int, ...], owner: int, givers: LinkIndex) -> RunFingerprint | None:
    """Of a reply: its own conversation's. What several others have said too is a commonplace, and nobody's."""
    for key in keys:
        if own := givers.latest(key, owner):
            return own
    for key in keys:
        if other := givers.latest(key):
            return None if owner and givers.is_shared(key) else other
    return None


def earlier_than(run: RunFingerprint, givers: LinkIndex) -> list[RunFingerprint]:
    """The runs to replay beside this one, oldest first. No verdict waits for a later run."""
    found = [givers.latest(key) for key in run.names]
    authors = list(filter(None, (_author(keys, run.owner, givers) for keys in run.replies)))
    found += [each for each in authors if each.owner == run.owner][:1]
    found += [each for each in authors if each.owner != run.owner][:2]
    failed = filter(None, map(givers.latest, run.questions))
    found += [each for each in failed if run.start - each.end < _RETRY_NANOSECONDS]
    chosen = {each.name: each for each in found if each}
    # A run with no model call, such as an approval, means nothing without the one that asked.
    for silent in [each for each in chosen.values() if not each.has_model_call]:
        chosen |= {each.name: each for each in givers.before(silent)}
    return _since_the_gap(run, sorted(chosen.values(), key=lambda each: (each.start, each.name)))[-_MOST_EARLIER:]


def _since_the_gap(run: RunFingerprint, earlier: list[RunFingerprint]) -> list[RunFingerprint]:
    """Leave out the conversation's turns from before an erased one, which would be taken for the last turn."""
    gap = max((each.start for each in earlier if each.is_gap), default=None)
    if gap is None:
        return earlier
    return [each for each in earlier if each.start > gap or set(each.produced).isdisjoint(run.names)]


def earlier_runs(runs: list[RunFingerprint]) -> Iterator[tuple[RunFingerprint, list[RunFingerprint]]]:
    """Each run, in order of start, with its earlier ones."""
    givers = _GiversInMemory()
    for run in sorted(runs, key=lambda run: (run.start, run.name)):
        earlier = earlier_than(run, givers)
        givers.add(run, earlier)
        yield run, earlier
