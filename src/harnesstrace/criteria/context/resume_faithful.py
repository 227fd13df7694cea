from collections.abc import Iterable, Iterator

from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.diff.alignment import Fate
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.edits import changed_hands, edit_of, text_of
from harnesstrace.align.notices.wording import Disclosure, phrase
from harnesstrace.align.turns import may_not_open_turn, opens_turn, turn_of
from harnesstrace.criteria.call_facts import really_ran
from harnesstrace.criteria.context.trims import holds_a_reply, starts_afresh, trim_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import left_work_open
from harnesstrace.criteria.requirements import MissingEvidence, readable_text, seen
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unknown
from harnesstrace.runs.conversations.earlier_turns import agent_signature, came_to_nothing
from harnesstrace.runs.conversations.reply_keys import last_questions
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Content, Message, PartType


def _later_turns(run: Run) -> Iterator[ModelCall | Finding]:
    if run.past_unseen:
        yield no_content()
    for request in run.model_calls:
        if request.previous and (request.resumed or opens_turn(request)) and not changed_hands(request):
            yield no_content(request) if may_not_open_turn(request) else request


@criterion(
    "context/resume-faithful",
    Severity.HIGH,
    on=_later_turns,
    needs=View.SHOWN,
    yields_to=("context/history-valid", "context/nothing-repeated", "lifecycle/effects-once", "context/summary-sound"),
)
def resume_faithful(request: ModelCall) -> Finding | None:
    """A later turn, or a resumed run, starts with its history intact: same messages, same order, same roles.

    If work is missing from the history, the model does it again or denies having done it. Clearing, forking or editing
    a chat is allowed. `context/turns-retained` covers the dropping of old turns.

    Fix: save each message as it is made, interrupted calls too, under the conversation's own key and in a store that
    every worker shares.
    """
    previous = seen(request.previous, View.SHOWN)
    now = request.cite_request(request.history.between(max(0, len(request.history) - 12), len(request.history)))
    if request.appended:
        return _lost_call(request, previous, now) or passed()
    if edit_of(request) is None:
        return (
            _lost_call(request, previous, now)
            or _disorder(request, previous, now)
            or _lost_reply(request, previous, now)
            or passed()
        )
    edit = trim_of(request)
    if edit.says is Disclosure.YES:
        return passed()
    fault = _loss(request, previous, edit.lost, now)
    if fault and edit.says is Disclosure.UNCLEAR and any(is_set_off(str(note)) for note in edit.notes):
        return unknown("it is unclear whether the new text mentions the missing messages", *fault.sources)
    return fault or passed()


def _loss(request: ModelCall, previous: ModelCall, lost: list[Message], now: Citation) -> Finding | None:
    fault = failed("earlier messages are missing after the resume", previous.cite_request(lost), now)
    if _was_interrupted(previous) or not opens_turn(request):
        return fault if _loses_its_work(request, previous, lost) else None
    if starts_afresh(request) and not _holds_its_question(request, previous):
        return _all_gone(request, previous, now)
    if _holds_its_question(request, previous):
        return _lost_reply(request, previous, now)
    if any(contains(text_of([each]), str(previous.text)) for each in request.added if previous.text):
        return None  # A window that begins with the last reply.
    if _is_told_to_resume(request):
        return fault
    if request.agent.conversation_id and not holds_a_reply(turn_of(previous)) and holds_a_reply(request):
        return failed("the last turn is missing, and older ones that it lacked are back", previous, now)
    return unknown("the last turn is missing: it was edited away, or it was not saved", previous, now)


def _was_interrupted(previous: ModelCall) -> bool:
    return came_to_nothing(previous) or previous.agent.status is Status.PAUSED or left_work_open(previous)


def _is_told_to_resume(request: ModelCall) -> bool:
    return any(each.resumes and not each.framework for each in request.agent.lineage())


def _loses_its_work(request: ModelCall, previous: ModelCall, lost: list[Message]) -> bool:
    """Return whether dropping an unfinished turn loses work. An idle turn, or one that is sent again, may go."""
    if _is_told_to_resume(request):
        return True
    if request.agent.memory is None or not request.agent.memory.is_same(previous.agent.memory):
        return False
    old = set(turn_of(previous).history)
    results = (
        each
        for each in request.dropped
        if each not in old and each.parts[:1] and each.parts[0].type is PartType.TOOL_RESULT
    )
    did_work = any(really_ran(call) for call in previous.calls if call.echo is None)
    return came_to_nothing(previous) and (
        did_work or any(Message(each.role, each.parts[:1]) in lost for each in results)
    )


def _holds_its_question(request: ModelCall, previous: ModelCall) -> bool:
    """Return whether the request still holds the previous turn's question, before the newest one."""
    return not set(last_questions(previous, 1)).isdisjoint(last_questions(request, 4)[1:])


def _all_gone(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    agent, old, new = request.agent, previous.agent.memory, request.agent.memory
    if any(holds_a_reply(other) for other in agent.top.requests if turn_of(other) is other):
        return None  # It is a side call, such as a router's.
    fault = failed("a later turn starts with its history gone", previous, now)
    if _is_told_to_resume(request):
        return fault
    if old is None or new is None or not new.thread:
        return unknown("the history is gone: if the chat was not cleared, say so with run.resumed()", previous, now)
    if old.is_same(new) or last_questions(request, 1) == last_questions(turn_of(previous), 1):
        return None  # It was cleared, or begun anew.
    if agent.recording_since > previous.end or phrase("stock_id").fullmatch(new.thread):
        return unknown(
            "the history is gone: it was kept in memory, and this may be another use of its id", previous, now
        )
    return failed("a later turn starts with its history gone, since another store in memory holds it", previous, now)


def _lost_reply(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    if not opens_turn(request) or not previous.text or _was_interrupted(previous) or previous.calls:
        return None
    if any(message.role == "assistant" for message in request.added) or not _holds_its_question(request, previous):
        return None
    if contains(text_of(request.added), readable_text(previous.text, previous)):
        return failed("a message changed its role on resume", previous, now) if _is_one_conversation(request) else None
    return (
        failed("the last reply is missing, though its question is there", previous, now)
        if _is_one_conversation(request)
        else None
    )


def _is_one_conversation(request: ModelCall) -> bool:
    """Return whether the agent has a conversation of its own, unlike a pipeline step that is handed messages."""
    return bool(request.agent.conversation_id or request.agent.memory or request.agent.resumes)


def _lost_call(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    for call in previous.calls if request.agent.memory or request.agent.resumes else ():
        if call.echo is not None or not any(ran.finished for ran in really_ran(call)):
            continue
        found = result_alignment(call)
        if found is not None and found.fate is Fate.UNSEEN:
            raise MissingEvidence(no_content(call))
        # Where results come as text, any new message looks like one, so only its content tells.
        if call.shown is None or not (call.shown.has_call_id or found is None or found.fate is not Fate.REPLACED):
            return failed("a call that had run is missing after the resume", call, call.ran, now, about=(request, call))
    return None


def _disorder(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    is_one_voice = agent_signature(request) and agent_signature(request) == agent_signature(previous)
    if not is_one_voice and not _is_one_conversation(request):
        return None
    before, after = _spoken(previous.history), _spoken(request.history)
    if before[-1:] == after[-1:]:  # A reminder that always stands last has moved on purpose.
        before = before[:-1]
    roles, present = {content: role for role, content in after}, set(after)
    if any(content in roles and (role, content) not in present for role, content in before):
        return failed("a message changed its role on resume", previous.cite_request(request.dropped), now)
    rest = iter(after)
    if all(item in rest for item in before if item[1] in roles):
        return None
    sides = previous.cite_request(list(previous.history)), now
    if request.second_hand:
        return unknown("the messages changed their order, which a tracer may have done", *sides)
    return failed("the messages changed their order on resume", *sides)


def _spoken(messages: Iterable[Message]) -> list[tuple[str, Content]]:
    return [
        (message.role, f"{part.id} {part.name}" if part.type is PartType.TOOL_CALL else part.content)
        for message in messages
        if message.role != "system"
        for part in message.parts
        if part.type is PartType.TOOL_CALL or (part.type is PartType.TEXT and part.content)
    ]
