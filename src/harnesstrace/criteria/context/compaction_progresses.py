from collections.abc import Hashable, Iterator
from typing import Final

from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import turn_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, seen
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.wire.messages import size_of

_MOST_ROUNDS: Final = 2
"""Of doing only what had been done. One is a re-read."""
_SMALL: Final = 200
"""A shorter result is a status, which is polled."""


def _compacted_turns(run: Run) -> Iterator[list[list[ModelCall]] | Finding]:
    """Yield each turn that was compacted repeatedly, as the groups of requests between the compactions."""
    for requests in run.conversations:
        if sum(bool(each.dropped) for each in requests) < _MOST_ROUNDS:
            continue
        if any(each.partial for each in requests):
            yield missing(View.SHOWN)
            continue
        turns: dict[ModelCall, list[list[ModelCall]]] = {}
        for request in (each for each in requests if not each.carried):
            stretches = turns.setdefault(turn_of(request), [[]])
            if trim_at(request):
                stretches.append([])
            stretches[-1].append(request)
        yield from (stretches for stretches in turns.values() if len(stretches) > _MOST_ROUNDS)


@criterion("context/compaction-progresses", Severity.MEDIUM, on=_compacted_turns)
def compaction_progresses(stretches: list[list[ModelCall]]) -> Finding:
    """Compaction does not make the model repeat the same work.

    It fails when the model fetches one result for the third time because compaction keeps dropping it, and has done
    nothing new since the last time.

    Fix: keep what was found in the summary, keep the newest results whole, or compact later.
    """
    done: dict[Hashable, tuple[int, int]] = {}
    """By the work: how much else had been done when it was last made, and its rounds with nothing new between."""
    for request in (each for stretch in stretches for each in stretch):
        for call in (each for each in request.calls if each.shown):
            work = (call.name, asked_of(call).raw, seen(call.shown, View.SHOWN).content)
            progress, rounds = done.get(work, (-1, 0))
            if work in done and _was_fetched_anew(call):
                rounds = rounds + 1 if progress == len(done) or not rounds else 1
                if rounds >= _MOST_ROUNDS:
                    return failed(
                        "the same work is done again after each compaction",
                        call,
                        request.cite_request(request.history.between(0, 6)),
                        about=call,
                    )
            done[work] = (len(done) + (work not in done), rounds)
    return passed()


def _was_fetched_anew(call: ToolCall) -> bool:
    content = seen(call.shown, View.SHOWN).content
    if size_of(content) < _SMALL or phrase("polls").search(call.name):
        return False
    return all(part.content != content for each in asked_of(call).request.history for part in each.parts)
