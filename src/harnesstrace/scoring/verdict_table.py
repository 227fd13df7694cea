"""Turns a run's sparse verdicts into the full list that reports show."""

from collections.abc import Collection, Iterable
from functools import cache

from harnesstrace.criteria.definition import Criterion
from harnesstrace.scoring.report_model import RunVerdict


@cache
def plain_verdict(criterion: str, layer: str, verdict: str, challenged: bool) -> RunVerdict:
    """Return the one object that all runs share for a verdict with no message."""
    return RunVerdict(criterion, str(layer), str(verdict), "", (), challenged=challenged)  # type: ignore[arg-type]


class VerdictTable:
    """The criteria of one analysis, in the order in which reports list them."""

    def __init__(self, criteria: Iterable[Criterion], enforced: Collection[str]) -> None:
        self._blank = [plain_verdict(each.id, each.layer_under(enforced), "n/a", False) for each in criteria]
        self._positions = {verdict.criterion: position for position, verdict in enumerate(self._blank)}

    def complete(self, sparse: list[RunVerdict]) -> list[RunVerdict]:
        """Add `n/a` for each criterion that has no verdict. A criterion may have several."""
        verdicts = self._blank.copy()
        for verdict in map(self.intern, reversed(sparse)):
            position = self._positions[verdict.criterion]
            if verdicts[position] is self._blank[position]:
                verdicts[position] = verdict
            else:
                verdicts.insert(position, verdict)
        return verdicts

    @staticmethod
    def intern(verdict: RunVerdict) -> RunVerdict:
        """Replace a copy of a plain verdict, as unpickling or decoding makes, with the shared object."""
        if verdict.message or verdict.judged or verdict.verdict != "pass" or verdict.signature:
            return verdict
        return plain_verdict(verdict.criterion, verdict.layer, verdict.verdict, verdict.challenged)
