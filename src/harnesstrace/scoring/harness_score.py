"""The harness score: each failed criterion takes a share of what is left, and no pass wins that back."""

from collections.abc import Callable, Iterable, Mapping
from typing import Final, TypeAlias

from harnesstrace.criteria.engine import CRASHED
from harnesstrace.scoring.report_model import Interval, Rate, RunVerdict, Score
from harnesstrace.scoring.statistics import share, wilson
from harnesstrace.semconv import Component

Weights: TypeAlias = Mapping[str, float]
COSTS: Final = {"high": 0.30, "medium": 0.12, "low": 0.04}
"""The share that a criterion takes if it fails in every run that challenged it. Failing at all takes half of that."""
LEAST_COVERAGE: Final = 0.8
"""Below this, a score is provisional."""
NO_MODEL_CALL: Final = "no model call was seen"
NOTHING_CHALLENGED: Final = "no criterion was challenged"


def rates(verdicts: Iterable[RunVerdict], severities: Mapping[str, str]) -> dict[str, Rate]:
    found: dict[str, Rate] = {}
    for verdict in verdicts:
        if verdict.verdict == "n/a":
            continue
        if (rate := found.get(verdict.criterion)) is None:
            rate = found[verdict.criterion] = Rate(verdict.layer, severities.get(verdict.criterion, "medium"))
        if verdict.verdict == "unknown" and verdict.message.startswith(CRASHED):
            rate.why_unknown = verdict.message
        if verdict.layer == "advice":
            rate.advised += verdict.verdict == "fail"
            continue
        rate.layer = verdict.layer
        rate.challenged += verdict.challenged
        if verdict.verdict == "pass":
            rate.passed += 1
        elif verdict.verdict == "fail":
            rate.failed += 1
        else:
            rate.unknown += 1
            rate.why_unknown = rate.why_unknown or verdict.message
    return found


def crashed_criteria(table: Mapping[str, Rate]) -> list[str]:
    """Return the ids of the criteria, of any layer, that crashed in at least one run."""
    return sorted(name for name, rate in table.items() if rate.why_unknown and rate.why_unknown.startswith(CRASHED))


def why_not_scorable(table: Mapping[str, Rate], saw_a_model: bool) -> str | None:
    """Return the reason why runs with these rates get no score at all, if there is one."""
    if crashed := crashed_criteria(table):
        others = f" and {len(crashed) - 1} more" if len(crashed) > 1 else ""
        return f"the criterion {crashed[0]}{others} crashed, so defects may have been missed"
    return None if saw_a_model else NO_MODEL_CALL


def of_the_harness(table: Mapping[str, Rate]) -> dict[str, Rate]:
    return {name: rate for name, rate in table.items() if rate.layer == "harness"}


def by_component(table: Mapping[str, Rate]) -> dict[str, dict[str, Rate]]:
    parts: dict[str, dict[str, Rate]] = {component.value: {} for component in Component}
    for name, rate in table.items():
        parts.setdefault(name.partition("/")[0], {})[name] = rate
    return parts


def score_of(table: Mapping[str, Rate], weights: Weights, scorable: bool) -> Score:
    """Compute the score of these harness criteria: all of them, or one component's."""
    decided = sum(rate.passed + rate.failed for rate in table.values())
    coverage = share(decided, decided + sum(rate.unknown for rate in table.values()))
    challenged = sum(rate.challenged > 0 for rate in table.values())
    if not scorable or not challenged:
        return Score(None, coverage, challenged)
    return Score(_product(table, weights, lambda rate: rate.failed / rate.challenged), coverage, challenged)


def score_interval(table: Mapping[str, Rate], weights: Weights) -> Interval | None:
    """Compute the score with each failure rate at the ends of its interval. None if nothing failed."""
    if not any(rate.failed for rate in table.values()):
        return None

    def at(end: int) -> float:
        return _product(table, weights, lambda rate: (wilson(rate.failed, rate.challenged) or (0, 1))[end])

    return at(1), at(0)


def _product(table: Mapping[str, Rate], weights: Weights, rate_of: Callable[[Rate], float]) -> float:
    score = 100.0
    for name, rate in table.items():
        if rate.failed:
            weight = weights.get(name, 1) * weights.get(name.partition("/")[0], 1)
            score *= 1 - min(1, COSTS[rate.severity] * weight) * (1 + rate_of(rate)) / 2
    return round(score, 1)


def mean_pass_rate(table: Mapping[str, Rate], weights: Weights) -> float | None:
    decided = {name: rate for name, rate in table.items() if rate.passed or rate.failed}
    return _mean({name: 100 * rate.passed / (rate.passed + rate.failed) for name, rate in decided.items()}, weights)


def macro_pass_rate(table: Mapping[str, Rate], weights: Weights) -> float | None:
    """Average the components' mean pass rates."""
    means = {component: mean_pass_rate(own, weights) for component, own in by_component(table).items()}
    return _mean({component: mean for component, mean in means.items() if mean is not None}, weights)


def _mean(values: Mapping[str, float], weights: Weights) -> float | None:
    total = sum(weights.get(name, 1) for name in values)
    return sum(value * weights.get(name, 1) for name, value in values.items()) / total if total else None
