"""Names the parts of a framework that a finding's data passed through.

A stack holds only the functions that were running. The faulty line is often in a helper that one of them had called.
"""

from harnesstrace.capture.spans.code_owners import Owner
from harnesstrace.runs.model.run import Agent, ModelCall, ToolCall
from harnesstrace.runs.model.steps import Step
from harnesstrace.scoring.code_lines import Line, Suspect, stack_of


def around_a_request(agent: Agent, request: ModelCall | None) -> list[Suspect]:
    """Return the framework's loop, and its code that writes a request and reads the reply."""
    stack = _lines(agent, request)
    call = next((each for each in agent.tool_calls if each.records), None)
    files = {line.file for step in (call.ran, call.recorded) for line in _lines(agent, step)} if call else set()
    shared = [line for line in stack[1:] if line.file in files]
    loop = [*shared, *stack[1:][-1:], *_lines(agent, agent)]
    return [*_first(loop, "the framework's loop"), *_first(stack, "its code for the model's API")]


def around_a_call(call: ToolCall, request: ModelCall | None, *, has_left_the_handler: bool) -> list[Suspect]:
    """Return the framework's code on the side of its handler where the call went wrong."""
    agent = call.agent
    record = call.recorded or next((each.recorded for each in agent.tool_calls if each.recorded), None)
    handler = _first(_lines(agent, record), "the framework's handling of a call")
    if has_left_the_handler:
        return [*around_a_request(agent, request), *handler]
    runner = _first(_lines(agent, call.ran), "the framework's call of the function")
    return [*runner, *handler, *around_a_request(agent, request)]


def _lines(agent: Agent, step: Step | None) -> list[Line]:
    return [line for line in stack_of(step, agent.run) if line.owner is Owner.FRAMEWORK] if step else []


def _first(lines: list[Line], does: str) -> list[Suspect]:
    return [Suspect(line, does) for line in lines[:1]]
