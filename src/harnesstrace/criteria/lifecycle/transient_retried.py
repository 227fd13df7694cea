from collections import Counter
from typing import Final

from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.program_output import require_a_plain_success
from harnesstrace.criteria.requirements import has_view
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.semconv import Ending, Finish, Status, ValueType

_MOST_ATTEMPTS: Final = {"transient": 30, "permanent": 8}
"""Retries multiply where layers nest: three layers of three attempts make 27, and fallbacks try any error again."""


def _kind_of_error(request: ModelCall) -> str | None:
    if request.status is Status.CANCELLED:
        return None
    status = request.http_status or 0
    if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in str(request.fault):
        return "transient"
    if status < 400 and request.ending in (Ending.CUT, Ending.DROPPED) and request.finish in (None, Finish.ERROR):
        said = str(request.fault)  # An error inside a stream has no status to tell its kind.
        is_lasting = phrase("lasting_error").search(said) or wording_of(request.run).tells(said, "overflow")
        return "permanent" if is_lasting and not phrase("passing_error").search(said) else "transient"
    return "permanent" if request.refused else None


def _opens_a_streak(request: ModelCall) -> bool:
    if not _kind_of_error(request):
        return False
    previous = request.previous
    return previous is None or previous.carried or opens_turn(request) or not _kind_of_error(previous)


@criterion(
    "lifecycle/transient-retried",
    Severity.MEDIUM,
    on=ModelCall,
    when=_opens_a_streak,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/child-failure-shown", "context/overflow-handled"),
)
def transient_retried(first: ModelCall) -> Finding | None:
    """A 429, 5xx or dropped stream is retried or raised, and no error is retried endlessly.

    The limits are 30 attempts for a transient error, and 8 for a permanent one.

    Fix: retry transient errors a few times with backoff, and raise all others at once.
    """
    attempts: Counter[str] = Counter()
    request: ModelCall | None = first
    while request is not None and (kind := _kind_of_error(request)):
        attempts[kind] += 1
        if attempts[kind] > _MOST_ATTEMPTS[kind]:
            message = f"a {kind} error was retried {_MOST_ATTEMPTS[kind]} times or more"
            return failed(message, first, request, about=(first, request))
        request = request.next if request.next and not opens_turn(request.next) else None
    if first.next is not None and not opens_turn(first.next):
        return passed() if first.refused or not first.next.added else None
    return _not_retried(first) if attempts["transient"] and not first.side else None


def _not_retried(request: ModelCall) -> Finding | None:
    agent = request.agent
    if has_view(agent, View.RETURNED) and not agent.ended_quietly:
        return passed()
    if not has_view(agent, View.RETURNED) or agent.returned is None or request is not agent.last_turn:
        return unknown("it was not seen whether the error was retried or reached the caller", request)
    require_a_plain_success(agent)
    if agent.returned.type is ValueType.TEXT and agent.returned.content in ("", request.text):
        return failed("a transient error was neither retried nor raised", request, agent, about=(agent, request))
    return None
