"""Finds what a request lost of the previous request's history, and what stands in its place."""

from collections.abc import Iterable, Iterator
from typing import Final

from msgspec import Struct

from harnesstrace.align.diff.compare import align, text_around
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import Disclosure, wording_of
from harnesstrace.runs.model.arguments import same_arguments
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import Content, Message, Part, PartType, parts_of

_CONTENT_TYPES: Final = (PartType.TEXT, PartType.TOOL_CALL, PartType.TOOL_RESULT)
_SAME_PROMPT: Final = 0.7
"""Two system prompts that share less than this belong to two agents."""


class Edit(Struct, frozen=True):
    lost: list[Message]
    """One for each part that is gone, system prompts aside."""
    notes: list[Content]
    """The harness's new text where the lost parts were: a marker or a summary."""
    says: Disclosure
    """Whether the request tells of the removal."""

    @property
    def unseen(self) -> bool:
        """The dump does not hold the texts that would tell a change from a loss."""
        return any(not isinstance(message.parts[0].content, str) for message in self.lost)


def edit_of(request: ModelCall) -> Edit | None:
    return _edits(request.run).get(request) if request.dropped else None


def text_of(messages: Iterable[Message]) -> str:
    parts = parts_of(messages, *_CONTENT_TYPES, PartType.COMPACTION)
    return "\n".join(part.content for part in parts if isinstance(part.content, str))


def changed_hands(request: ModelCall) -> bool:
    """Tell whether another agent, with another prompt, took the conversation over at this request."""
    previous = request.previous
    if previous is None or not (request.dropped or request.agent.handoffs):
        return False
    if any(previous.start <= step.start <= request.start for step in request.agent.handoffs):
        return True
    old, new = ([m for m in messages if m.role == "system"] for messages in (request.dropped, request.added))
    if old and (previous.tools or {}).keys() != (request.tools or {}).keys():
        return True
    shorter, longer = sorted((text_of(old), text_of(new)), key=len)
    if not old or not new or not shorter:
        return False
    found = align(shorter, longer)
    unchanged = found.kept - sum(len(each.before) for each in found.changed)
    return not found.whole and unchanged < _SAME_PROMPT * len(shorter)


@once
def _edits(run: Run) -> dict[ModelCall, Edit]:
    found: dict[ModelCall, Edit] = {}
    for requests in run.conversations:
        standing: dict[Content, Disclosure] = {}  # The notes of earlier edits that are still there.
        for request in requests:
            for part in parts_of(request.dropped, *_CONTENT_TYPES) if standing else ():
                standing.pop(part.content, None)
            if lost := _lost(request):
                found[request] = _edit(request, lost, standing)
    return found


def _lost(request: ModelCall) -> list[Message]:
    previous = request.previous
    if previous is None or not request.dropped or request.partial or previous.partial:
        return []
    new = list(parts_of(request.added, *_CONTENT_TYPES))
    same, text = {part.content for part in new}, text_of(request.added)
    return [
        Message(message.role, (part,))
        for message in request.dropped
        if message.role != "system" and not _is_one_off_reminder(message, previous)
        for part in message.parts
        if part.type in _CONTENT_TYPES and part.content not in same and not _is_kept(part, new, text)
    ]


def _is_one_off_reminder(message: Message, previous: ModelCall) -> bool:
    """Tell whether a message is a reminder that the harness put after the newest results, for one request only."""
    if message.role != "user" or any(part.type is not PartType.TEXT for part in message.parts):
        return False
    last = previous.history.between(len(previous.history) - 2, len(previous.history))
    return len(last) == 2 and last[1] == message and last[0].role in ("tool", "user")


def _is_kept(part: Part, new: list[Part], text: str) -> bool:
    if part.type is PartType.TOOL_CALL and any(same_arguments(part.content, other.content) for other in new):
        return True
    if not isinstance(part.content, str):
        return False
    same_id = (other for other in new if part.id and other.id == part.id and other.type is part.type)
    return contains(text, part.content) or any(align(part.content, other.content).whole for other in same_id)


def _edit(request: ModelCall, lost: list[Message], standing: dict[Content, Disclosure]) -> Edit:
    wording = wording_of(request.run)
    answers = set(standing.values())
    notes = []
    results = {part.content for part in parts_of(request.added, PartType.TOOL_RESULT, PartType.TOOL_CALL)}
    for content, own_text in _notes(request, lost):
        says = wording.read(own_text, "removal", "summary") if isinstance(content, str) else Disclosure.UNCLEAR
        if says is Disclosure.UNCLEAR and is_set_off(own_text) and str(len(request.dropped)) in words(own_text):
            says = Disclosure.YES  # It counts the messages, in whatever language.
        if says is not Disclosure.NO:
            notes.append(content)
            answers.add(says)
            if content not in results:  # A note inside a result speaks of that result alone.
                standing[content] = says
    if any(True for _ in parts_of(request.added, PartType.COMPACTION)):
        answers.add(Disclosure.YES)
    strongest = next((each for each in (Disclosure.YES, Disclosure.UNCLEAR) if each in answers), Disclosure.NO)
    return Edit(lost, notes, strongest)


def _notes(request: ModelCall, lost: list[Message]) -> Iterator[tuple[Content, str]]:
    """Yield the new parts that the harness wrote, each with the text that is its own.

    They stand before the model's last reply, or in the place of a lost part. After the reply, only text that is set
    off as a note is taken for the harness's: the rest may be a user's, and results are the tools'.
    """
    assert request.previous is not None
    earlier: dict[object, Content] = {
        (part.type, part.id): part.content for message in lost for part in message.parts if part.id
    }
    old_prompts = [part.content for part in parts_of([m for m in request.dropped if m.role == "system"], PartType.TEXT)]
    replied = False
    for message in request.added:
        for part in message.parts:
            content, text = part.content, str(part.content)
            if (part.type, part.id) in earlier:
                yield content, text_around(text, earlier[part.type, part.id])
            elif part.type is PartType.TOOL_CALL or (message.role == "assistant" and content == request.previous.text):
                replied = True
            elif part.type not in (PartType.TEXT, PartType.COMPACTION) or content == request.agent.input:
                continue
            elif message.role == "system":
                yield content, text_around(text, *old_prompts)
            elif not replied or is_set_off(text):
                yield content, text
