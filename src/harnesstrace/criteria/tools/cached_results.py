"""Finds the call whose result a cache gave to another."""

from collections import Counter
from typing import NamedTuple

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import wording_of
from harnesstrace.runs.model.arguments import leaves, parse_arguments
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Run, Shown, ToolCall
from harnesstrace.wire.messages import Content, PartType, parts_of


class EarlierCall(NamedTuple):
    span_id: str
    name: str
    arguments: Content
    was_seen_to_run: bool

    def cite(self) -> Citation:
        return Citation(self.span_id, View.RAN if self.was_seen_to_run else View.SHOWN, f"{self.name} {self.arguments}")


@once
def cached_from(call: ToolCall) -> EarlierCall | None:
    """For a call that did not run, find an earlier one with other arguments and the same shown result."""
    asked, shown = call.asked, call.shown
    if call.runs or not call.watched or asked is None or asked.bad or shown is None or not shown.text or call.children:
        return None
    if shown.is_error or wording_of(call.run).tells(shown.text, "failure", "refusal", "seen_before", "empty"):
        return None
    own = _values(asked.raw)
    sources = [*_results(call.run).get((call.name, shown.text), ()), *_in_the_history(call, shown)]
    if any(_values(each.arguments) == own for each in sources if each.was_seen_to_run):
        return None
    for source in sources:
        theirs = _values(source.arguments)
        # A result that was not seen to be made must speak of the other call, and not of this one.
        speaks_of_it = any(contains(shown.text.lower(), each) for each in theirs - own)
        speaks_of_this = any(contains(shown.text.lower(), each) for each in own - theirs)
        if theirs - own and own - theirs and not speaks_of_this and (source.was_seen_to_run or speaks_of_it):
            return source
    return None


def repeated_from(call: ToolCall) -> EarlierCall | None:
    """Find an earlier call in the history with the same arguments and the same result."""
    if call.asked is None or call.shown is None or not call.shown.text or call.shown.is_error:
        return None
    if wording_of(call.run).tells(call.shown.text, "failure", "refusal", "repeat"):
        return None
    own = _values(call.asked.raw)
    return next((each for each in _in_the_history(call, call.shown) if _values(each.arguments) == own), None)


def was_answered_before(call: ToolCall) -> bool:
    """Return whether an earlier call of the tool had the same result, as is so where a cache answers."""
    shown = call.shown
    return shown is not None and ((call.name, shown.content) in _results(call.run) or repeated_from(call) is not None)


def _values(arguments: Content) -> set[str]:
    """Normalise the arguments' values in case and spacing, as a correct cache may."""
    return {" ".join(str(leaf).lower().split()) for leaf in leaves(parse_arguments(arguments).value)}


@once
def _results(run: Run) -> dict[tuple[str, Content], list[EarlierCall]]:
    found: dict[tuple[str, Content], list[EarlierCall]] = {}
    for call in (*run.earlier_calls, *run.tool_calls):
        if call.asked and call.ran and call.shown:
            source = EarlierCall(call.ran.span_id, call.name, call.asked.raw, True)
            found.setdefault((call.name, call.shown.content), []).append(source)
    return found


def _in_the_history(call: ToolCall, shown: Shown) -> list[EarlierCall]:
    assert call.asked is not None
    request = call.asked.request
    if shown.has_call_id and _times_shown(call.run)[shown.content] == 1:
        return []
    ids = {part.id for part in parts_of(request.history, PartType.TOOL_RESULT) if part.content == shown.content}
    calls = parts_of(request.history, PartType.TOOL_CALL) if ids else ()
    return [
        EarlierCall(request.span_id, call.name, each.content, False)
        for each in calls
        if each.id in ids and each.name == call.name
    ]


@once
def _times_shown(run: Run) -> Counter[Content]:
    """Count how often each result was added to a request. One that came only once needs no search."""
    added = (message for request in (*run.earlier_requests, *run.model_calls) for message in request.added)
    return Counter(part.content for part in parts_of(added, PartType.TOOL_RESULT))
