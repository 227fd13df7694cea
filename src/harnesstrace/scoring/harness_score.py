"""The harness score: each failed criterion takes a share of what is left, and no pass wins that back."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Final, TypeAlias

from harnesstrace.criteria.engine import CRASHED
from harnesstrace.runs.model.evidence import View
from harnesstrace.scoring.report_model import Interval, Rate, RunVerdict, Score
from harnesstrace.scoring.statistics import share, wilson
from harnesstrace.semconv import Component

Weights: TypeAlias = Mapping[str, float]
COSTS: Final = {"high": 0.30, "medium": 0.12, "low": 0.04}
"""The share that a criterion takes if it fails in every run that challenged it. Failing at all takes half of that.

Unexplained differences take the share of a low severity, whatever their criterion's is.
"""
NO_MODEL_CALL: Final = "no model call was seen"
NOTHING_CHALLENGED: Final = "no criterion was challenged"
_QUESTION_AND_ANSWER: Final = frozenset((View.SHOWN, View.ASKED))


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
        elif verdict.unexplained:
            rate.unexplained += 1
        else:
            rate.unknown += 1
            rate.why_unknown = rate.why_unknown or verdict.message
    return found


def crashed_criteria(table: Mapping[str, Rate]) -> list[str]:
    """Return the ids of the criteria, of any layer, that crashed in at least one run."""
    return sorted(name for name, rate in table.items() if rate.why_unknown and rate.why_unknown.startswith(CRASHED))


def why_no_score(
    table: Mapping[str, Rate], model_calls: int, views: Collection[str], least_coverage: float
) -> str | None:
    """Return the reason why runs with these rates and views get no score, if there is one."""
    if crashed := crashed_criteria(table):
        others = f" and {len(crashed) - 1} more" if len(crashed) > 1 else ""
        return f"the criterion {crashed[0]}{others} crashed, so defects may have been missed"
    if not model_calls:
        return NO_MODEL_CALL
    harness = of_the_harness(table)
    coverage = coverage_of(harness)
    if coverage is None:
        return NOTHING_CHALLENGED
    if coverage < least_coverage:
        return f"the coverage is {100 * coverage:g}%, and a score needs {100 * least_coverage:g}%"
    if _QUESTION_AND_ANSWER.issubset(views) or any(rate.challenged for rate in harness.values()):
        return None
    return NOTHING_CHALLENGED


def of_the_harness(table: Mapping[str, Rate]) -> dict[str, Rate]:
    return {name: rate for name, rate in table.items() if rate.layer == "harness"}


def by_component(table: Mapping[str, Rate]) -> dict[str, dict[str, Rate]]:
    parts: dict[str, dict[str, Rate]] = {component.value: {} for component in Component}
    for name, rate in table.items():
        parts.setdefault(name.partition("/")[0], {})[name] = rate
    return parts


def coverage_of(table: Mapping[str, Rate]) -> float | None:
    """Compute the share of the verdicts for which the evidence was there."""
    seen = sum(rate.passed + rate.failed + rate.unexplained for rate in table.values())
    return share(seen, seen + sum(rate.unknown for rate in table.values()))


def score_of(table: Mapping[str, Rate], weights: Weights, scorable: bool) -> Score:
    """Compute the score of these harness criteria: all of them, or one component's."""
    score = _product(table, weights, lambda count, runs: count / runs) if scorable else None
    return Score(score, coverage_of(table), sum(rate.challenged > 0 for rate in table.values()))


def score_interval(table: Mapping[str, Rate], weights: Weights) -> Interval | None:
    """Compute the score with each failure rate at the ends of its interval. None if nothing lowers the score."""
    if not any(rate.failed or rate.unexplained for rate in table.values()):
        return None

    def at(end: int) -> float:
        return _product(table, weights, lambda count, runs: (wilson(count, runs) or (0, 1))[end])

    return at(1), at(0)


def _product(table: Mapping[str, Rate], weights: Weights, rate_of: Callable[[int, int], float]) -> float:
    score = 100.0
    for name, rate in table.items():
        if rate.failed or rate.unexplained:
            weight = weights.get(name, 1) * weights.get(name.partition("/")[0], 1)
            for count, cost in ((rate.failed, COSTS[rate.severity]), (rate.unexplained, COSTS["low"])):
                if count:
                    score *= 1 - min(1, cost * weight) * (1 + rate_of(count, rate.challenged)) / 2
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
