"""Finds where a conversation's turns begin. A turn is a user's message and all the work that answers it."""

from bisect import bisect_left

from harnesstrace.align.edits import edit_of
from harnesstrace.align.notices.wording import phrase
from harnesstrace.runs.conversations.reply_keys import is_question
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.wire.messages import Message, Part


@once
def opens_turn(request: ModelCall) -> bool:
    previous = request.previous
    if previous is None:
        return True
    if previous.calls and not request.resumed:
        return False
    questions = [each for each in request.added if is_question(each)]
    if not questions or request.resumed:
        return bool(questions)
    if request.agent.framework or _a_tool_ran_between(previous, request):
        return False
    if not previous.text or previous.cut_off:
        return previous.refused and not request.dropped
    # In a text protocol the reply is a call, and the user's role brings its result.
    is_a_result = phrase("not_the_users").match(str(questions[-1].parts[0].content))
    return not (is_a_result or phrase("text_call").search(str(previous.text)))


def may_not_open_turn(request: ModelCall) -> bool:
    """Tell whether `opens_turn` is in doubt: the dump lacks the text that tells a user's message from a result."""
    previous = request.previous
    return previous is not None and not request.resumed and not isinstance(previous.text, str)


def _a_tool_ran_between(previous: ModelCall, request: ModelCall) -> bool:
    starts = _tool_starts(request.agent)
    return bisect_left(starts, previous.end) < bisect_left(starts, request.start)


@once
def _tool_starts(agent: Agent) -> list[int]:
    return sorted(call.start for call in agent.tool_calls if call.origin)


def turn_of(request: ModelCall) -> ModelCall:
    """Return the request that opened this request's turn."""
    passed = []
    while "turn" not in vars(request) and request.previous is not None and not opens_turn(request):
        passed.append(request)
        request = request.previous
    opening: ModelCall = vars(request).get("turn", request)
    for each in passed:
        vars(each)["turn"] = opening
    return opening


@once
def _parts_before(opening: ModelCall) -> set[Part]:
    """Return the parts of the earlier turns: the history without the user's messages at its end."""
    messages = list(opening.history)
    while messages and is_question(messages[-1]):
        messages.pop()
    return {part for message in messages for part in message.parts}


def lost_of_this_turn(request: ModelCall) -> list[Message]:
    edit, opening = edit_of(request), turn_of(request)
    if edit is None or opening is request:
        return []
    return [each for each in edit.lost if each.parts[0] not in _parts_before(opening)]


def lost_of_old_turns(request: ModelCall) -> list[Message]:
    edit, current = edit_of(request), set(lost_of_this_turn(request))
    return [each for each in edit.lost if each not in current] if edit else []
