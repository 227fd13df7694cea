"""Runs' verdicts -> rates, scores and the summary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median

from harnesstrace.scoring.report_model import (
    DeliveryModes,
    Group,
    Rate,
    Replanning,
    RunReport,
    RunVerdict,
    Score,
    Summary,
)
from harnesstrace.scoring.statistics import difference, mean_interval, share, wilson
from harnesstrace.semconv import Component

Weights = Mapping[str, float]
_NO_LABEL = "(none)"


def rates(verdicts: Iterable[RunVerdict]) -> dict[str, Rate]:
    found: dict[str, Rate] = {}
    for verdict in verdicts:
        if verdict.verdict == "n/a":
            continue
        rate = found.get(verdict.criterion) or found.setdefault(verdict.criterion, Rate(verdict.layer, ""))
        if verdict.verdict == "pass":
            rate.passed += 1
        elif verdict.verdict == "fail":
            rate.failed += 1
        else:
            rate.unknown += 1
            rate.why_unknown = rate.why_unknown or verdict.message
    return found


def _mean(values: Mapping[str, float], weights: Weights) -> float | None:
    total = sum(weights.get(name, 1) for name in values)
    return sum(value * weights.get(name, 1) for name, value in values.items()) / total if total else None


def _decided(table: Mapping[str, Rate]) -> dict[str, float]:
    return {
        name: 100 * rate.passed / (rate.passed + rate.failed)
        for name, rate in table.items()
        if rate.passed or rate.failed
    }


def _score(table: Mapping[str, Rate], value: float | None) -> Score:
    decided = sum(rate.passed + rate.failed for rate in table.values())
    coverage = share(decided, decided + sum(rate.unknown for rate in table.values()))
    return Score(
        None if value is None else round(value, 1), coverage, sum(bool(r.passed or r.failed) for r in table.values())
    )


def harness_scores(table: Mapping[str, Rate], weights: Weights) -> tuple[Score, dict[str, Score]]:
    """The total, and each component's."""
    harness = {name: rate for name, rate in table.items() if rate.layer == "harness"}
    parts: dict[str, dict[str, Rate]] = {component.value: {} for component in Component}
    for name, rate in harness.items():
        parts.setdefault(name.partition("/")[0], {})[name] = rate
    means = {component: _mean(_decided(own), weights) for component, own in parts.items()}
    total = _mean({component: mean for component, mean in means.items() if mean is not None}, weights)
    return _score(harness, total), {component: _score(own, means[component]) for component, own in parts.items()}


def successes(runs: Sequence[RunReport]) -> tuple[int, int]:
    """The tasks that passed, and those whose outcome is known."""
    return sum(run.outcome == "success" for run in runs), sum(run.outcome != "unknown" for run in runs)


def _hidden(runs: Sequence[RunReport]) -> int:
    return sum(run.attribution.kind == "absorbed" for run in runs)


def replanning(runs: Sequence[RunReport]) -> Replanning | None:
    responses = [response for run in runs for response in run.replanning]
    if not responses:
        return None
    by_scenario: dict[str, list[float]] = {}
    for run in runs:
        for scenario in dict.fromkeys(response.scenario for response in run.replanning):
            if scores := [r.score for r in run.replanning if r.scenario == scenario and r.score is not None]:
                by_scenario.setdefault(scenario, []).append(fmean(scores))
    scenarios = {scenario: fmean(scores) for scenario, scores in sorted(by_scenario.items())}
    return Replanning(
        round(fmean(scenarios.values()), 1) if scenarios else None,
        {scenario: round(score, 1) for scenario, score in scenarios.items()},
        share(sum(r.consistent[0] for r in responses), sum(r.consistent[1] for r in responses)),
        sum(len(response.stale_writes) for response in responses),
    )


def summarise(runs: Sequence[RunReport], spans: int, weights: Weights, severities: Mapping[str, str]) -> Summary:
    table = rates(verdict for run in runs for verdict in run.verdicts)
    for name, rate in table.items():
        rate.severity = severities.get(name, "")
        rate.rate, rate.interval = (
            share(rate.passed, rate.passed + rate.failed),
            wilson(rate.passed, rate.passed + rate.failed),
        )
    total, components = harness_scores(table, weights)
    agent = _mean(_decided({name: rate for name, rate in table.items() if rate.layer == "agent"}), weights)
    passed, known = successes(runs)
    scored = [run for run in runs if run.harness_score is not None]
    lags = [stages.lag_seconds for run in runs for stages in run.delegations if stages.lag_seconds is not None]
    return Summary(
        runs=len(runs),
        spans=spans,
        model_calls=sum(run.model_calls for run in runs),
        tool_calls=sum(run.tool_calls for run in runs),
        harness_score=total.score,
        coverage=total.coverage,
        exercised=total.exercised,
        task_success=share(passed, known),
        task_success_interval=wilson(passed, known),
        outcomes_known=known,
        hidden_failures=share(_hidden(runs), known),
        clean_runs=share(sum(not run.failures for run in scored), len(scored)),
        agent_score=None if agent is None else round(agent, 1),
        components=components,
        criteria=dict(sorted(table.items())),
        attribution=dict(Counter(str(run.attribution.kind) for run in runs).most_common()),
        views=dict(sorted(Counter(view for run in runs for view in run.views).items())),
        replanning=replanning(runs),
        delivery_lag_seconds=round(median(lags), 4) if lags else None,
        tokens=sum(run.tokens for run in runs),
        seconds=round(sum(run.seconds for run in runs), 3),
    )


def group(labels: dict[str, str], runs: Sequence[RunReport], weights: Weights) -> Group:
    total, _ = harness_scores(rates(verdict for run in runs for verdict in run.verdicts), weights)
    passed, known = successes(runs)
    each = [run.harness_score for run in runs if run.harness_score is not None]
    measures: dict[str, list[float]] = {
        "tokens": [run.tokens for run in runs],
        "turns": [run.model_calls for run in runs],
        "seconds": [run.seconds for run in runs],
    }
    return Group(
        labels,
        len(runs),
        total.score,
        mean_interval(each, total.score, 100.0),
        total.coverage,
        share(passed, known),
        wilson(passed, known),
        share(_hidden(runs), known),
        wilson(_hidden(runs), known),
        replanning(runs),
        {name: (round(fmean(values), 2), mean_interval(values)) for name, values in measures.items()},
    )


def grouped(runs: Sequence[RunReport], names: Sequence[str], weights: Weights) -> list[Group]:
    members: dict[tuple[str, ...], list[RunReport]] = {}
    for run in runs:
        members.setdefault(tuple(run.labels.get(name, _NO_LABEL) for name in names), []).append(run)
    return [group(dict(zip(names, values, strict=True)), own, weights) for values, own in sorted(members.items())]


def delivery(runs: Sequence[RunReport], weights: Weights) -> DeliveryModes | None:
    batched, later = ([run for run in runs if run.labels.get("delivery") == mode] for mode in ("batched", "async"))
    if not batched or not later:
        return None
    change = difference(successes(batched), successes(later))
    groups = group({"delivery": "batched"}, batched, weights), group({"delivery": "async"}, later, weights)
    return DeliveryModes(*groups, change and change[0], change and change[1])
