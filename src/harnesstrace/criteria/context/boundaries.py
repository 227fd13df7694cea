"""What crosses from one conversation to another: on resume, and between subagents."""

from collections import Counter
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import asked_text, changed_hands, really_ran, text_of
from harnesstrace.runs.calls import ModelCall, ToolCall
from harnesstrace.runs.evidence import View
from harnesstrace.runs.fidelity import Fate
from harnesstrace.runs.texts import holds
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.wire.messages import Content, Message, PartType, parts_of, size_of

_DISTINCTIVE = 12
_RECENT = 40


@criterion("context/resume-faithful", severity=Severity.HIGH, yields_to=("context/history-valid",))
def resume_faithful(run: Run) -> Iterator[Finding]:
    """A resumed conversation has its earlier messages once, with their roles and order, and no foreign ones.

    Work that is missing from the resumed history is done again, or denied.

    Fix: save each message as it is made, interrupted calls too, under the conversation's own key.
    """
    if not (resumed := [call for call in run.model_calls if call.resumed]):
        return
    authors = {call.text: call for call in run.model_calls if size_of(call.text) >= _DISTINCTIVE and not call.side}
    for call in resumed:
        previous = call.previous
        if previous is None or changed_hands(call):
            continue
        if call.partial or previous.partial:
            yield unknown("the dump does not hold whole requests")
        elif call.edit and call.edit.marked:
            yield passed()
        elif call.edit and call.edit.unseen:
            yield no_content(call.cite_request())
        elif (found := _fault_on_resume(call, previous, authors)) is None:
            yield passed()
        elif call.agent.conversation_id or call.agent.resumes:
            yield found
        else:
            yield unknown("the history changed between two calls that may not be one conversation", *found.sources)


def _fault_on_resume(call: ModelCall, previous: ModelCall, authors: dict[Content, ModelCall]) -> Finding | None:
    now = call.cite_request(list(call.history)[-12:])
    if call.edit:
        return failed(
            "earlier messages are missing after the resume", previous.cite_request(call.edit.lost), now, about=call
        )
    for each in previous.calls:
        if each.echo is None and each.fidelity and each.fidelity.fate is Fate.UNSEEN:
            return no_content(each)
        if any(ran.finished for ran in really_ran(each)) and each.echo is None and not _was_shown(each):
            return failed("a call that had run is missing after the resume", each, each.ran, now, about=(call, each))
    before, after = _spoken(list(previous.history)), _spoken(list(call.history))
    roles = {content: role for role, content in after}
    if any(roles.get(content, role) != role and (role, content) not in after for role, content in before):
        return failed("a message changed its role on resume", previous.cite_request(call.dropped), now, about=call)
    rest = iter(after)
    if not all(item in rest for item in before if item[1] in roles):
        return failed(
            "the messages changed their order on resume", previous.cite_request(list(previous.history)), now, about=call
        )
    # A user may say a thing twice, but an earlier reply can only be there once more if the model just gave it.
    spare = Counter(after) - Counter(before) - Counter(_spoken([Message("assistant", previous.reply)]))
    replies = [content for role, content in spare if role == "assistant"]
    if any(("assistant", content) in before or content == previous.text for content in replies):
        return failed("earlier messages are there twice after the resume", previous, now, about=call)
    for author in filter(None, map(authors.get, replies)):
        if (
            author.first is not call.first
            and author.start < call.start
            and author.agent.conversation_id != call.agent.conversation_id
        ):
            return failed("the resumed conversation holds another's messages", author, now, about=call)
    return None


def _was_shown(call: ToolCall) -> bool:
    """Where results come as text, any new message looks like one, so only its content tells."""
    return call.shown is not None and (call.shown.bound or call.fidelity is None or call.fidelity.fate is not Fate.LOST)


def _spoken(messages: list[Message]) -> list[tuple[str, Content]]:
    return [
        (message.role, f"{part.id} {part.name}" if part.type is PartType.TOOL_CALL else part.content)
        for message in messages
        if message.role != "system"
        for part in message.parts
        if part.type is PartType.TOOL_CALL or (part.type is PartType.TEXT and part.content)
    ]


@criterion("context/subagent-isolated", severity=Severity.HIGH)
def subagent_isolated(run: Run) -> Iterator[Finding]:
    """A child gets nothing of a sibling's that its parent did not hand it.

    A shared message list or memory lets one task's data steer another.

    Fix: start each child from a fresh list, and pass what it needs in its task.
    """
    for parent in run.agents:
        children = [child for child in parent.agents if child.is_child]
        if len(children) < 2:
            continue
        seen_by_parent = {part.content for call in parent.requests for message in call.added for part in message.parts}
        made: dict[Content, tuple[Agent, ModelCall]] = {}
        results: list[tuple[Agent, ModelCall, str]] = []
        for child in children:
            for call in child.requests:
                if size_of(call.text) >= _DISTINCTIVE:
                    made.setdefault(call.text, (child, call))
            if child.requests:
                yield _isolated(child, made, results[-_RECENT:], seen_by_parent)
            elif run.source:
                yield missing(View.SHOWN, child)
            for call in child.requests[1:]:
                for part in parts_of(call.added, PartType.TOOL_RESULT):
                    if size_of(part.content) >= _DISTINCTIVE:
                        made.setdefault(part.content, (child, call))
                        results.append((child, call, str(part.content)))


def _isolated(
    child: Agent,
    made: dict[Content, tuple[Agent, ModelCall]],
    results: list[tuple[Agent, ModelCall, str]],
    shared: set[Content],
) -> Finding:
    first = child.requests[0]
    opening = list(first.history)
    if first.partial:
        return unknown("the dump does not hold the child's whole request", child)
    handed = f"{child.input or ''}\n{asked_text(child.call) if child.call else ''}"
    text = text_of(opening)
    earlier = [p.content for m in opening if m.role == "assistant" or m.role == "tool" for p in m.parts]
    suspects = [(*made[content], content) for content in earlier if content in made]
    suspects += [
        (other, call, result) for other, call, result in results if result in text and result not in str(other.answer)
    ]
    for other, call, content in suspects:
        own_memory = (
            child.inner[-1].conversation_id is not None
            and other.inner[-1].conversation_id == child.inner[-1].conversation_id
        )
        if (
            other is child
            or own_memory
            or call.start > first.start
            or (content in shared and content != getattr(other.answer, "content", None))
        ):
            continue
        if not isinstance(content, str):
            return no_content(first.cite_request())
        if not holds(handed, content):
            return failed(
                "a child was sent a sibling's messages",
                call.cite_request() if content != call.text else call,
                first.cite_request(opening),
                about=child,
            )
    return passed() if text else no_content(first.cite_request())
