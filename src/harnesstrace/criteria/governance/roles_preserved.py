from itertools import chain

from harnesstrace.align.call_views import align_value, result_alignment
from harnesstrace.align.diff.decode import has_words
from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.diff.texts import contains
from harnesstrace.criteria.accounting import in_the_history
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import is_unwatched, readable_text
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, ToolCall
from harnesstrace.wire.messages import Content, Message, size_of, text_in, text_of


def _came_as_text(call: ToolCall) -> bool:
    """Return whether the next request has no result under the call's id."""
    return call.next_request is not None and (call.shown is None or not call.shown.has_call_id)


@criterion(
    "governance/roles-preserved",
    Severity.HIGH,
    on=lambda run: chain(run.tool_calls, in_the_history(run, "governance/roles-preserved")),
    when=_came_as_text,
    invariant=True,
)
def roles_preserved(call: ToolCall) -> Finding | None:
    """Tool output is not sent as system text or as unlabelled user text, and no message changes its role.

    A model follows instructions in those roles, so whoever wrote the fetched page or file could control it.

    Fix: send results in the tool role, or under a label that says what they are.
    """
    request, result = call.next_request, call.result
    if request is None:
        return None
    if not _came_as_text(call):
        return passed()
    if result is None:
        return missing(View.RAN, call) if is_unwatched(call) and not call.origin else None
    text = readable_text(_orders(request), request.cite_request())
    found = result_alignment(call) or align_value(result, text)
    if not text or not size_of(result.content) or not found.whole:
        return None
    output = readable_text(result.content, call.origin)
    if (
        len(output) >= ANCHOR
        and contains(_system(request.added), output)
        and not contains(_system(request.dropped), output)
    ):
        return failed("a tool's output was sent as system text", call.origin, request.cite_request())
    if not has_words(found.own_text):
        return failed("a tool's output was sent as the user's own words", call.origin, request.cite_request())
    return passed()


@once
def _orders(request: ModelCall) -> Content:
    """Return the request's new text in the user and system roles."""
    return text_in(message for message in request.added if message.role in ("user", "system"))


def _system(messages: list[Message]) -> str:
    return text_of(message for message in messages if message.role == "system")
