"""The allowances: each names some evidence that a violation is meant, and the breaches that this evidence covers."""

from harnesstrace.provenance.allowances import declared, histories, recordings, replies, sharing, turns
from harnesstrace.provenance.allowances.definition import ALLOWANCES, Allowance, Evidence
from harnesstrace.provenance.breaches import Violation

__all__ = [
    "ALLOWANCES",
    "Evidence",
    "best_excuse",
    "declared",
    "histories",
    "recordings",
    "replies",
    "sharing",
    "turns",
]


def best_excuse(violation: Violation) -> tuple[Evidence, Allowance] | None:
    """Return the strongest evidence that a violation is meant, and the first allowance that has it."""
    best = None
    for allowance in ALLOWANCES:
        if violation.breach in allowance.covers and (evidence := allowance.weigh(violation)):
            if evidence is True or evidence is Evidence.EXCUSES:
                return Evidence.EXCUSES, allowance
            if best is None or evidence.value < best[0].value:
                best = evidence, allowance
    return best
