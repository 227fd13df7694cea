"""Builds the request as it should have been, for a finding about what the model was shown.

The second request undoes the defect and nothing else. What the harness masked or left out on purpose stays so.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import partial
from itertools import pairwise
from typing import Final, NamedTuple

from msgspec.structs import replace

from harnesstrace.analysis.confirm.masks import Masks
from harnesstrace.criteria.verdicts import Finding
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.runs.model.steps import Process, Value
from harnesstrace.scoring.locations import subject_of
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Content, Message, Part, PartType, parts_of, text_message, text_of

_MOST_ORIGINALS: Final = 3
"""A new text without an id is compared with so many of the lost ones, the nearest in length."""


class Untestable(Exception):
    """Raised for a finding that cannot be tested. The message says why."""


class _Missing(Enum):
    """What a defect kept from the model."""

    STATUS = auto()
    CAUSE = auto()
    CUT_TEXT = auto()
    RESULT = auto()


class Counterfactual(NamedTuple):
    request: ModelCall
    messages: list[Message]
    change: str


_CHANGES: Final = {
    _Missing.STATUS: "with how the tool ended",
    _Missing.CAUSE: "with the real error",
    _Missing.CUT_TEXT: "with the whole result",
    _Missing.RESULT: "with the true result",
}


def counterfactual_for(criterion: str, finding: Finding) -> Counterfactual:
    if criterion not in _BUILDERS:
        raise Untestable(
            "it is not about what the model was shown, or the recording does not say what that should have been"
        )
    fixed = _BUILDERS[criterion](finding)
    if fixed.request.partial:
        raise Untestable("the recording does not hold the whole request")
    _require_text(part.content for each in (*fixed.request.history, *fixed.messages) for part in each.parts)
    if fixed.messages == list(fixed.request.history):
        raise Untestable("the recording holds nothing more than the model was shown")
    return fixed


def _with_true_result(finding: Finding, *, what: _Missing) -> Counterfactual:
    subject = subject_of(finding)
    call = subject.call if isinstance(subject, Agent) else subject
    if not isinstance(call, ToolCall) or call.asked is None or (request := call.next_request) is None:
        raise Untestable("no request followed the call")
    if call.shown is None and what is not _Missing.CUT_TEXT:
        what = _Missing.RESULT
    pieces = _childs_answer(subject, what) if isinstance(subject, Agent) else _what_happened(call, what)
    text = _masked_as_by_the_harness(pieces, call, request, what)
    if call.shown is not None and call.shown.has_call_id and what in (_Missing.STATUS, _Missing.CAUSE):
        text = _joined([call.shown.content, text])
    messages, result = list(request.history), Part(PartType.TOOL_RESULT, text, call.asked.id, call.name)
    if call.shown is None:
        asked = Part(PartType.TOOL_CALL, call.asked.raw, call.asked.id, call.name)
        messages += [] if call.echo else [Message("assistant", (asked,))]
        return Counterfactual(request, [*messages, Message("tool", (result,))], "with the result that was left out")
    if not call.shown.has_call_id:
        return Counterfactual(request, [*messages, text_message("user", text)], "with the true result added")
    for at, message in reversed(list(enumerate(messages))):
        for place, part in enumerate(message.parts):
            is_its_result = part.type is PartType.TOOL_RESULT and part.id in (None, result.id)
            if is_its_result and part.content == call.shown.content:
                parts = (*message.parts[:place], Part(part.type, text, part.id, part.name), *message.parts[place + 1 :])
                messages[at] = Message(message.role, parts)
                return Counterfactual(request, messages, _CHANGES[what])
    raise Untestable("the result was not found in the request")


def _what_happened(call: ToolCall, what: _Missing) -> list[Content]:
    """Return the pieces of a call's outcome that the defect kept from the model."""
    origin = call.origin
    if origin is None:
        if call.asked is not None and call.asked.malformed:
            return ["Error: the arguments are not valid JSON."]
        raise Untestable("the tool's own result was not recorded")
    processes = call.ran.processes if call.ran else []
    pieces: list[Content] = []
    if origin.fault and what is not _Missing.STATUS:
        pieces += [f"Error: {origin.fault.type}:", origin.fault.message]
    elif origin.fault or origin.failed:
        pieces.append("Error: the tool failed.")
    if what in (_Missing.CUT_TEXT, _Missing.RESULT) or (what is _Missing.CAUSE and origin.failed and not processes):
        pieces += _texts_of(origin.result)
    if what is _Missing.CUT_TEXT:
        return pieces
    for process in processes:
        pieces.append(_ending(process))
        if what is _Missing.CAUSE or (what is _Missing.RESULT and process.failed):
            pieces.append(process.stderr or "")
    return pieces


def _texts_of(result: Value | None) -> list[Content]:
    if result is None:
        return []
    return [part.content for part in result.parts if part.type is not PartType.BLOB] or [result.content]


def _ending(process: Process) -> str:
    """Say how a process failed, if it did. The harness may have added to its command, so that stays out."""
    if process.timed_out:
        return "The command timed out" + (", and is still running." if process.outlived else ".")
    if process.outlived:
        return "The command is still running."
    if process.signal:
        return f"The command was killed by signal {process.signal}."
    return f"The command failed with exit code {process.exit_code}." if process.failed else ""


def _childs_answer(child: Agent, what: _Missing) -> list[Content]:
    last, stop = child.last_turn, child.stop_reason or child.status
    why = child.fault or ("its reply was cut off" if last and last.cut_off else stop if stop is not Status.OK else None)
    answer = child.answer.content if child.answer else last.text if last else ""
    return [f"The subagent did not finish: {why}." if why else "", "" if what is _Missing.CAUSE else answer]


def _masked_as_by_the_harness(pieces: list[Content], call: ToolCall, request: ModelCall, what: _Missing) -> str:
    whole = _joined(pieces)
    if what is _Missing.STATUS:
        return whole  # These are our own words.
    if call.modified and call.shown is None:
        raise Untestable(
            "a hook changed the call on purpose, and the recording does not hold what it made of the result"
        )
    masks = Masks(call.run)
    for each in call.run.tool_calls:
        only_cut = each is call and (what is _Missing.CUT_TEXT or call.modified)
        views: list[Content] = [
            _joined(_texts_of(view.result)) for view in (each.ran, each.recorded) if view and view.result
        ]
        views = views or [child.answer.content for child in each.children[:1] if child.answer]
        for source, shown in pairwise([*views, each.shown.content if each.shown else None]):
            masks.learn(source, shown, any_change=only_cut)
    for agent in call.run.agents:
        if agent.input and agent.requests:
            masks.learn(agent.input, text_of([each for each in agent.requests[0].history if each.role == "user"][-1:]))
    already_sent = text_of(request.history)
    masked = [masks.applied_to(str(piece), already_sent) for piece in pieces if piece]
    if None in masked:
        raise Untestable(
            "the harness masks words such as names, and the text that the model was not shown may hold more of them"
        )
    return "\n".join(map(str, masked))


def _require_text(contents: Iterable[Content]) -> None:
    if not all(isinstance(each, str) for each in contents):
        raise Untestable("the text was not recorded, since content was off")


def _joined(pieces: list[Content]) -> str:
    _require_text(pieces)
    return "\n".join(str(each) for each in pieces if each)


def _request_of(finding: Finding) -> ModelCall:
    if not isinstance(request := subject_of(finding), ModelCall):
        raise Untestable("it names no request")
    return request


def _with_lost_messages(finding: Finding) -> Counterfactual:
    request = _request_of(finding)
    previous, now = request.previous, list(request.history)
    if previous is None:
        raise Untestable("the lost message was never sent, so the recording does not hold it")
    held, reply = set(previous.history), Message("assistant", previous.reply)
    fresh = [each for each in now if each not in held]
    instructions = [each for each in now if each.role == "system"]
    earlier = [each for each in previous.history if each.role != "system" or not instructions]
    # What stands before the model's last reply only took the place of what was lost.
    first_new = next((at for at, each in enumerate(fresh) if each.role == "assistant"), None)
    newest = [reply, *fresh] if first_new is None and previous.reply else fresh[first_new:]
    messages = [*instructions, *earlier, *(each for each in newest if each.role != "system")]
    return Counterfactual(request, _with_later_masks(messages, request), "with the lost messages")


def _with_later_masks(messages: list[Message], request: ModelCall) -> list[Message]:
    """Mask in the restored messages what the harness has masked since it first sent them."""
    masks = Masks(request.run)
    earlier = [*request.dropped, Message("assistant", request.previous.reply if request.previous else ())]
    for new in parts_of(request.added, PartType.TEXT, PartType.TOOL_CALL, PartType.TOOL_RESULT):
        olds = [str(old.content) for old in parts_of(earlier, new.type) if old.id == new.id]
        olds.sort(key=lambda old: abs(len(old) - len(str(new.content))))
        for old in olds[:_MOST_ORIGINALS]:
            masks.learn(old, new.content)

    def masked(part: Part) -> Part:
        return replace(part, content=masks.reapplied_to(part.content)) if isinstance(part.content, str) else part

    held = set(request.history)
    return [each if each in held else Message(each.role, tuple(map(masked, each.parts))) for each in messages]


def _without_repeats(finding: Finding) -> Counterfactual:
    request = _request_of(finding)
    *earlier, last = request.history
    messages = [*dict.fromkeys(earlier), last]
    for at, message in enumerate(messages):
        if message.role == "system":
            paragraphs = (each for part in parts_of([message], PartType.TEXT) for each in str(part.content).split("\n"))
            messages[at] = text_message("system", "\n".join(dict.fromkeys(paragraphs)))
    return Counterfactual(request, messages, "with each message once")


_MISSING: Final = {
    "context/truncation-disclosed": _Missing.CUT_TEXT,
    "context/truncation-accurate": _Missing.CUT_TEXT,
    "context/truncation-recoverable": _Missing.CUT_TEXT,
    "execution/exit-status-shown": _Missing.STATUS,
    "execution/signal-shown": _Missing.STATUS,
    "execution/status-consistent": _Missing.STATUS,
    "execution/timeout-honest": _Missing.STATUS,
    "execution/stderr-shown": _Missing.CAUSE,
    "lifecycle/child-failure-shown": _Missing.CAUSE,
    "lifecycle/child-result-delivered": _Missing.RESULT,
    "observability/error-cause-shown": _Missing.CAUSE,
    "observability/error-flag-shown": _Missing.STATUS,
    "tools/call-answered": _Missing.RESULT,
    "tools/result-faithful": _Missing.RESULT,
}
_LOST_MESSAGES: Final = (
    "context/compaction-faithful",
    "context/history-retained",
    "context/instructions-retained",
    "context/resume-faithful",
    "context/summary-sound",
    "context/turns-retained",
)
_BUILDERS: Final[dict[str, Callable[[Finding], Counterfactual]]] = {
    **{criterion: partial(_with_true_result, what=what) for criterion, what in _MISSING.items()},
    **dict.fromkeys(_LOST_MESSAGES, _with_lost_messages),
    "context/nothing-repeated": _without_repeats,
}
