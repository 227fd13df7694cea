"""Tells when an agent is a second attempt at work that was killed, or whose job failed."""

from collections.abc import Hashable
from enum import Enum, auto
from typing import Final

from harnesstrace.redaction.identities import known_to_differ
from harnesstrace.runs.conversations.reply_keys import last_questions
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Agent

_SOON: Final = 60 * 10**9
"""Nanoseconds. A process that takes over a killed one's work does so as it starts."""


class Redelivery(Enum):
    CERTAIN = auto()
    """The two have one job's id, or one conversation's."""
    POSSIBLE = auto()
    """A new process was asked the same as one that had just died."""


@once
def work_of(agent: Agent) -> Hashable:
    """Return a key that two attempts at the same work share: the job's id, if there is one, and the task."""
    questions = last_questions(agent.turns[0], 1) if agent.turns else []
    return "work", agent.job and agent.job.id, *questions


def may_come_again(agent: Agent) -> bool:
    return agent.job is not None or not agent.finished


def may_be_a_repeat(agent: Agent) -> bool:
    return agent.job is not None or _has_just_started(agent)


def redelivery(earlier: Agent, later: Agent) -> Redelivery | None:
    """Compare two agents that have the same `work_of`."""
    if earlier.job:
        return Redelivery.CERTAIN if earlier.job != later.job else None
    if earlier.finished or later.recording_since == earlier.recording_since:
        return None
    if earlier.conversation_id and earlier.conversation_id == later.conversation_id:
        return Redelivery.CERTAIN
    is_a_restart = earlier.start < later.recording_since and _has_just_started(later)
    return Redelivery.POSSIBLE if is_a_restart and not known_to_differ(earlier.user, later.user) else None


def _has_just_started(agent: Agent) -> bool:
    return agent.start - agent.recording_since < _SOON
