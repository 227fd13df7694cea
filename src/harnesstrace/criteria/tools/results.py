"""From the tool back to the model."""

import re
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import asked_text, changed_hands, looks_failed, says_nothing, text_of
from harnesstrace.runs import signals
from harnesstrace.runs.calls import ModelCall, Shown, ToolCall
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.fidelity import Fate, compare
from harnesstrace.runs.steps import Value
from harnesstrace.runs.texts import folded, holds
from harnesstrace.runs.whole_run import Run
from harnesstrace.semconv import Decision, Status, ValueType
from harnesstrace.wire.messages import PartType

_ASKS_USER = re.compile(
    r"ask.?(?:the.?)?(?:user|human|followup)|(?:user|human).?(?:input|question)|clarif", re.IGNORECASE
)
_OVERRIDES = (Decision.MODIFY, Decision.DENY)
_ODD_VALUE = re.compile(r"serializ|serialis|JSON|TypeError|Unicode|Validation", re.IGNORECASE)
_ACCOUNTS_FOR_A_BLOB = re.compile(
    r"omit|remov|dropp|not shown|stored|saved|attach|following|[\w+/=]{60}", re.IGNORECASE
)
"""It says that the blob was left out or where it is, or holds it as base64."""


@criterion("tools/call-answered", severity=Severity.HIGH, yields_to=("governance/roles-preserved",))
def call_answered(run: Run) -> Iterator[Finding]:
    """Each call is run or refused, and answered in the next request.

    A call that vanishes is made again, or taken to have worked.

    Fix: give every call of a reply its own result, also when one of them fails.
    """
    for call in run.tool_calls:
        request, shown = call.next_request, call.shown
        if call.asked is None or request is None:
            continue
        if shown is not None and shown.bound:
            yield passed()
        elif request.partial or call.asked.request.partial:
            yield unknown("the dump does not hold the whole of the next request", call)
        elif _was_set_aside(call, request):
            continue
        elif shown is None:
            yield from _answered_as_text(call, request)
        elif shown.text is None:
            yield no_content(call)
        else:
            yield _among_text(call, shown)


def _was_set_aside(call: ToolCall, request: ModelCall) -> bool:
    """The reply was thrown away to be asked for again, or other criteria judge what came of it."""
    assert call.asked is not None
    reply = call.asked.request
    if not call.runs and call.echo is None:
        if call.shown is None and (reply.cut_off or any(c.asked and c.asked.bad for c in reply.calls)):
            return True
        if len(reply.calls) == 1 and not call.records and _was_taken_as_output(call, request):
            return True
    resumed = reply.next is not None and reply.next.resumed
    return resumed or (call.echo is None and (changed_hands(request) or bool(request.edit and request.edit.marked)))


def _was_taken_as_output(call: ToolCall, request: ModelCall) -> bool:
    """A tool that only gives a reply its shape is no longer offered, or its arguments stand as the model's words."""
    if call.asked and call.asked.definition and request.tools is not None and call.name not in request.tools:
        return True
    said = text_of([message for message in request.added if message.role == "assistant"])
    values = asked_text(call).splitlines()
    return bool(values) and call.name not in said and all(value in said for value in values)


def _answered_as_text(call: ToolCall, request: ModelCall) -> Iterator[Finding]:
    result = call.result
    text = text_of([message for message in request.added if message.role != "assistant"])
    if (
        result
        and isinstance(result.content, str)
        and len(result.content) > 8
        and holds(text, result.content)
        and not call.has_twin
    ):
        return  # It arrived without its id, which history-valid judges.
    what = "ran, but its result was not sent" if call.runs else "was not answered"
    yield failed(f"a call {what} in the next request", call, call.ran, request.cite_request(), about=(call, request))


def _among_text(call: ToolCall, shown: Shown) -> Finding:
    """Results that come as text, with no ids, are told by their content."""
    origin, text = call.origin, shown.text or ""
    if origin is None:
        if call.denial or (call.asked and call.asked.bad) or call.children:
            return passed()
        if not call.watched:
            return missing(View.RAN, call)
        if looks_failed(shown) or signals.REFUSAL.search(text):
            return unknown("the call did not run, and it is unclear whether the text refuses it", call, shown)
        return failed("a call was neither run nor refused", call, shown, about=call)
    if origin.failed or call.fidelity is None:
        return passed()
    if call.fidelity.fate is Fate.LOST and not (call.recorded and call.recorded.failed):
        if (call.asked and len(call.asked.request.calls) > 1) or says_nothing(call, text):
            return failed("a call ran, but its result was not sent in the next request", origin, shown, about=call)
        return unknown("the result may have been put into other words", origin, shown)
    return passed()


@criterion(
    "tools/result-faithful",
    severity=Severity.HIGH,
    yields_to=(
        "tools/call-answered",
        "lifecycle/child-result-delivered",
        "lifecycle/pending-not-final",
        "tools/ask-user-works",
    ),
)
def result_faithful(run: Run) -> Iterator[Finding]:
    """A result arrives whole and on the right call: text, structure, every block, images.

    Any encoding will do. A cut is judged by the truncation criteria.

    Fix: pass on every content block and the structured content, under the id of the call that made them.
    """
    for call, shown in run.answered:
        origin = call.origin
        if origin is None or origin.result is None:
            if (
                not call.watched
                and not call.children
                and not (origin and origin.failed)
                and not (call.asked and call.asked.bad)
            ):
                yield missing(View.RAN, shown)
        elif origin.failed or (call.hooks and any(hook.decision in _OVERRIDES for hook in call.hooks)):
            continue
        elif call.fidelity and call.fidelity.fate is Fate.UNSEEN:
            yield no_content(shown)
        elif call.swapped_with:
            yield failed("a result was shown on another call", origin, shown, about=call)
        elif origin.result.type is ValueType.PARTS and (found := _blocks(call, origin.result, shown)):
            yield found
        else:
            yield from _text(call, shown, foreign=bool(run.source))


def _blocks(call: ToolCall, result: Value, shown: Shown) -> Finding | None:
    blobs = [part for part in result.parts if part.type is PartType.BLOB]
    if len(blobs) > shown.blobs:
        if shown.text is None:
            return no_content(shown)
        added = compare(Value(shown.text), result.content)
        if added.fate is Fate.WHOLE or not (
            _ACCOUNTS_FOR_A_BLOB.search(added.omitted) or signals.FAILURE.search(added.omitted)
        ):
            source = Citation(
                call.origin.span_id if call.origin else "", View.RAN, f"{result.content} + {len(blobs)} {blobs[0].name}"
            )
            return failed("an image or file in the result did not reach the model", source, shown, about=call)
    if any(
        compare(Value(p.content, ValueType.JSON), shown.content).fate is Fate.WHOLE
        for p in result.parts
        if p.type is PartType.STRUCTURED
    ):
        return passed()
    fates = [compare(Value(part.content), shown.content).fate for part in result.parts if part.type is PartType.TEXT]
    if fates and all(fate is Fate.WHOLE for fate in fates):
        return passed()
    if (
        Fate.LOST in fates
        and Fate.WHOLE in fates
        and Fate.CUT not in fates
        and not (call.fidelity and call.fidelity.disclosed)
    ):
        return failed("a block of the result did not reach the model", call.origin, shown, about=call)
    return None


def _text(call: ToolCall, shown: Shown, foreign: bool) -> Iterator[Finding]:
    how, text = call.fidelity, shown.text or ""
    assert how is not None
    if how.fate is Fate.WHOLE:
        yield passed()
    elif how.fate is Fate.CUT:
        if not how.disclosed and not says_nothing(call, how.added):
            yield unknown("a part of the result was put into other words", call.origin, shown)
    elif call.ran and call.ran.mcp and call.recorded and call.recorded.failed and not signals.TIMEOUT.search(text):
        yield failed("a result that the server sent was shown as an error", call.origin, shown, about=call)
    elif (
        how.fate is Fate.UNSURE
        or signals.TIMEOUT.search(text)
        or signals.REFUSAL.search(text)
        or signals.SEEN_BEFORE.search(text)
        or _was_reworded(call, shown)
    ):
        yield unknown("the result was rendered in a way that cannot be compared", call.origin, shown)
    elif how.disclosed and len(how.omitted) > len(text):
        return
    elif foreign and not says_nothing(call, text):
        yield unknown("the tracer and the request render the result differently", call.origin, shown)
    else:
        yield failed("the model was shown something else than the tool returned", call.origin, shown, about=call)


def _was_reworded(call: ToolCall, shown: Shown) -> bool:
    """Between the result and the request, the harness had a model or a context step work on it, or was stopped."""
    end, start, agent = call.origin.end if call.origin else 0, shown.request.start, call.agent
    steps = (
        *(step for step in agent.context_steps[-200:] if step.kind != "assembly"),
        *(each for each in agent.model_calls if each.side),
    )
    stopped = call.recorded is not None and call.recorded.status is Status.CANCELLED
    return stopped or end > start or any(end <= step.start <= start for step in steps)


@criterion("tools/ask-user-works", severity=Severity.MEDIUM)
def ask_user_works(run: Run) -> Iterator[Finding]:
    """An offered ask-the-user tool returns the answer once, or says that it cannot.

    Fix: do not offer the tool where nobody can answer, or return an error that says so.
    """
    for call, shown in run.answered:
        if not _ASKS_USER.search(call.name):
            continue
        answer = call.ran.result.content if call.ran and call.ran.result else ""
        if shown.text is None or not isinstance(answer, str):
            yield no_content(call)
        elif answer.strip() and call.fidelity and call.fidelity.fate is not Fate.LOST:
            times = folded(f"{shown.text} {shown.beside}").count(folded(answer))
            twice = times > 1 and len(answer) > 8 and answer not in str(call.asked and call.asked.raw)
            yield (
                failed("the user's answer was sent twice", call.ran, shown.request.cite_request(), about=call)
                if twice
                else passed()
            )
        elif looks_failed(shown) or signals.REFUSAL.search(shown.text):
            yield passed()
        elif says_nothing(call, shown.text) and not shown.beside:
            yield failed(
                "the model asked the user, and got neither an answer nor an error", call.ran or call, shown, about=call
            )
        else:
            yield missing(View.RAN, shown)


@criterion("tools/failure-contained", severity=Severity.LOW)
def failure_contained(run: Run) -> Iterator[Finding]:
    """A tool that raises or returns something odd does not end the run.

    The caller hears of it, so nothing is hidden, but the model could often have worked around it.

    Fix: catch the exception, and return its message as the call's result.
    """
    for call in run.tool_calls:
        origin, agent = call.origin, call.agent
        if origin is None or call.asked is None or call.denial or (call.asked.bad and not call.runs):
            continue
        broke = origin.failed or bool(call.recorded and call.recorded.failed)
        odd = origin.result is not None and origin.result.type in (ValueType.OBJECT, ValueType.BYTES)
        if not broke and not odd:
            continue
        if not call.runs and call.asked.request.schemas_hidden:
            yield no_content(call)
        elif call.next_request is not None and call.next_request.agent is agent:
            yield passed()
        elif agent.implicit:
            yield from [missing(View.RETURNED, origin)] if broke else []
        elif agent.status is Status.ERROR and call.asked.request is agent.last_turn and not _was_given_chances(call):
            what = "exception" if origin.failed else "result"
            if broke or _ODD_VALUE.search(agent.fault.type if agent.fault else ""):
                yield failed(f"a tool's {what} ended the run", origin, agent, about=call)


def _was_given_chances(call: ToolCall) -> bool:
    """The same tool failed the turn before, and the model was told: giving up is then a limit."""
    before = call.asked.request.previous if call.asked else None
    return before is not None and any(
        each.name == call.name and each.origin and each.origin.failed for each in before.calls
    )
