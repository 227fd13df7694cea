"""The one table of the ways in which an invariant can be violated, with the criterion that reports each."""

from enum import Enum

from msgspec import Struct

from harnesstrace.provenance.items import Edge, Hop
from harnesstrace.runs.model.evidence import Citable
from harnesstrace.runs.model.run import Agent, ModelCall


class End(Enum):
    """How a violation is reported if no allowance speaks for it."""

    FINDING = "a finding"
    ADVICE = "advice"
    UNEXPLAINED = "an unexplained difference"


_HISTORY, _INSTRUCTIONS = "context/history-retained", "context/instructions-retained"
_RESUME, _TURNS, _REPEATED = "context/resume-faithful", "context/turns-retained", "context/nothing-repeated"
_TRUTHFUL, _RESULT, _ROLES = "observability/history-truthful", "tools/result-faithful", "governance/roles-preserved"
_ANSWER, _USED, _ISOLATED = "lifecycle/answer-faithful", "lifecycle/reply-used", "governance/session-isolated"
_ADVICE, _UNEXPLAINED = End.ADVICE, End.UNEXPLAINED


class Breach(Enum):
    def __init__(self, criterion: str, message: str, end: End = End.FINDING) -> None:
        self.criterion, self.message, self.end = criterion, message, end

    # Delivered: an item reaches its consumer, and stays.
    PROMPT_LOST = _INSTRUCTIONS, "the system prompt was dropped"
    TASK_LOST = _INSTRUCTIONS, "the task, or a revision of it, was trimmed away"
    STEP_LOST = _HISTORY, "{count} earlier messages were removed without a mark"
    NOTE_LOST = _HISTORY, "text in the user's role was removed without a mark", _UNEXPLAINED
    REPLY_LOST = _HISTORY, "the model's reply is not in the next request", _UNEXPLAINED
    COMMENT_LOST = _HISTORY, "what the model said beside its calls is not in the next request", _ADVICE
    OLD_TURNS_LOST = _TURNS, "old turns were dropped without a mark", _ADVICE
    OLD_CALLS_LOST = _TURNS, "the tool calls of old turns were dropped without a mark", _ADVICE
    WORK_LOST = _RESUME, "earlier messages are missing after the resume"
    CALL_LOST = _RESUME, "a call that had run is missing after the resume"
    HISTORY_LOST = _RESUME, "a later turn starts with its history gone"
    HISTORY_ELSEWHERE = _RESUME, "a later turn starts with its history gone, since another store in memory holds it"
    LAST_TURN_LOST = _RESUME, "the last turn is missing"
    TURNS_ALTERNATE = _RESUME, "the last turn is missing, and older ones that it lacked are back"
    LAST_REPLY_LOST = _RESUME, "the last reply is missing, though its question is there"
    LAST_QUESTION_LOST = _RESUME, "the last question is missing, though its reply is there"
    STORED_LOST = _RESUME, "earlier messages that the session was given are missing, and nothing edited or limited it"
    ANSWER_LOST = _ANSWER, "the model's answer was not returned: the caller got nothing"
    REPLY_PASSED_OVER = _USED, "the model had answered, but was asked again with nothing new"
    REPLY_UNUSED = _USED, "a reply is in no later request, in no call and not in the answer", _UNEXPLAINED
    LAST_REPLY_UNUSED = _ANSWER, "the answer was worked on once more, but the earlier text was returned", _UNEXPLAINED

    # Unchanged: every edge aligns whole.
    PROMPT_CHANGED = _INSTRUCTIONS, "a part of the system prompt was removed or rewritten", _UNEXPLAINED
    NOTE_CHANGED = _TRUTHFUL, "an earlier message in the user's role was changed", _UNEXPLAINED
    REPLY_CHANGED = _TRUTHFUL, "the history shows the model other words than it said", _UNEXPLAINED
    CALL_CHANGED = _TRUTHFUL, "the history shows the model another call than it made"
    RESULT_CHANGED = _RESULT, "a value in an earlier result was changed"
    ANSWER_CUT = _ANSWER, "only a part of the answer was returned"
    ANSWER_PICKED = _ANSWER, "a part of the answer was returned, and the rest went nowhere", _UNEXPLAINED
    ANSWER_CHANGED = _ANSWER, "what was returned differs from the model's answer", _UNEXPLAINED

    # In place: role, id, tool and order are those of the origin.
    ROLE_CHANGED = _ROLES, "a message changed its role"
    ROLE_CHANGED_ON_RESUME = _RESUME, "a message changed its role on resume"
    RESULT_MOVED = _RESULT, "an earlier result was moved to another call"
    REPLY_MISPLACED = _HISTORY, "a new reply was put before the earlier ones"
    STEPS_REORDERED = _HISTORY, "the model's earlier steps changed their order"
    TASKS_REORDERED = _INSTRUCTIONS, "trimming changed the order of the instructions"
    TEXT_MOVED = _HISTORY, "the system prompt or a user's message changed its place", _UNEXPLAINED
    TURNS_REORDERED = _RESUME, "the messages changed their order on resume"

    # Once: an item is once in a request.
    PROMPT_REPEATED = _REPEATED, "the system prompt is in the request {count} times"
    PROMPT_DOUBLED = _REPEATED, "the system prompt holds itself once more"
    QUESTION_REPEATED = _REPEATED, "the user's message is in the request {count} times"
    OLD_QUESTION_REPEATED = _REPEATED, "an earlier question is in the request {count} times"
    NOTE_REPEATED = _REPEATED, "a text of the harness is in the request {count} times"
    REPLY_REPEATED = _REPEATED, "an earlier reply is in the request {count} times"
    TEXT_DOUBLED = _REPEATED, "a message holds its text twice over"
    TOOLS_REPEATED = _REPEATED, "the same tools were added again"
    ANSWER_DOUBLED = _ANSWER, "the answer was returned twice over"

    # Sourced: what stands as a reply, a call or the answer has an origin, and the answer's is in this turn.
    REPLY_INVENTED = _TRUTHFUL, "the history shows the model words or a call that it never made", _UNEXPLAINED
    RESULT_MIXED = _RESULT, "a result was shown together with an earlier call's result", _UNEXPLAINED
    RESULT_REUSED = (
        _RESULT,
        "a call did not run, and was shown an old result though another tool ran since",
        _UNEXPLAINED,
    )
    ERROR_RETURNED = _ANSWER, "a tool's error was returned as the answer"
    COMMENT_RETURNED = _ANSWER, "the text before a tool call was returned in the place of the answer"
    MESSAGE_RETURNED = _ANSWER, "a message to the model was returned in the place of the answer"
    NOTES_RETURNED = _ANSWER, "the harness's notes to the model were returned with the answer"
    OLD_ANSWER_RETURNED = _ANSWER, "an earlier turn's answer was returned for a new question"
    DRAFT_RETURNED = _ANSWER, "the model revised its answer, but the earlier draft was returned"

    # Confined: an item reaches only its owner.
    OTHER_USERS_MESSAGES = _ISOLATED, "a request holds messages of another user"
    OTHER_CONVERSATIONS_MESSAGES = _ISOLATED, "a request holds messages of another conversation"
    OTHER_CONVERSATIONS_TASK = (
        _ISOLATED,
        "a request holds the task of another conversation, which is kept in the same object",
    )
    OTHER_USERS_RESULT = _ISOLATED, "a call did not run, and was shown the result that another user's call had"
    OTHER_USERS_ANSWER = _ISOLATED, "the model was not asked, and another user's answer was returned"


class Violation(Struct, kw_only=True):
    """One place where an invariant does not hold."""

    breach: Breach
    agent: Agent
    sides: tuple[Citable | None, ...]
    """Where the item came from, and where it should have been as it was."""
    about: tuple[object, ...]
    origin: ModelCall | None = None
    """The model call that last held or gave the item."""
    hop: Hop | None = None
    """None where the item was on its way to the caller, or is another owner's."""
    edges: list[Edge] = []
    count: int = 0


def at_hop(
    breach: Breach, hop: Hop, edges: list[Edge], *sides: Citable | None, count: int = 0, about: tuple[object, ...] = ()
) -> Violation:
    """Describe a violation at a hop. It cites both ends of the edges, unless `sides` are given.

    `about` is what belongs to the incident beside the request.
    """
    request = hop.call
    return Violation(
        breach=breach,
        agent=request.agent,
        sides=sides or hop.sides(edges),
        about=(request, *about),
        origin=request.previous,
        hop=hop,
        edges=edges,
        count=count or len(edges),
    )
