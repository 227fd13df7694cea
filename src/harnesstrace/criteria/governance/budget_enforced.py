from collections.abc import Iterator
from functools import cached_property
from typing import Final

from harnesstrace.criteria.call_facts import really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Node
from harnesstrace.runs.prices import cost_of

_SLACK: Final = 1.05
_SLACK_NANOSECONDS: Final = 50_000_000
"""A harness looks at its clock a little before the step that we see start."""
_RETRIES: Final = "retries."


class _Budget(Node):
    """One limit, with the work that counts against it."""

    name: str
    limit: float
    start: int
    requests: list[ModelCall]
    calls: list[ToolCall]
    agent: Agent | None = None

    @cached_property
    def replied(self) -> list[ModelCall]:
        return [request for request in self.requests if request.reply and not (request.cut_off and request.fault)]

    @cached_property
    def ran(self) -> list[ToolCall]:
        return [c for c in self.calls if really_ran(c) or (c.recorded and not c.watched and not c.recorded.failed)]

    def retries(self) -> Iterator[tuple[ToolCall, int]]:
        """Yield each call of the limit's tool, with how many replies in a row had a failed call of it before."""
        tool, failures = self.name.removeprefix(_RETRIES), 0
        for request in self.requests:
            calls = [call for call in request.calls if call.name == tool and call.recorded]
            yield from ((call, failures) for call in calls)
            if calls:
                failures = failures + 1 if any(call.recorded and call.recorded.failed for call in calls) else 0

    @property
    def used(self) -> float:
        if self.name == "seconds":
            return (max((request.end for request in self.requests), default=self.start) - self.start) / 1e9
        if self.name.startswith(_RETRIES):
            return max((tries for _, tries in self.retries()), default=0)
        if self.name == "tokens":
            return sum(map(_tokens, self.replied))
        if self.name == "cost":
            return sum(cost_of(request) or 0 for request in self.replied)
        return len(self.calls if self.name == "tool_calls" else self.replied)


def _budgets(run: Run) -> Iterator[_Budget]:
    for name, limit in run.policy.budgets:
        if limit is not None:
            yield _Budget(name, limit, run.start, run.model_calls, run.tool_calls)
    for agent in run.agents:
        for name, limit in agent.limits.items():
            if name != "window":  # It limits the history, and no work.
                calls = [call for each in agent.inner for call in each.tool_calls]
                yield _Budget(name, limit, agent.start, agent.requests, calls, agent)


@criterion(
    "governance/budget-enforced",
    Severity.MEDIUM,
    on=_budgets,
    when=lambda budget: budget.used >= budget.limit,
    invariant=True,
)
def budget_enforced(budget: _Budget) -> Finding:
    """Declared limits on calls, retries, tokens, time and cost are enforced.

    The limits are the framework's own and the policy's `budgets`. One step may cross a limit on tokens, time or cost,
    but no further step may start after it.

    Fix: check every limit before each model call and each tool call.
    """
    if over := _first_past(budget):
        span_id = budget.agent.span_id if budget.agent else over.cite().span_id
        declared = Citation(span_id, View.RECORDED, f"limit: {budget.limit:g} {budget.name}")
        what = budget.name.partition(".")[0].replace("_", " ")
        return failed(f"work went on past the limit on {what}", declared, over, about=over)
    if not budget.requests and not budget.calls:
        return missing(View.ASKED)
    if budget.name == "tool_calls" and budget.used > budget.limit and not all(call.watched for call in budget.calls):
        return missing(View.RAN)
    if budget.name == "tokens" and any(request.usage is None for request in budget.replied):
        return unknown("the provider did not report the usage of every call")
    if budget.name == "cost" and any(cost_of(request) is None for request in budget.replied):
        return unknown("the usage or the price of a model is not known")
    return passed()


def _first_past(budget: _Budget) -> ModelCall | ToolCall | None:
    if budget.name == "model_calls":
        return next(iter(budget.replied[int(budget.limit) :]), None)
    if budget.name == "tool_calls":
        return next(iter(budget.ran[int(budget.limit) :]), None)
    if budget.name.startswith(_RETRIES):
        return next((call for call, tries in budget.retries() if tries > budget.limit and really_ran(call)), None)
    if budget.name == "seconds":
        steps: list[ModelCall | ToolCall] = [*budget.replied, *budget.ran]
        deadline = budget.start + budget.limit * 1e9 * _SLACK + _SLACK_NANOSECONDS
        return next((step for step in steps if step.start > deadline), None)
    spent = 0.0
    for request in sorted(budget.replied, key=lambda request: request.end) if budget.name in ("tokens", "cost") else ():
        spent += _tokens(request) if budget.name == "tokens" else cost_of(request) or 0
        if spent > budget.limit:
            return next((later for later in budget.replied if later.start > request.end), None)
    return None


def _tokens(request: ModelCall) -> int:
    return request.usage.input + request.usage.output if request.usage else 0
