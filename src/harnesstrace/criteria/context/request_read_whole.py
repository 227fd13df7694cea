from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.criteria.context.refusals import size_in_bytes
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import Message, PartType, parts_of
from harnesstrace.wire.providers import traits_of

_WINDOW_STEP: Final = 1024
"""Tokens. Context windows are multiples of this, so no shorter request is cut."""
_TEMPLATE_WORDS: Final = 20
"""A request that has grown by more words than this has more tokens, whatever a chat template leaves out."""


class _Counted(NamedTuple):
    """A request, the tokens that the server counted in it, and its words, each of which is at least one token."""

    call: ModelCall
    tokens: int
    words: int
    has_stalled: bool
    """It grew, and the count stayed as it was."""


def _words(messages: list[Message]) -> int:
    return sum(
        len(readable_text(part.content).split()) for part in parts_of(messages, PartType.TEXT, PartType.TOOL_RESULT)
    )


def _counted(run: Run) -> Iterator[_Counted]:
    """Yield the long requests whose counts are real, and not a test double's constant."""
    for requests in run.conversations:
        if not any(each.usage and each.usage.input >= _WINDOW_STEP for each in requests):
            continue
        words, before, is_real = 0, (0, 0), False
        for request in requests:
            words = words + _words(request.added) if request.appended else _words(list(request.history))
            tokens = request.usage.input if request.usage else 0
            is_real |= before[1] <= before[0] <= size_in_bytes(request.previous or request) and 0 < before[0] != tokens
            has_stalled = request.appended and tokens == before[0] and words > before[1] + _TEMPLATE_WORDS
            if tokens >= _WINDOW_STEP and (is_real or not tokens % _WINDOW_STEP) and _is_read_as_sent(request):
                yield _Counted(request, tokens, words, has_stalled)
            before = tokens, words


def _is_read_as_sent(request: ModelCall) -> bool:
    return not (request.carried or request.second_hand or traits_of(request.api).edits_history)


@criterion("context/request-read-whole", Severity.HIGH, on=_counted, needs=View.SHOWN)
def request_read_whole(counted: _Counted) -> Finding:
    """The input tokens that the server reports grow with the request, so it did not silently cut it.

    Some servers drop the start of a request that is longer than their window, and answer as if they had read it.

    Fix: raise the server's context window, such as Ollama's `num_ctx`, or trim the history yourself.
    """
    request, tokens, words, has_stalled = counted
    if words <= tokens and not has_stalled:
        return passed()
    sent = Citation(request.span_id, View.SHOWN, f"{words:,} words")
    read = Citation(request.span_id, View.ASKED, f"{tokens:,} input tokens")
    if not has_stalled and request.appended and _words(request.added) <= tokens and tokens % _WINDOW_STEP:
        return unknown("the server counted too few tokens, but it may leave cached ones out", sent, read)
    return failed("the server read less than it was sent", sent, read)
