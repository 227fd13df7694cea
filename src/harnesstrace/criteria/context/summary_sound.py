import re
from collections import Counter
from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import Disclosure, phrase, wording_of
from harnesstrace.align.turns import changed_hands, turn_of
from harnesstrace.criteria.context.trims import trim_of, was_summarised
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.model_hooks import was_changed_by_a_hook
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.provenance.graph import trim_at
from harnesstrace.provenance.items import Item, ItemKind
from harnesstrace.runs.conversations.reply_keys import is_question, recent
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run
from harnesstrace.runs.model.steps import ContextStep
from harnesstrace.semconv import ContextKind
from harnesstrace.wire.messages import Message, PartType, text_of

_SAMPLE: Final = 30
"""A lost message is looked for by so many opening characters, since a summariser may be given it cut."""
_MOST_BETWEEN: Final = 20
"""A summariser is among so many requests before the one that uses it. This keeps a run of many agents linear."""
_PLAIN: Final = re.compile(r"[A-Za-z0-9 .,-]+")
"""Text that reads the same however a transcript quotes it."""
_SHORT: Final = 2000
"""Characters. No limit on a summariser's input explains that it lacks a part of a history this short."""


class _Compaction(NamedTuple):
    """A request that lost messages, and the last call that was to summarise them."""

    call: ModelCall
    summariser: ModelCall


def _compactions(run: Run) -> Iterator[_Compaction]:
    requests = [*run.earlier_requests, *run.model_calls]
    for at, request in enumerate(requests):
        previous = request.previous
        if previous is None or not request.dropped or request.carried or changed_hands(request):
            continue
        if trim_at(request) is None and not request.partial:
            continue
        between = (each for each in requests[max(0, at - _MOST_BETWEEN) : at] if each.start >= previous.end)
        if summarisers := [each for each in between if _summarises(each, request)]:
            yield _Compaction(request, summarisers[-1])
        elif _was_asked_for_one(previous) and was_summarised(request):
            yield _Compaction(request, previous)


def _was_asked_for_one(request: ModelCall) -> bool:
    """Return whether the request asks for a summary inside the conversation, in the middle of its work."""
    in_mid_work = request.previous is not None and bool(request.previous.calls) and not request.calls
    return in_mid_work and bool(phrase("asks_for_a_summary").search(text_of(filter(is_question, request.added))))


@once
def _summary_steps(agent: Agent) -> list[ContextStep]:
    return [step for step in agent.context_steps if step.kind == ContextKind.SUMMARY]


def _summarises(other: ModelCall, request: ModelCall) -> bool:
    if other.first is request.first or not other.finished:
        return False
    if any(step.start <= other.start <= step.end for step in _summary_steps(other.agent)):
        return True
    if request.partial:
        return False
    text = plain(text_of(other.history))
    openings = (text_of([each])[:_SAMPLE] for each in trim_of(request).lost_messages)
    return bool(phrase("asks_for_a_summary").search(text)) and any(
        len(each) >= ANCHOR and each in text for each in openings
    )


@criterion("context/summary-sound", Severity.HIGH, on=_compactions, needs=View.SHOWN)
def summary_sound(compaction: _Compaction) -> Finding:
    """History is replaced only by a usable summary, and not by one that failed, is empty or was cut off.

    The summary's writer must have been shown the questions and replies that it replaces. It passes if a retry
    succeeded, or if the harness falls back to a trim that is announced and keeps the task.

    Fix: check the call that writes the summary, and keep the history if that call failed.
    """
    request, summariser = compaction
    if summariser.refused:
        what = "whose call had failed"
    elif summariser.cut_off:
        what = "that was cut off"
    elif not summariser.calls and not str(summariser.text).strip():
        what = "that was empty"
    elif hidden := _kept_from(summariser, request):
        sides = request.previous and request.previous.cite_request(hidden), summariser.cite_request()
        return failed("history was dropped for a summary whose writer was not shown all of it", *sides)
    else:
        return passed()
    if _is_a_marked_trim(request, summariser):
        return passed()
    return failed(
        f"history was dropped for a summary {what}", summariser, request.cite_request(request.history.between(0, 6))
    )


def _kept_from(summariser: ModelCall, request: ModelCall) -> list[Message]:
    """Return what was dropped though the summariser lacked it. Its ends may be cut, unless it is known to show all."""
    if summariser.partial or request.partial or summariser.first is request.first:
        return []
    had = plain(text_of(summariser.history))
    lost = [edge.source for edge in trim_of(request).lost]
    items = (item for item in lost if item.part.type is PartType.TEXT)
    texts = [item for item in items if len(item.text) >= _SAMPLE // 2 and not is_set_off(item.text)][-_MOST_BETWEEN:]
    shown = [at for at, item in enumerate(texts) if contains(had, _opening(item.text))]
    if not shown:
        return []
    hidden = [texts[at] for at in range(shown[0], shown[-1]) if at not in shown]
    steps = (step for step in summariser.agent.context_steps if step.start <= summariser.start <= step.end)
    is_short = sum(len(item.text) for item in lost) < _SHORT
    if is_short and any(step.shows_tools for step in steps) and not was_changed_by_a_hook(request, on_setup=True):
        hidden += [*texts[shown[-1] + 1 :], *_tools_not_in(had, lost[lost.index(texts[shown[0]]) :])]
    return [item.message for item in hidden]


def _tools_not_in(text: str, items: list[Item]) -> Iterator[Item]:
    """Yield the calls that the text names too seldom, and the results in plain words that it lacks."""
    calls: Counter[str] = Counter()
    for item in items:
        if item.kind is ItemKind.CALL and (name := item.part.name):
            calls[name] += 1
            if text.count(name) < calls[name]:
                yield item
        elif item.kind is ItemKind.RESULT and _PLAIN.fullmatch(opening := _opening(item.text)) and opening not in text:
            yield item


def _opening(text: str) -> str:
    """Return the first whole words of a text's first line, which outlast a cut and any escaping of line breaks."""
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _SAMPLE else line[:_SAMPLE].rpartition(" ")[0]


def _is_a_marked_trim(request: ModelCall, summariser: ModelCall) -> bool:
    edit, wording = trim_of(request), wording_of(request.run)
    notes, fault = "\n".join(map(str, edit.notes)), summariser.fault
    its_words = str(fault.message if fault else summariser.text).strip()
    if edit.mark is Disclosure.NO or (
        its_words and contains(notes, its_words) and not wording.tells(text_around(notes, its_words), "cut")
    ):
        return False
    if wording.tells(notes, "summary") and not wording.tells(notes, "failure", "unfinished"):
        return False
    task = [each for each in recent(turn_of(request).history, 1) if is_question(each)][-1:]
    return contains(text_of(request.history), text_of(task))
