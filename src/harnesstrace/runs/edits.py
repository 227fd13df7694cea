"""What a request lost from the one before it, and what stands in its place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from harnesstrace.runs import signals
from harnesstrace.runs.arguments import same_arguments
from harnesstrace.runs.texts import folded
from harnesstrace.wire.messages import Content, Message, Part, PartType, parts_of

if TYPE_CHECKING:
    from harnesstrace.runs.calls import ModelCall

_SUBSTANCE: Final = (PartType.TEXT, PartType.TOOL_CALL, PartType.TOOL_RESULT)


@dataclass(frozen=True, slots=True)
class Edit:
    lost: list[Message]
    """One for each part that is gone, system prompts aside."""
    notes: list[Content]
    """New text where the lost parts were: a marker or a summary."""
    marked: bool

    @property
    def unseen(self) -> bool:
        """The dump does not hold the texts that would tell a change from a loss."""
        return any(not isinstance(message.parts[0].content, str) for message in self.lost)


def edit_of(call: ModelCall) -> Edit | None:
    previous = call.previous
    if previous is None or not call.dropped or call.partial or previous.partial:
        return None
    new = list(parts_of(call.added, *_SUBSTANCE))
    same = {part.content for part in new}
    text = folded("\n".join(part.content for part in new if isinstance(part.content, str)))
    lost = [
        Message(message.role, (part,))
        for message in call.dropped
        if message.role != "system" and not _is_passing(message, previous)
        for part in message.parts
        if part.type in _SUBSTANCE and part.content not in same and not _is_kept(part, new, text)
    ]
    if not lost:
        return None
    notes, later = _notes(call, previous, {message.parts[0].id for message in lost} - {None})
    opening = call.first.added
    standing = [
        part.content for part in parts_of([m for m in call.history.between(0, 4) if m not in opening], PartType.TEXT)
    ]
    said = [text for text in (*notes, *later, *standing) if isinstance(text, str)]
    marked = any(map(signals.REMOVAL.search, said)) or any(True for _ in parts_of(call.added, PartType.COMPACTION))
    return Edit(lost, notes, marked)


def _is_passing(message: Message, previous: ModelCall) -> bool:
    """A reminder that a harness puts after the newest results, for one request only."""
    if message.role != "user" or any(part.type is not PartType.TEXT for part in message.parts):
        return False
    last = previous.history.between(len(previous.history) - 2, len(previous.history))
    return len(last) == 2 and last[1] == message and last[0].role in ("tool", "user")


def _is_kept(part: Part, new: list[Part], text: str) -> bool:
    if part.type is PartType.TOOL_CALL and any(same_arguments(part.content, other.content) for other in new):
        return True
    return isinstance(part.content, str) and folded(part.content) in text


def _notes(call: ModelCall, previous: ModelCall, lost_ids: set[str | None]) -> tuple[list[Content], list[Content]]:
    """The new texts before the model's last reply, and those after it, which may be the user's."""
    before: list[Content] = []
    after: list[Content] = []
    replied = False
    old_system = [p.content for p in parts_of([m for m in call.dropped if m.role == "system"], PartType.TEXT)]
    for message in call.added:
        for part in message.parts:
            content = part.content
            if part.id in lost_ids:
                before.append(content)
            elif part.type is PartType.TOOL_CALL or (message.role == "assistant" and content == previous.text):
                replied = True
            elif part.type in (PartType.TEXT, PartType.COMPACTION):
                for old in old_system if message.role == "system" and isinstance(content, str) else ():
                    content = str(content).replace(str(old), "")
                (after if replied else before).append(content)
    return [note for note in before if note], after
