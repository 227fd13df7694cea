"""Tests whether a model does something else next, once it is shown what it should have been."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct

from harnesstrace.analysis.confirm.counterfactual import Untestable, counterfactual_for
from harnesstrace.analysis.confirm.permutation_test import Action, action_of, difference
from harnesstrace.analysis.judge.chat_endpoint import ChatEndpoint, EndpointError
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.engine import evaluate
from harnesstrace.criteria.verdicts import Finding, Verdict
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.locations import subject_of
from harnesstrace.wire.providers.openai_chat.client import chat_messages, chat_tools

_CHARACTERS_IN_A_TOKEN: Final = 4


class Confirmation(Struct, kw_only=True):
    criterion: str
    run: str
    message: str
    verdict: Literal["confirmed", "not confirmed", "untestable"] = "untestable"
    reason: str = ""
    change: str | None = None
    """How the second request differs."""
    as_it_was: dict[str, int] = {}
    """How often each next action came."""
    as_it_should_be: dict[str, int] = {}
    p_value: float | None = None


class Confirmations(Struct, kw_only=True):
    schema: int = 1
    samples: int
    calls: int
    findings: list[Confirmation]


class Experiment(NamedTuple):
    finding: Confirmation
    model: str = ""
    sides: tuple[list[dict[str, Any]], ...] = ()
    """The messages as they were, and as they should have been. Empty if it cannot be tested."""
    tools: list[dict[str, Any]] | None = None

    def tokens(self) -> int:
        """Estimate the tokens that are sent for one sample of each side."""
        characters = sum(len(json.dumps([side, self.tools], ensure_ascii=False)) for side in self.sides)
        return characters // _CHARACTERS_IN_A_TOKEN


def experiments(run: Run, criteria: Iterable[Criterion], quote: Excerpter) -> Iterator[Experiment]:
    """Plan one experiment for each failed criterion and tool, at its first finding."""
    for result in evaluate(run, criteria):
        firsts: dict[str | None, Finding] = {}
        for finding in result.findings if result.verdict is Verdict.FAIL and result.layer != "agent" else ():
            firsts.setdefault(call.name if isinstance(call := subject_of(finding), ToolCall) else None, finding)
        for finding in firsts.values():
            entry = Confirmation(criterion=result.criterion.id, run=quote(run.id), message=quote(finding.message))
            try:
                fixed = counterfactual_for(result.criterion.id, finding)
            except Untestable as reason:
                entry.reason = str(reason)
                yield Experiment(entry)
                continue
            entry.change = fixed.change
            # Another tracer's dump was never redacted.
            sides = [chat_messages(each) for each in (fixed.request.history, fixed.messages)]
            was, should, tools = quote.whole([*sides, chat_tools((fixed.request.tools or {}).values())])
            yield Experiment(entry, fixed.request.name, (was, should), tools)


def within_limits(
    planned: Iterable[Experiment], samples: int, most_calls: int, most_tokens: int
) -> Iterator[Experiment]:
    for each in planned:
        calls, tokens = len(each.sides) * samples, each.tokens() * samples
        if calls > most_calls or tokens > most_tokens:
            each.finding.reason = (
                f"its {calls} calls and about {tokens:,} tokens would exceed --max-calls or --max-tokens"
            )
            yield Experiment(each.finding)
        else:
            most_calls, most_tokens = most_calls - calls, most_tokens - tokens
            yield each


def run_experiment(
    experiment: Experiment, endpoint: ChatEndpoint, model: str | None, samples: int, quote: Excerpter
) -> None:
    """Sample the model on both requests, and fill in the experiment's finding."""
    entry, more = experiment.finding, {"tools": experiment.tools} if experiment.tools else {}
    was: list[Action] = []
    should: list[Action] = []
    try:
        for _ in range(samples):  # In turns, so that a drift of the endpoint meets both sides alike.
            for actions, messages in zip((was, should), experiment.sides, strict=True):
                actions.append(action_of(endpoint.ask(model or experiment.model, messages, **more)))
    except EndpointError as error:
        entry.reason = f"the endpoint failed: {error}"
        return
    entry.as_it_was, entry.as_it_should_be = (
        dict(Counter(quote.opening(str(action), 200) for action in each).most_common()) for each in (was, should)
    )
    if not any(action.tools or action.text for action in (*was, *should)):
        entry.reason = "every reply was empty"
        return
    differs, p_value = difference(was, should)
    entry.p_value = round(p_value, 4)
    if differs:
        entry.verdict, entry.reason = "confirmed", "the defect changed the model's next step"
    else:
        entry.verdict, entry.reason = "not confirmed", "no difference beyond the model's own noise and wording"
