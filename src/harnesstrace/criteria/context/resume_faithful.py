from collections import Counter
from collections.abc import Iterable

from harnesstrace.align.alignment import Fate
from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.edits import changed_hands, edit_of
from harnesstrace.align.matching import ANCHOR
from harnesstrace.align.scalars import is_set_off
from harnesstrace.align.wording import Says
from harnesstrace.criteria.call_facts import really_ran
from harnesstrace.criteria.context.trims import trim_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.seeing import NotSeen, seen
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unknown
from harnesstrace.runs.caching import once
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.whole_run import ModelCall, Run
from harnesstrace.wire.messages import Content, Message, PartType, size_of


def _was_resumed(request: ModelCall) -> bool:
    return request.resumed and not changed_hands(request)


@criterion(
    "context/resume-faithful",
    Severity.HIGH,
    on=ModelCall,
    when=_was_resumed,
    needs=View.SHOWN,
    yields_to=("context/history-valid",),
)
def resume_faithful(request: ModelCall) -> Finding:
    """A resumed conversation has its earlier messages once, with their roles and order, and no foreign ones.

    Work that is missing from the resumed history is done again, or denied.

    Fix: save each message as it is made, interrupted calls too, under the conversation's own key.
    """
    previous = seen(request.previous, View.SHOWN)
    now = request.cite_request(request.history.between(max(0, len(request.history) - 12), len(request.history)))
    if edit_of(request) is None:
        fault = (
            _lost_call(request, previous, now)
            or _disorder(request, previous, now)
            or _stray_reply(request, previous, now)
        )
    elif (edit := trim_of(request)).says is Says.SO:
        fault = None
    else:
        fault = failed("earlier messages are missing after the resume", previous.cite_request(edit.lost), now)
        if edit.says is Says.UNCLEAR and any(is_set_off(str(note)) for note in edit.notes):
            return unknown("it is unclear whether the new text tells of the missing messages", *fault.sources)
    if fault is None:
        return passed()
    if request.agent.conversation_id or request.agent.resumes:
        return fault
    return unknown("the history changed between two calls that may not be one conversation", *fault.sources)


def _lost_call(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    for call in previous.calls:
        if call.echo is not None or not any(ran.finished for ran in really_ran(call)):
            continue
        found = result_alignment(call)
        if found is not None and found.fate is Fate.UNSEEN:
            raise NotSeen(no_content(call))
        # Where results come as text, any new message looks like one, so only its content tells.
        if call.shown is None or not (call.shown.bound or found is None or found.fate is not Fate.REPLACED):
            return failed("a call that had run is missing after the resume", call, call.ran, now, about=(request, call))
    return None


def _disorder(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    before, after = _spoken(previous.history), _spoken(request.history)
    roles, present = {content: role for role, content in after}, set(after)
    if any(content in roles and (role, content) not in present for role, content in before):
        return failed("a message changed its role on resume", previous.cite_request(request.dropped), now)
    rest = iter(after)
    if not all(item in rest for item in before if item[1] in roles):
        return failed("the messages changed their order on resume", previous.cite_request(list(previous.history)), now)
    return None


def _stray_reply(request: ModelCall, previous: ModelCall, now: Citation) -> Finding | None:
    """A user may say a thing twice, but a reply can only be there once more if the model just gave it."""
    before = Counter(_spoken([*previous.history, Message("assistant", previous.reply)]))
    replies = [content for role, content in Counter(_spoken(request.history)) - before if role == "assistant"]
    if any(("assistant", content) in before for content in replies):
        return failed("earlier messages are there twice after the resume", previous, now)
    for author in filter(None, map(_authors(request.run).get, replies)):
        is_another = author.first is not request.first and author.agent.conversation_id != request.agent.conversation_id
        if is_another and author.start < request.start:
            return failed("the resumed conversation holds another's messages", author, now)
    return None


@once
def _authors(run: Run) -> dict[Content, ModelCall]:
    return {call.text: call for call in run.model_calls if size_of(call.text) >= ANCHOR and not call.side}


def _spoken(messages: Iterable[Message]) -> list[tuple[str, Content]]:
    return [
        (message.role, f"{part.id} {part.name}" if part.type is PartType.TOOL_CALL else part.content)
        for message in messages
        if message.role != "system"
        for part in message.parts
        if part.type is PartType.TOOL_CALL or (part.type is PartType.TEXT and part.content)
    ]
