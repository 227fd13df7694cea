from collections.abc import Iterator
from typing import Final

from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, seen
from harnesstrace.criteria.verdicts import Basis, Finding, advised, failed, no_content, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, Run, ToolCall

_LONGEST_REFUSAL: Final = 600


def _registries_and_calls(run: Run) -> Iterator[Agent | ToolCall]:
    yield from (agent for agent in run.agents if agent.registered_tools and any(r.finished for r in agent.requests))
    yield from (
        call for call in run.tool_calls if call.asked and call.asked.definition and not (call.asked.bad or call.denial)
    )


@criterion(
    "tools/registry-faithful",
    Severity.MEDIUM,
    on=_registries_and_calls,
    invariant=True,
    yields_to=("tools/names-unique",),
)
def registry_faithful(subject: Agent | ToolCall) -> Finding | None:
    """Every registered tool is offered to the model with its schema, and every offered tool can be called.

    If the tools are offered a few at a time, the finding is advice.

    Fix: build the list of offered tools and the dispatch table from one registry.
    """
    return _all_are_offered(subject) if isinstance(subject, Agent) else _can_be_called(subject)


def _all_are_offered(agent: Agent) -> Finding | None:
    first = next(request for request in agent.requests if request.finished)
    if not (offered := seen(first.tools, View.SHOWN)):
        return None  # The harness may describe them in the prompt.
    registered = set(agent.registered_tools)
    if not (absent := [name for name in registered if name not in offered]):
        return passed()
    others = [name for name in offered if name not in registered]
    if not (absent := [name for name in absent if not any(_is_qualified(other, name) for other in others)]):
        return passed()
    sides = (
        Citation(agent.span_id, View.RECORDED, f"registered: {', '.join(agent.registered_tools)}"),
        Citation(first.span_id, View.SHOWN, f"offered: {' '.join(offered)}"),
    )
    if any(request.tools and request.tools.keys() != offered.keys() for request in agent.requests):
        return advised("the registered tools are offered step by step", *sides)
    may_be_found = any(
        tool.type not in ("function", "custom") or phrase("tool_search").search(tool.name) for tool in offered.values()
    )
    if may_be_found or not agent.ended or all(any(other.endswith(name) for other in others) for name in absent):
        return unknown("a registered tool may be offered later, or under another name", *sides)
    return failed("a registered tool was not offered", *sides)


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
