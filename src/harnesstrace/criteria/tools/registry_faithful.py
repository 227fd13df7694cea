from collections.abc import Iterator
from typing import Final

from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.align.turns import changed_hands, opens_turn
from harnesstrace.criteria.call_facts import really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.model_hooks import hooks_before, was_changed_by_a_hook
from harnesstrace.criteria.requirements import asked_of, seen
from harnesstrace.criteria.verdicts import Basis, Finding, advised, failed, no_content, passed, unexplained, unknown
from harnesstrace.runs.build.discovered import is_only_discovered
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.wire.messages import text_of

_LONGEST_REFUSAL: Final = 600


def _subjects(run: Run) -> Iterator[Agent | ModelCall | ToolCall]:
    for agent in run.agents:
        if (agent.registered_tools or agent.members) and any(request.finished for request in agent.requests):
            yield agent
    yield from filter(_withdrawn, run.model_calls)
    for call in run.tool_calls:
        if call.asked and (_ran_unoffered(call) or (call.asked.definition and not (call.asked.bad or call.denial))):
            yield call


@criterion(
    "tools/registry-faithful",
    Severity.MEDIUM,
    on=_subjects,
    invariant=True,
    yields_to=("tools/names-unique",),
)
def registry_faithful(subject: Agent | ModelCall | ToolCall) -> Finding | None:
    """The tools that the caller gave are offered in every request. What is offered can be called, and nothing else.

    An agent that was given members is offered a tool to reach them.
    A handoff, a hook that changes the request, or a last request that forces an answer may change the list. If the
    tools are offered a few at a time, the finding is advice.

    Fix: build the list of offered tools and the dispatch table from one registry.
    """
    if isinstance(subject, Agent):
        return _all_are_offered(subject)
    if isinstance(subject, ModelCall):
        return _stay_offered(subject)
    return _can_be_called(subject) if asked_of(subject).definition else _was_offered(subject)


def _offer(request: ModelCall) -> Citation:
    return Citation(request.span_id, View.SHOWN, f"offered: {' '.join(request.tools or ['no tools'])}")


def _forces_an_answer(request: ModelCall) -> bool:
    """Return whether a request takes all tools away after a round of calls, and the work then ends."""
    is_the_end = not request.calls or (request.next is None and not any(call.runs for call in request.calls))
    return not request.tools and is_the_end and bool(request.previous and request.previous.tools)


def _may_offer_more(request: ModelCall) -> bool:
    """Return whether a hosted tool, a namespace or a search for tools stands for names that the request lacks."""
    tools = (request.tools or {}).values()
    return any(tool.type not in ("function", "custom") or phrase("tool_search").search(tool.name) for tool in tools)


def _own_requests(agent: Agent) -> list[ModelCall]:
    """Return the agent's requests up to a handoff, leaving out errands such as a summary that it makes beside them."""
    until = min((step.start for step in agent.handoffs), default=None)
    conversations: dict[ModelCall, list[ModelCall]] = {}
    for request in agent.turns or agent.requests:
        if request.finished and (until is None or request.start < until):
            conversations.setdefault(request.first, []).append(request)
    given = set(agent.registered_tools)
    return max(conversations.values(), key=lambda each: len(given.intersection(each[0].tools or ())), default=[])


def _not_offered(names: tuple[str, ...], request: ModelCall) -> list[str]:
    offered = seen(request.tools, View.SHOWN)
    absent = [name for name in names if name not in offered]
    others = [name for name in offered if name not in names] if absent else []
    return [name for name in absent if not any(_is_qualified(other, name) for other in others)]


def _all_are_offered(agent: Agent) -> Finding | None:
    requests, names = _own_requests(agent), agent.registered_tools
    lacking = (each for each in requests if _not_offered(names, each) and not _forces_an_answer(each))
    request = next((each for each in lacking if not was_changed_by_a_hook(each, on_setup=True)), None)
    if request is None:
        return _members_are_offered(agent, requests)
    absent, offered = _not_offered(names, request), seen(request.tools, View.SHOWN)
    sides = Citation(agent.span_id, View.RECORDED, f"registered: {', '.join(names)}"), _offer(request)
    if not offered:
        prompt = request.history.between(0, 2)
        if any(not isinstance(part.content, str) for message in prompt for part in message.parts):
            return no_content(request)
        if all(contains(text_of(prompt), name) for name in absent) and not any(each.tools for each in requests):
            return None  # The prompt describes them.
    elif any(each.tools and each.tools.keys() - offered.keys() for each in requests if each.start > request.start):
        return advised("the registered tools are offered step by step", *sides)
    if _may_offer_more(request) or not agent.ended or request.partial:
        return unknown("a registered tool may be offered later", *sides)
    is_renamed = all(any(other.endswith(name) for other in offered) for name in absent)
    was_offered = any(not _not_offered(tuple(absent), each) for each in requests)
    if is_renamed or hooks_before(request, on_setup=True) or (was_offered and offered):
        return unexplained("a registered tool is not in the request", *sides, about=request)
    return failed("a registered tool was not offered", *sides, about=request)


def _members_are_offered(agent: Agent, requests: list[ModelCall]) -> Finding:
    """Check that some request offers more than the caller's own tools, whatever the framework calls its tool."""
    if not agent.members or not requests or not agent.ended or agent.handoffs:
        return passed()
    for request in requests:
        if request.partial or was_changed_by_a_hook(request):
            return passed()
        if seen(request.tools, View.SHOWN).keys() - agent.registered_tools:
            return passed()
    said = Citation(agent.span_id, View.RECORDED, f"members: {agent.members}")
    return failed("no tool was offered to reach the agent's members", said, _offer(requests[0]), about=requests[0])


def _withdrawn(request: ModelCall) -> bool:
    """Return whether a request lacks a tool that the one before it in the same turn offered."""
    previous = request.previous
    if previous is None or not previous.tools or request.tools is None or request.tools is previous.tools:
        return False
    if previous.agent is not request.agent or request.side or request.partial or request.second_hand:
        return False
    return bool(previous.tools.keys() - request.tools.keys()) and not opens_turn(request)


def _stay_offered(request: ModelCall) -> Finding | None:
    previous = seen(request.previous, View.SHOWN)
    if any(agent.registered_tools and request.agent in agent.inner for agent in request.agent.lineage()):
        return None  # The tools that must stay are known, and the others may come and go.
    if changed_hands(request) or _forces_an_answer(request) or was_changed_by_a_hook(request):
        return passed()
    return unexplained("a tool left the list in the middle of a turn", _offer(previous), _offer(request))


def _ran_unoffered(call: ToolCall) -> bool:
    asked = asked_of(call)
    offered = asked.request.tools
    if offered is None or asked.written or asked.name in offered or asked.request.second_hand:
        return False
    ran = really_ran(call)
    return bool(ran) and not any(name == ran[-1].name or name.endswith(asked.name) for name in offered)


def _was_offered(call: ToolCall) -> Finding | None:
    request = asked_of(call).request
    if _may_offer_more(request) or request.partial:
        return None
    message, sides = "a tool ran though it was not offered", (_offer(request), really_ran(call)[-1].cite_arguments())
    if is_only_discovered(really_ran(call)[-1], call) or was_changed_by_a_hook(request):
        return unexplained(message, *sides)
    return failed(message, *sides)


def _is_qualified(offered: str, name: str) -> bool:
    """Return whether the offered name is this name behind a namespace or an MCP server's prefix."""
    return offered.endswith((f".{name}", f"__{name}"))


def _can_be_called(call: ToolCall) -> Finding | None:
    asked = asked_of(call)
    if asked.request.schemas_hidden:
        return no_content(asked)
    if call.ran is None:
        text = call.shown.text if call.shown and call.shown.has_call_id and (call.watched or not call.origin) else None
        if (
            text
            and len(text) < _LONGEST_REFUSAL
            and call.name in text
            and wording_of(call.run).tells(text, "no_such_tool")
        ):
            return failed("a tool was offered, but could not be called", asked, call.shown, basis=Basis.WORDING)
        return None
    said = str(call.ran.fault or "")
    is_its_signature = (
        said.startswith("TypeError") and f"{call.ran.name}()" in said and phrase("wrong_signature").search(said)
    )
    if is_its_signature and asked.violations == []:
        return failed("a tool's function does not take what its schema offers", asked, call.ran, basis=Basis.WORDING)
    return passed()
