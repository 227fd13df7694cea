"""Plays a story on an agent against the scripted model, and notes what can be seen from outside."""

import asyncio
import collections
import inspect
import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from benchmarks.mutation import stories
from benchmarks.mutation.stories import MARKER, STORIES
from harnesstrace.probe import ScriptedModel, call, error, say

MOST_REQUESTS = 30
"""Three times what any story needs. The model refuses further ones, which ends an endless loop."""


class Variant(NamedTuple):
    """One way to play a story."""

    story: str
    api: str
    stream: bool


class Moment(NamedTuple):
    """Which request of a story this is."""

    turn: int
    speaker: str
    """`agent`, `child` or `summariser`."""
    number: int


@dataclass
class Transcript:
    requests: dict[Moment, dict] = field(default_factory=dict)
    """Their bodies, in the order of arrival."""
    ran: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)


def call_id(turn, speaker, number, position):
    return f"call_{speaker}{turn}x{number}x{position}"


class _Script:
    """Gives each speaker its next reply of the present turn, whatever the request holds."""

    def __init__(self, agent, story, transcript):
        self.turn = 0
        self._agent, self._story, self._transcript = agent, story, transcript
        self._asked = collections.Counter()

    def __call__(self, request):
        if request.index >= MOST_REQUESTS:
            return error(400, "Too many requests for this story.")
        speaker = self._speaker(request.raw.decode())
        turn = 0 if speaker == "summariser" else self.turn
        moment = Moment(turn, speaker, self._asked[turn, speaker])
        self._asked[turn, speaker] += 1
        self._transcript.requests[moment] = request.body
        if speaker == "summariser":
            return say(stories.summary(moment.number))
        told = STORIES[self._story][turn]
        steps = told.child_steps if speaker == "child" else told.steps
        return self._reply(steps[moment.number] if moment.number < len(steps) else stories.Step("That is all."), moment)

    def _speaker(self, body):
        def holds(*texts):
            return any(marker in body for text in texts for marker in MARKER.findall(text))

        if self._story == "children" and not holds(stories.PROMPT):
            return "child" if holds(stories.HELPER_PROMPT, stories.unbox.__doc__) else "agent"
        if self._story == "compaction" and not holds(stories.PROMPT, stories.locate.__doc__):
            return "summariser"
        return "agent"

    def _reply(self, step, moment):
        reply = say(step.text) if step.calls else getattr(self._agent, "finish", say)(step.text)
        for name, arguments in step.calls:
            if name == stories.DISPATCH:
                reply += self._agent.dispatch(**arguments)
            else:
                reply += self._agent.HANDOFF if name == stories.HANDOFF else call(name, arguments)
        calls = (replace(each, id=call_id(*moment, position)) for position, each in enumerate(reply.calls))
        return replace(reply, calls=tuple(calls))


def play(agent, variant):
    """Play the story on a new agent from this module of `agents`. What the agent raises is passed on."""
    transcript = Transcript()
    script = _Script(agent, variant.story, transcript)
    stories.ran.clear()
    with ScriptedModel(script) as model, asyncio.Runner() as runner:
        os.environ.update(model.env)
        reply = agent.build(*variant)
        for script.turn, turn in enumerate(STORIES[variant.story]):
            answer = reply(turn.question, turn.user)
            transcript.answers.append(str(runner.run(answer) if inspect.iscoroutine(answer) else answer))
    transcript.ran = list(stories.ran)
    return transcript
