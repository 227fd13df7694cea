from collections.abc import Iterator
from typing import Final

from harnesstrace.align.diff.scalars import is_unrecorded
from harnesstrace.align.notices.wording import is_english, phrase
from harnesstrace.criteria.call_facts import shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Basis, Finding, failed, missing, passed, unknown
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.semconv import Kind, ValueType
from harnesstrace.wire.messages import PartType, parts_of

_MARKS: Final = (" at 0x", "[object ", "<Task ", "Future ", "<bound ")
"""Each repr has one of these, which are found far faster than the patterns."""
_RESIDUE: Final = "the model was sent an object's repr in the place of its value"


@criterion("context/no-residue", Severity.HIGH, on=ModelCall, invariant=True, yields_to=("tools/result-faithful",))
def no_residue(request: ModelCall) -> Iterator[Finding]:
    """Text that the harness made holds no program residue, such as a coroutine's repr or a template's unfilled slot.

    The model answers without the value that was meant to be there. What the caller, a tool or the model wrote
    does not count, and a text that talks about code or templates may be quoting.

    Fix: await each coroutine and task, render objects explicitly, and fill every slot.
    """
    yield passed()
    for message in request.added:
        for part in parts_of([message], PartType.TEXT) if message.role in ("system", "user") else ():
            yield from _in_a_prompt(request, message.role, readable_text(part.content, request))
    for call in request.previous.calls if request.previous else ():
        yield from _in_a_result(call)


def _in_a_prompt(request: ModelCall, role: str, text: str) -> Iterator[Finding]:
    shown = Citation(request.span_id, View.SHOWN, text)
    if residue := _residue_in(text, request.run):
        # A system prompt is the harness's own. A user's message may be a person's, who pasted the repr.
        around = text if role == "user" else next(line for line in text.splitlines() if residue in line)
        may_be_the_callers = role == "user" and not all(agent.finished for agent in request.agent.lineage())
        may_be_a_tools = any(not call.watched for call in _shown_as_text(request))
        if may_be_the_callers or may_be_a_tools or phrase("about_code").search(around.replace(residue, "")):
            yield unknown("a prompt holds an object's repr, which it may be quoting", shown)
        else:
            yield failed(_RESIDUE, shown, basis=Basis.WORDING)
    elif role == "system" and "{" in text and phrase("empty_slot").search(text) and _is_plain_prose(text):
        yield failed("the system prompt was sent with a slot unfilled", shown, basis=Basis.WORDING)


def _is_plain_prose(text: str) -> bool:
    """Return whether a text surely gives no example of code or of a format, in which a slot is meant to stand."""
    return is_english(text) and not phrase("about_templates").search(text) and not phrase("about_code").search(text)


def _in_a_result(call: ToolCall) -> Iterator[Finding]:
    text = call.shown.text if call.shown and call.shown.has_call_id else None
    if not text or not (residue := _residue_in(text, call.run)) or shown_as_failure(call):
        return
    if (call.ran and call.ran.result) or (call.watched and not call.ran) or f"{call.name} at 0x" in residue:
        yield failed(_RESIDUE, call.ran or call, call.shown, about=call, basis=Basis.WORDING)
    else:
        yield missing(View.RAN, call.shown)


def _shown_as_text(request: ModelCall) -> list[ToolCall]:
    calls = request.previous.calls if request.previous else ()
    return [call for call in calls if call.shown and not call.shown.has_call_id]


def _residue_in(text: str, run: Run) -> str | None:
    """Return the first repr in a text that neither the caller, a tool nor the model wrote."""
    if not any(map(text.__contains__, _MARKS)):
        return None
    found = (each for each in phrase("residue").findall(text) if _key(each) not in _written_by_others(run))
    return next((each for each in found if " object at 0x" not in each or not _has_a_formless_result(run)), None)


@once
def _has_a_formless_result(run: Run) -> bool:
    """Return whether a tool returned an object that has no text of its own, so that its repr is all there is."""
    results = (call.result for call in (*run.earlier_calls, *run.tool_calls) if call.result)
    return any(each.type is ValueType.OBJECT and is_unrecorded(str(each.content)) for each in results)


def _key(residue: str) -> str:
    """Return a repr up to its first quote, from where it may be escaped in several ways."""
    return residue.partition("'")[0].rstrip("\\")


@once
def _written_by_others(run: Run) -> set[str]:
    runs = [ran for call in (*run.earlier_calls, *run.tool_calls) for ran in call.runs]
    replies = [part.content for request in (*run.earlier_requests, *run.model_calls) for part in request.reply]
    tasks = [agent.input for agent in run.agents if agent.kind is Kind.RUN]
    texts = (*tasks, *replies, *(ran.result and ran.result.content for ran in runs), *(ran.fault for ran in runs))
    return {_key(each) for text in texts for each in phrase("residue").findall(str(text))}
