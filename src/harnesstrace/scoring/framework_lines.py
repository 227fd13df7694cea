"""Names the parts of a framework that a finding's data passed through.

A stack holds only the functions that were running. The faulty line is often in a helper that one of them had called.
"""

import posixpath

from harnesstrace.capture.spans.code_owners import Owner
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.runs.model.steps import Step
from harnesstrace.scoring.code_lines import Line, Suspect, stack_of


def around_a_request(agent: Agent, request: ModelCall | None) -> list[Suspect]:
    """Return the framework's loop, and its code that writes a request and reads the reply."""
    stack = _lines(agent, request)
    handler = [line.file for line in _handler(agent)[:1]]
    # The loop lies nearest to the code that handles calls. Of several such frames it is the outermost.
    callers = sorted(stack[:0:-1], key=lambda line: -_nearness(line.file, *handler))
    loop = callers or _lines(agent, agent)
    return [*_first(loop, "the framework's loop"), *_first(stack, "its code for the model's API")]


def around_a_call(call: ToolCall, request: ModelCall | None, *, has_left_the_handler: bool) -> list[Suspect]:
    """Return the framework's code on the side of its handler where the call went wrong."""
    agent = call.agent
    handler = _first(_handler(agent), "the framework's handling of a call")
    if has_left_the_handler:
        return [*around_a_request(agent, request), *handler]
    runner = _first(_lines(agent, call.ran), "the framework's call of the function")
    return [*runner, *handler, *around_a_request(agent, request)]


def _handler(agent: Agent) -> list[Line]:
    return _lines(agent, next((call.recorded for call in agent.tool_calls if call.records), None))


def _nearness(*files: str) -> int:
    return len(posixpath.commonpath(files)) if len(files) > 1 else 0


def _lines(agent: Agent, step: Step | None) -> list[Line]:
    return [line for line in stack_of(step, agent.run) if line.owner is Owner.FRAMEWORK] if step else []


def _first(lines: list[Line], does: str) -> list[Suspect]:
    return [Suspect(line, does) for line in lines[:1]]
