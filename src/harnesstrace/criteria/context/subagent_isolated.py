from collections.abc import Iterator
from typing import Final, NamedTuple

from harnesstrace.align.diff.sequences import ANCHOR
from harnesstrace.align.diff.texts import contains
from harnesstrace.criteria.call_facts import asked_text
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text, require, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.wire.messages import Content, Opaque, PartType, parts_of, size_of, text_of

_RECENT: Final = 40
"""How many of the siblings' results are also looked for inside other text."""


class _Said(NamedTuple):
    """A reply or a tool's result in a child's conversation."""

    child: Agent
    request: ModelCall
    content: Content


class _Family(NamedTuple):
    said: dict[Content, _Said]
    results: dict[Agent, list[_Said]]
    """For each child, the newest tool results of those before it."""
    seen_by_parent: set[Content]


@once
def _family(parent: Agent) -> _Family:
    family = _Family({}, {}, {part.content for each in parent.requests for m in each.added for part in m.parts})
    results: list[_Said] = []
    for child in (each for each in parent.agents if each.is_child):
        family.results[child] = results[-_RECENT:]
        replies = [_Said(child, request, request.text) for request in child.requests]
        own = [
            _Said(child, r, part.content)
            for r in child.requests[1:]
            for part in parts_of(r.added, PartType.TOOL_RESULT)
        ]
        for each in (*replies, *own):
            if size_of(each.content) >= ANCHOR:
                family.said.setdefault(each.content, each)
        results += [each for each in own if size_of(each.content) >= ANCHOR]
    return family


def _has_a_sibling(agent: Agent) -> bool:
    if not agent.is_child or agent.parent is None or not (agent.requests or agent.run.source):
        return False
    return len(_family(agent.parent).results) > 1


@criterion("context/subagent-isolated", Severity.HIGH, on=Agent, when=_has_a_sibling)
def subagent_isolated(child: Agent) -> Finding:
    """A subagent sees another subagent's messages only if its parent passed them on.

    A shared message list or memory lets one task's data steer another.

    Fix: start each subagent with a fresh message list, and pass what it needs in its task.
    """
    first = seen(next(iter(child.requests), None), View.SHOWN)
    require(first, View.SHOWN)
    text = readable_text(text_of(first.history) or Opaque(0), first.cite_request())
    handed = f"{child.input or ''}\n{asked_text(child.call) if child.call else ''}"
    for said in _from_siblings(child, first, text):
        if not contains(handed, readable_text(said.content, first.cite_request())):
            if not child.finished:
                return unknown("the recording ends before the child's task was written", child)
            source = said.request if said.content == said.request.text else said.request.cite_request()
            return failed("a child was sent a sibling's messages", source, first.cite_request(list(first.history)))
    return passed()


def _from_siblings(child: Agent, first: ModelCall, text: str) -> Iterator[_Said]:
    family, memory = _family(seen(child.parent, View.RECORDED)), child.inner[-1].memory
    earlier = (part.content for m in first.history if m.role in ("assistant", "tool") for part in m.parts)
    found = [family.said[content] for content in earlier if content in family.said]
    found += [
        each
        for each in family.results[child]
        if str(each.content) in text and str(each.content) not in str(each.child.answer)
    ]
    for said in found:
        same_memory = memory is not None and memory.is_same(said.child.inner[-1].memory)
        is_its_answer = said.child.answer is not None and said.content == said.child.answer.content
        inherited = said.content in family.seen_by_parent and not is_its_answer
        if said.child is not child and said.request.start <= first.start and not same_memory and not inherited:
            yield said
