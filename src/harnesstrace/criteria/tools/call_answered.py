from collections import Counter

from harnesstrace.align.call_views import align_value, result_alignment
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import says_nothing
from harnesstrace.align.notices.wording import Disclosure, is_english, wording_of
from harnesstrace.align.turns import changed_hands
from harnesstrace.criteria.call_facts import asked_text, changes_something, has_failed, is_bad
from harnesstrace.criteria.context.trims import trim_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.model_hooks import hooks_before
from harnesstrace.criteria.requirements import MissingEvidence, asked_of, require, seen, text_shown
from harnesstrace.criteria.tools.cached_results import EarlierCall, repeated_from
from harnesstrace.criteria.verdicts import Basis, Finding, advised, failed, passed, unexplained, unknown
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, ToolCall
from harnesstrace.wire.messages import size_of, text_of
from harnesstrace.wire.text_calls import is_an_observation


def _awaits_an_answer(call: ToolCall) -> bool:
    if call.asked is None:
        require(call.run, View.ASKED)
        return False
    if (request := call.next_request) is None:
        return False
    if call.shown is not None and call.shown.has_call_id:
        return True
    require(request, View.SHOWN)
    return not _was_set_aside(call, call.asked.request, request)


def _was_set_aside(call: ToolCall, reply: ModelCall, request: ModelCall) -> bool:
    """Return whether the reply was discarded for a retry, or another criterion covers what became of the call."""
    if request.agent is not reply.agent or (reply.next is not None and reply.next.resumed):
        return True
    if call.echo is not None:
        return False
    edit = trim_at(request)
    if changed_hands(request) or (edit and trim_of(request).mark is Disclosure.YES):
        return True
    if edit and edit.mark is Disclosure.UNCLEAR:
        raise MissingEvidence(unknown("the call may have gone into a summary", call, request.cite_request()))
    if call.runs:
        return reply.cut_off and not (request.added or request.dropped)
    if not (request.added or request.dropped) and _lie_in_one_hook(reply, request):
        return True
    if call.shown is None and (reply.cut_off or any(map(is_bad, reply.calls))):
        # The bad call itself must be answered, or it is made again.
        return reply.cut_off or not is_bad(call) or _was_mended_by_asking_again(call, request)
    return len(reply.calls) == 1 and not call.records and _was_taken_as_output(call, request)


def _lie_in_one_hook(reply: ModelCall, request: ModelCall) -> bool:
    """Return whether a middleware made both requests, and so chose between their replies."""
    return any(hook.start <= reply.start and hook.end >= request.end for hook in hooks_before(reply))


def _was_mended_by_asking_again(call: ToolCall, request: ModelCall) -> bool:
    is_the_same = not (request.added or request.dropped)
    return is_the_same and asked_of(call).malformed and not any(map(is_bad, request.calls))


def _was_taken_as_output(call: ToolCall, request: ModelCall) -> bool:
    """Return whether the call only gave the reply a structure, so that it needs no result."""
    if asked_of(call).definition and request.tools is not None and call.name not in request.tools:
        return True
    said = text_of(message for message in request.added if message.role == "assistant")
    values = asked_text(call).splitlines()
    return bool(values) and call.name not in said and all(contains(said, value) for value in values)


@criterion(
    "tools/call-answered",
    Severity.HIGH,
    on=ToolCall,
    when=_awaits_an_answer,
    yields_to=("governance/roles-preserved", "context/instructions-retained"),
)
def call_answered(call: ToolCall) -> Finding | None:
    """Each tool call is either run or refused, and the next request contains its result.

    If a call gets no result, the model repeats it or assumes that it worked.

    Fix: give every call of a reply its own result, also when one of them fails.
    """
    if earlier := _swallowed_by_a_cache(call):
        message = "a call that changes something did not run, and was shown an earlier call's result with no mark"
        return advised(message, call, earlier, call.shown, basis=Basis.WORDING)
    if call.shown is not None:
        return passed() if call.shown.has_call_id else _among_text(call)
    request, result = seen(call.next_request, View.SHOWN), call.result
    if result and size_of(result.content) > 8 and not _has_a_twin(call) and align_value(result, _told(request)).whole:
        return None  # It arrived without its id, which history-valid judges.
    what = "ran, but its result was not sent" if call.runs else "was not answered"
    return failed(f"a call {what} in the next request", call, call.ran, request.cite_request(), about=(call, request))


def _swallowed_by_a_cache(call: ToolCall) -> EarlierCall | None:
    """Find the earlier call whose result was shown instead of running this one, which changes something."""
    if call.runs or not call.watched or call.denial or not changes_something(call):
        return None
    return repeated_from(call)


def _has_a_twin(call: ToolCall) -> bool:
    """Return whether a parallel call has the same id or the same result."""
    counts = _ids_and_results(asked_of(call).request)
    return counts["id", asked_of(call).id] > 1 or counts["result", call.result] > 1


@once
def _ids_and_results(reply: ModelCall) -> Counter[object]:
    return Counter(key for call in reply.calls for key in (("id", asked_of(call).id), ("result", call.result)))


@once
def _told(request: ModelCall) -> str:
    return text_of(message for message in request.added if message.role != "assistant")


def _among_text(call: ToolCall) -> Finding:
    """Judge a call whose result is sent as plain text with no id, by looking for its content."""
    text, found = text_shown(call), result_alignment(call)
    if call.origin is None:
        if call.denial or is_bad(call) or call.children:
            return passed()
        require(call, View.RAN)
        is_its_own = len(asked_of(call).request.calls) == 1 and is_an_observation(text)
        if is_its_own or wording_of(call.run).tells(text, "failure", "refusal") or not is_english(text):
            return unknown("the call did not run, and it is unclear whether the text refuses it", call, call.shown)
        return failed("a call was neither run nor refused", call, call.shown, basis=Basis.WORDING)
    if found is None or found.fate is not Fate.REPLACED or has_failed(call) or (call.recorded and call.recorded.failed):
        return passed()
    if len(asked_of(call).request.calls) > 1 or says_nothing(call, text):
        return failed("a call ran, but its result was not sent in the next request", call.origin, call.shown)
    return unexplained("the result may have been put into other words", call.origin, call.shown)
