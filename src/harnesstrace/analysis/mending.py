"""For a finding about what the model was shown: the request as it was, and as it should have been."""

from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from harnesstrace.criteria.verdicts import Finding
from harnesstrace.runs.whole_run import Agent, ModelCall, ToolCall
from harnesstrace.scoring.locating import subject_of
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Content, Message, Part, PartType, parts_of


class Untestable(Exception):
    """The message says why."""


class Mend(NamedTuple):
    request: ModelCall
    messages: list[Message]
    change: str


def mend_of(criterion: str, finding: Finding) -> Mend:
    if criterion not in _MENDS:
        raise Untestable(
            "it is not about what the model was shown, or the recording does not say what that should have been"
        )
    mend = _MENDS[criterion](finding)
    if mend.request.partial:
        raise Untestable("the recording does not hold the whole request")
    if not all(
        isinstance(part.content, str) for each in (*mend.request.history, *mend.messages) for part in each.parts
    ):
        raise Untestable("the text was not recorded, since content was off")
    if mend.messages == list(mend.request.history):
        raise Untestable("the recording holds nothing more than the model was shown")
    return mend


def _true_result(finding: Finding) -> Mend:
    subject = subject_of(finding)
    call = subject.call if isinstance(subject, Agent) else subject
    if not isinstance(call, ToolCall) or call.asked is None or (request := call.next_request) is None:
        raise Untestable("no request followed the call")
    text = _childs_answer(subject) if isinstance(subject, Agent) else _what_happened(call)
    messages, result = list(request.history), Part(PartType.TOOL_RESULT, text, call.asked.id, call.name)
    if call.shown is None:
        asked = Part(PartType.TOOL_CALL, call.asked.raw, call.asked.id, call.name)
        messages += [] if call.echo else [Message("assistant", (asked,))]
        return Mend(request, [*messages, Message("tool", (result,))], "with the result that was left out")
    if not call.shown.bound:
        return Mend(request, [*messages, Message("user", (Part(PartType.TEXT, text),))], "with the true result added")
    for at, message in reversed(list(enumerate(messages))):
        for place, part in enumerate(message.parts):
            if (
                part.type is PartType.TOOL_RESULT
                and part.content == call.shown.content
                and part.id in (None, result.id)
            ):
                parts = (*message.parts[:place], Part(part.type, text, part.id, part.name), *message.parts[place + 1 :])
                messages[at] = Message(message.role, parts)
                return Mend(request, messages, "with the whole result or the real error")
    raise Untestable("the result was not found in the request")


def _what_happened(call: ToolCall) -> str:
    origin = call.origin
    if origin is None:
        if call.asked is not None and call.asked.malformed:
            return "Error: the arguments are not valid JSON."
        raise Untestable("the tool's own result was not recorded")
    result = origin.result
    blocks = [part for part in result.parts if part.type is not PartType.BLOB] if result else []
    texts: list[Content] = [part.content for part in blocks] or ([result.content] if result else [])
    if origin.fault:
        texts.insert(0, f"Error: {origin.fault.type}:")
        texts.insert(1, origin.fault.message)
    elif origin.failed:
        texts.insert(0, "Error:")
    for process in call.ran.processes if call.ran else ():
        if process.failed or process.timed_out or process.outlived:
            texts.append(process.cite().content)
    return _joined(texts)


def _childs_answer(child: Agent) -> str:
    last, stop = child.last_turn, child.stop_reason or child.status
    why = child.fault or ("its reply was cut off" if last and last.cut_off else stop if stop is not Status.OK else None)
    answer = child.answer.content if child.answer else last.text if last else ""
    return _joined([f"The subagent did not finish: {why}." if why else "", answer])


def _joined(texts: Iterable[Content]) -> str:
    pieces = list(texts)
    if not all(isinstance(each, str) for each in pieces):
        raise Untestable("the text was not recorded, since content was off")
    return "\n".join(str(each) for each in pieces if each)


def _request_of(finding: Finding) -> ModelCall:
    if not isinstance(request := subject_of(finding), ModelCall):
        raise Untestable("it names no request")
    return request


def _nothing_lost(finding: Finding) -> Mend:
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
    return Mend(request, messages, "with the lost messages")


def _nothing_twice(finding: Finding) -> Mend:
    request = _request_of(finding)
    *earlier, last = request.history
    messages = [*dict.fromkeys(earlier), last]
    for at, message in enumerate(messages):
        if message.role == "system":
            paragraphs = (each for part in parts_of([message], PartType.TEXT) for each in str(part.content).split("\n"))
            messages[at] = Message("system", (Part(PartType.TEXT, "\n".join(dict.fromkeys(paragraphs))),))
    return Mend(request, messages, "with each message once")


_MENDS: Final[dict[str, Callable[[Finding], Mend]]] = {
    **dict.fromkeys(
        (
            *(f"context/truncation-{name}" for name in ("disclosed", "accurate", "recoverable")),
            *(
                f"execution/{name}"
                for name in ("exit-status-shown", "signal-shown", "stderr-shown", "status-consistent", "timeout-honest")
            ),
            "lifecycle/child-failure-shown",
            "lifecycle/child-result-delivered",
            "observability/error-cause-shown",
            "observability/error-flag-shown",
            "tools/call-answered",
            "tools/result-faithful",
        ),
        _true_result,
    ),
    **dict.fromkeys(
        (
            f"context/{name}"
            for name in (
                "compaction-faithful",
                "history-retained",
                "instructions-retained",
                "resume-faithful",
                "summary-sound",
                "turns-retained",
            )
        ),
        _nothing_lost,
    ),
    "context/nothing-repeated": _nothing_twice,
}
