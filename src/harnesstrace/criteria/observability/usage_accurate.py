from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, ModelCall


@criterion(
    "observability/usage-accurate",
    Severity.LOW,
    on=lambda run: (agent for agent in run.agents if agent.reported_usage),
    invariant=True,
)
def usage_accurate(agent: Agent) -> Finding:
    """The token usage that the harness reports matches the provider's.

    The total may include or leave out subagents, side calls and cached tokens.

    Fix: add up the usage of each response once.
    """
    reported = seen(agent.reported_usage, View.RECORDED)
    family = [call for each in agent.family() for call in each.model_calls]
    if agent.run.lost or not family or any(call.usage is None and not call.refused for call in family):
        return unknown("the provider's usage is not known for every call", agent)
    if (reported.input, reported.output) in _fair_totals(agent, family):
        return passed()
    if agent.is_child or agent.durable or agent.resumes or any(call.resumed for call in agent.requests[:1]):
        return unknown("the harness may be adding to the usage of an earlier call", agent)
    given, made = _totals(agent.requests)[0]
    provider = Citation(family[-1].span_id, View.ASKED, f"{given:,} in, {made:,} out")
    harness = Citation(agent.span_id, View.RECORDED, f"{reported.input:,} in, {reported.output:,} out")
    return failed("the harness reports another usage than the provider", provider, harness)


def _fair_totals(agent: Agent, family: list[ModelCall]) -> Iterator[tuple[int, int]]:
    own = [call for each in agent.inner for call in each.model_calls]
    for calls in (agent.requests, own, family, [call for call in family if not call.side and not call.agent.aside]):
        yield from _totals(calls)
        yield from _totals([call for call in calls if not call.cut_off])


def _totals(calls: list[ModelCall]) -> list[tuple[int, int]]:
    """Return each acceptable total: with and without cached tokens, and those that the provider counts apart."""
    usages = [call.usage for call in calls if call.usage]
    given, made = sum(usage.input for usage in usages), sum(usage.output for usage in usages)
    cached = sum(usage.cache_read + usage.cache_write for usage in usages)
    plain = given - sum(usage.apart[0] for usage in usages), made - sum(usage.apart[1] for usage in usages)
    return [(given, made), (given - cached, made), plain, (plain[0] - cached, plain[1])]
