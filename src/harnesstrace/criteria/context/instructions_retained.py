from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Final, NamedTuple

from harnesstrace.align.diff.compare import align
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.edits import Edit, changed_hands, edit_of, text_of
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import may_not_open_turn, opens_turn
from harnesstrace.criteria.context.trims import both_sides, trim_of, was_summarised
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall, Run
from harnesstrace.wire.messages import Content, Message, PartType, joined, parts_of, size_of, text_message

_SUMMARY_SIZE: Final = 200
"""A note that is longer may retell the task."""


class _Rewrite(NamedTuple):
    """A request that dropped messages, and the instructions that had been given before it."""

    call: ModelCall
    instructions: dict[Content, None]


def _rewrites(run: Run) -> Iterator[_Rewrite]:
    for requests in run.conversations:
        if not any(request.dropped or request.partial for request in requests):
            continue
        instructions: dict[Content, None] = {}
        for request in requests:
            if request.previous and opens_turn(request) and not may_not_open_turn(request):
                instructions = {}
            if (
                request.previous
                and not request.carried
                and (request.dropped or request.partial)
                and not changed_hands(request)
            ):
                yield _Rewrite(request, instructions)
            for message in edit.lost if (edit := edit_of(request)) else ():
                instructions.pop(message.parts[0].content, None)
            instructions |= dict.fromkeys(_instructions_in(request))


def _instructions_in(request: ModelCall) -> list[Content]:
    texts = [part.content for part in parts_of([m for m in request.added if m.role == "user"], PartType.TEXT)]
    if (previous := request.previous) is None or opens_turn(request):
        plain = (text for text in reversed(texts) if not is_set_off(str(text)))
        if any(message.role == "assistant" for message in request.added):
            return list(islice(plain, 1)) or texts[-1:]
        return list(plain)[::-1] or texts
    # Without native tools, or with results that are not bound to calls, user text may be a tool's output.
    unbound = any(each.shown and not each.shown.has_call_id for each in previous.calls)
    if unbound or edit_of(request) or (request.agent.tool_calls and not request.tools) or not previous.reply:
        return []
    return [text for text in texts if not phrase("not_the_users").match(str(text))]


@criterion(
    "context/instructions-retained",
    Severity.HIGH,
    on=_rewrites,
    needs=View.SHOWN,
    yields_to=("context/resume-faithful", "context/summary-sound"),
)
def instructions_retained(rewrite: _Rewrite) -> Finding | None:
    """Trimming keeps the system prompt, the current task and the user's corrections to it, in order.

    They are the oldest messages, so a window that keeps the newest drops them first.

    Fix: pin the system prompt and the user's messages, and trim around them.
    """
    request, instructions = rewrite
    if prompt := _dropped_prompt(request):
        return failed("the system prompt was dropped", *both_sides(request, [prompt]))
    if (edit := edit_of(request)) is None:
        return None
    lost = [each for each in edit.lost if each.role == "user" and each.parts[0].content in instructions]
    if not lost:
        return _in_order(request, instructions)
    sides = both_sides(request, lost)
    if _may_be_retold(request, trim_of(request), lost):
        return unknown("an instruction was replaced by other words, which may or may not keep it", *sides)
    return failed("the task, or a revision of it, was trimmed away", *sides)


def _dropped_prompt(request: ModelCall) -> Message | None:
    prompt = request.dropped[0] if request.dropped else None
    if prompt is None or prompt.role != "system" or not request.tools:
        return None
    if any(message.role == "system" for message in request.history.between(0, 3)):
        return None
    text = readable_text(joined(part.content for part in prompt.parts), request.cite_request())
    return None if contains(text_of(request.added), text) else prompt


def _may_be_retold(request: ModelCall, edit: Edit, lost: list[Message]) -> bool:
    if was_summarised(request) or len(lost) == len(edit.lost):
        return True
    texts = (text_of([message]) for message in lost)
    return any(size_of(note) > _SUMMARY_SIZE for note in edit.notes) or all(
        any(align(text, note).kept > len(text) / 2 for note in edit.notes) for text in texts
    )


def _in_order(request: ModelCall, instructions: dict[Content, None]) -> Finding:
    if len(instructions) < 2:
        return passed()
    now = Counter(part.content for part in parts_of(request.history, PartType.TEXT) if part.content in instructions)
    single = [text for text, count in now.items() if count == 1]
    before = [text for text in instructions if now[text] == 1]
    if single == before:
        return passed()
    sides = both_sides(request, [text_message("user", text) for text in before])
    return failed("trimming changed the order of the instructions", *sides)
