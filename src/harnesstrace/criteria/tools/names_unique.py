from collections import Counter

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent


def _registered_twice(agent: Agent) -> list[str]:
    return [name for name, count in Counter(agent.registered_tools).items() if count > 1]


@criterion(
    "tools/names-unique",
    Severity.MEDIUM,
    on=Agent,
    when=_registered_twice,
    invariant=True,
    needs=View.SHOWN,
    yields_to=("context/nothing-repeated",),
)
def names_unique(agent: Agent) -> Finding | None:
    """A duplicate or reserved name does not silently shadow another tool.

    The model reads one tool's description and gets the other's behaviour.

    Fix: refuse a second tool of the same name when it is registered, or prefix each with its source.
    """
    if repeating := next((request for request in agent.turns if request.repeated_tools), None):
        named = Citation(repeating.span_id, View.SHOWN, f"offered twice: {', '.join(repeating.repeated_tools)}")
        return passed() if repeating.refused else failed("two tools were offered under one name", named)
    offering = next((request for request in agent.turns if request.tools), None)
    if offering is None or offering.tools is None:
        unseen = agent.registered_tools and any(request.tools is None for request in agent.turns)
        return missing(View.SHOWN, agent) if unseen else None
    twice = [name for name in _registered_twice(agent) if name in offering.tools]
    # A harness may keep both by giving one a longer name.
    if any(
        sum(name in each for each in offering.tools if each == name or each not in agent.registered_tools) < 2
        for name in twice
    ):
        registered = Citation(agent.span_id, View.RECORDED, f"registered twice: {', '.join(twice)}")
        return failed(
            "one tool shadows another of the same name",
            registered,
            Citation(offering.span_id, View.SHOWN, "offered once"),
        )
    return passed()
