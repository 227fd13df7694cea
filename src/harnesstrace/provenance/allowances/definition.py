"""What an allowance is, and the groups of breaches that several of them cover."""

import inspect
from collections.abc import Callable
from enum import Enum, auto
from typing import Final, NamedTuple

from harnesstrace.provenance.breaches import Breach, Violation
from harnesstrace.provenance.items import Hop
from harnesstrace.runs.model.run import Agent

B = Breach
TURN_LOSSES: Final = (B.HISTORY_LOST, B.LAST_TURN_LOST, B.LAST_QUESTION_LOST, B.LAST_REPLY_LOST, B.STORED_LOST)
RESUME_LOSSES: Final = (*TURN_LOSSES, B.HISTORY_ELSEWHERE, B.TURNS_ALTERNATE, B.WORK_LOST)
LOSSES: Final = (B.STEP_LOST, B.NOTE_LOST, B.REPLY_LOST, B.COMMENT_LOST, B.OLD_TURNS_LOST, B.OLD_CALLS_LOST)
CHANGES: Final = (B.PROMPT_CHANGED, B.NOTE_CHANGED, B.REPLY_CHANGED, B.CALL_CHANGED, B.RESULT_CHANGED)
ORDERS: Final = (B.REPLY_MISPLACED, B.STEPS_REORDERED, B.TASKS_REORDERED, B.TEXT_MOVED, B.TURNS_REORDERED)
RECASTS: Final = (B.ROLE_CHANGED, B.ROLE_CHANGED_ON_RESUME, B.REPLY_INVENTED)
EDITS: Final = (*RESUME_LOSSES, *LOSSES, *CHANGES, *ORDERS, *RECASTS, B.CALL_LOST)
PARTS: Final = (B.ANSWER_CUT, B.ANSWER_PICKED, B.ANSWER_CHANGED)
OTHER_ANSWERS: Final = (B.ANSWER_LOST, B.COMMENT_RETURNED, B.MESSAGE_RETURNED, B.OLD_ANSWER_RETURNED, B.DRAFT_RETURNED)
UNUSED: Final = (B.REPLY_LOST, B.REPLY_UNUSED, B.LAST_REPLY_UNUSED)
COPIES: Final = (B.OTHER_USERS_MESSAGES, B.OTHER_CONVERSATIONS_MESSAGES)
CACHED: Final = (B.OTHER_USERS_RESULT, B.OTHER_USERS_ANSWER)
MOST_SEARCHED: Final = 50
"""Evidence is looked for in so many steps before a violation, which keeps a long run linear."""


class Evidence(Enum):
    """In order of precedence."""

    EXCUSES = auto()
    """The violation is meant."""
    UNSEEN = auto()
    """The recording may be wrong here, so the verdict is unknown."""
    DOUBTS = auto()
    """It may be meant, so it is an unexplained difference at most."""


Weigher = Callable[[Violation], Evidence | bool | None]


class Allowance(NamedTuple):
    name: str
    description: str
    covers: frozenset[Breach]
    weigh: Weigher
    doubt: str
    """What a report says where this allowance leaves a doubt."""


ALLOWANCES: Final[list[Allowance]] = []


def allowance(*covers: Breach, doubt: str = "") -> Callable[[Weigher], Weigher]:
    """Register a function that weighs the evidence for a violation. True stands for `EXCUSES`."""

    def register(weigh: Weigher) -> Weigher:
        name = weigh.__name__.replace("_", " ")
        ALLOWANCES.append(Allowance(name, inspect.getdoc(weigh) or "", frozenset(covers), weigh, doubt))
        return weigh

    return register


def hop_of(violation: Violation) -> Hop:
    assert violation.hop is not None, "these breaches are all found at a hop"
    return violation.hop


def has_its_own_history(agent: Agent) -> bool:
    return bool(agent.conversation_id or agent.memory or agent.resumes)
