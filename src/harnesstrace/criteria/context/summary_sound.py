from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import plain
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import Disclosure, phrase, wording_of
from harnesstrace.align.turns import changed_hands, turn_of
from harnesstrace.criteria.context.trims import trim_of, was_summarised
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.conversations.reply_keys import is_question, recent
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.semconv import ContextKind
from harnesstrace.wire.messages import text_of

_SAMPLE: Final = 30
_MOST_BETWEEN: Final = 20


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


def _summarises(other: ModelCall, request: ModelCall) -> bool:
    if other.first is request.first or not other.finished:
        return False
    steps = (step for step in other.agent.context_steps[-50:] if step.kind == ContextKind.SUMMARY)
    if any(step.start <= other.start <= step.end for step in steps):
        return True
    if request.partial:
        return False
    text = plain(text_of(other.history))
    holds_the_lost = any(
        text_of([each])[:_SAMPLE] in text
        for each in trim_of(request).lost_messages[:20]
        if len(text_of([each])) >= _SAMPLE // 2
    )
    return holds_the_lost and bool(phrase("asks_for_a_summary").search(text))


@criterion("context/summary-sound", Severity.HIGH, on=_compactions, needs=View.SHOWN)
def summary_sound(compaction: _Compaction) -> Finding:
    """History is replaced only by a usable summary, and not by one that failed, is empty or was cut off.

    It passes if a retry succeeded, or if the harness falls back to a trim that is announced and keeps the task.

    Fix: check the call that writes the summary, and keep the history if that call failed.
    """
    request, summariser = compaction
    if summariser.refused:
        what = "whose call had failed"
    elif summariser.cut_off:
        what = "that was cut off"
    elif not summariser.calls and not str(summariser.text).strip():
        what = "that was empty"
    else:
        return passed()
    if _is_a_marked_trim(request, summariser):
        return passed()
    return failed(
        f"history was dropped for a summary {what}", summariser, request.cite_request(request.history.between(0, 6))
    )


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
