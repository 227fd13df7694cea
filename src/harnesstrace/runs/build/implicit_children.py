"""Makes a child of each conversation that begins inside a call, and whose reply becomes that call's result."""

from bisect import bisect_right
from typing import Final

from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Value
from harnesstrace.semconv import Kind, Status
from harnesstrace.wire.jsontext import dumps
from harnesstrace.wire.messages import Content, Opaque, PartType, parts_of

_RECENT: Final = 64
"""How many of the calls before a conversation may be the one that it lies in."""
_SAMPLE: Final = 40
"""So many characters of one text in another tie the two."""
_LEAST: Final = 8


def find_children(run: Run) -> None:
    for agent in list(run.agents):
        if len(agent.model_calls) > 2 or any(request.side for request in agent.model_calls):
            _find_in(agent)


def _find_in(agent: Agent) -> None:
    conversations: dict[ModelCall, list[ModelCall]] = {}
    for request in agent.model_calls:
        if request.finished and not request.first.carried and request.first.agent is agent:
            conversations.setdefault(request.first, []).append(request)
    if len(conversations) < 2 and not any(first.side for first in conversations):
        return
    calls = sorted((call for call in agent.tool_calls if call.asked and not call.asked.is_code), key=_asked_at)
    made: set[ToolCall] = set()
    for requests in reversed(conversations.values()):  # A grandchild comes before its parent.
        at = bisect_right(calls, requests[0].start, key=_asked_at)
        around = [call for call in calls[max(0, at - _RECENT) : at] if _encloses(call, requests)]
        fitting = [call for call in around if (call in made or not call.children) and _carries(call, requests)]
        if fitting:
            call = max(reversed(fitting), key=lambda each: (_hands_over(each, requests[0]), not each.children))
            made.add(call)
            _adopt(call, requests)
    if made:
        agent.model_calls = [request for request in agent.model_calls if request.agent is agent]
        agent.tool_calls = [call for call in agent.tool_calls if call.agent is agent]
        agent.run.agents.sort(key=lambda each: each.start)
        agent.agents.sort(key=lambda each: each.start)
        for each in agent.lineage():
            for cached in ("turns", "requests"):
                vars(each).pop(cached, None)


def _asked_at(call: ToolCall) -> int:
    return call.asked.request.end if call.asked else 0


def _encloses(call: ToolCall, requests: list[ModelCall]) -> bool:
    first, last = requests[0], requests[-1]
    if call.asked and call.asked.request.first is first:
        return False
    if origin := call.origin:
        return origin.start <= first.start and last.end <= origin.end
    return not first.side and call.shown is not None and last.end <= call.shown.request.start


def _carries(call: ToolCall, requests: list[ModelCall]) -> bool:
    """Tell whether the call returned the conversation's reply, or started the agent that held it."""
    last, result = requests[-1], _result_of(call)
    if call.origin and requests[0].tools:
        return True
    if last.refused or last.calls:
        return bool(last.tools) and _hands_over(call, requests[0])
    if isinstance(last.text, Opaque) or not isinstance(result, str):
        return last.text == result
    reply, result = last.text.strip(), result.strip()
    if min(len(reply), len(result)) < _LEAST:
        return bool(reply) and reply == result
    return reply[:_SAMPLE] in result or dumps(reply[:_SAMPLE])[1:-1] in result or result[:_SAMPLE] in reply


def _result_of(call: ToolCall) -> Content | None:
    return call.result.content if call.result else call.shown.content if call.shown else None


def _hands_over(call: ToolCall, first: ModelCall) -> bool:
    given = (leaf for leaf in leaves(call.asked and call.asked.arguments.value) if isinstance(leaf, str))
    texts = [str(part.content) for part in parts_of(first.history, PartType.TEXT)]
    return any(len(leaf) >= _LEAST and leaf[:_SAMPLE] in text for leaf in given for text in texts)


def _adopt(call: ToolCall, requests: list[ModelCall]) -> None:
    parent, first, last, origin = call.agent, requests[0], requests[-1], call.origin
    child = Agent(run=parent.run, span_id=first.span_id, start=first.start, end=last.end, name=call.name)
    child.kind, child.parent, child.is_child, child.call = Kind.SUBAGENT, parent, True, call
    child.status, child.fault = (origin.status, origin.fault) if origin else (Status.OK, None)
    # The result stands for what it returned, so that the step from its reply to that is judged.
    if (result := _result_of(call)) is not None:
        child.returned = call.result or Value(result)
    child.model_calls = requests
    for request in requests:
        request.agent, request.side = child, False
        child.tool_calls += request.calls
    for own in child.tool_calls:
        own.agent = child
        for grandchild in (each for each in own.children if each.parent is parent):
            parent.agents.remove(grandchild)
            child.agents.append(grandchild)
            grandchild.parent = child
    parent.agents.append(child)
    parent.run.agents.append(child)
    call.children.insert(0, child)
