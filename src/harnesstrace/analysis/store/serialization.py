"""What was scored, as bytes. A verdict that has nothing to add is one number."""

import itertools
from typing import get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.analysis.scorer import Scored
from harnesstrace.criteria.definition import Layer
from harnesstrace.ingest import Problem
from harnesstrace.scoring.report_model import RunReport, RunVerdict, VerdictName
from harnesstrace.scoring.run_report import plain_verdict


class _Packed(Struct, omit_defaults=True):
    runs: list[tuple[RunReport, list[int | RunVerdict]]] = []
    spans: int = 0
    losses: dict[str, int] = {}
    rows_matched: set[int] = set()
    notices: list[str] = []
    other_traces: int = 0
    problems: list[Problem] = []


class Serializer:
    """Only one that has the same criteria can unpack. RunFingerprint are left out."""

    def __init__(self, criteria: tuple[str, ...]) -> None:
        forms = itertools.product(criteria, Layer, get_args(VerdictName), (False, True))
        self._plain = list(itertools.starmap(plain_verdict, forms))
        self._numbers = {id(verdict): number for number, verdict in enumerate(self._plain)}
        self._decode = msgspec.json.Decoder(_Packed).decode

    def pack(self, scored: Scored, problems: list[Problem]) -> bytes:
        number = self._numbers.get
        runs = [(replace(run, verdicts=[]), [number(id(each), each) for each in run.verdicts]) for run in scored.runs]
        counts = scored.spans, scored.losses, scored.rows_matched, scored.notices, scored.other_traces
        return msgspec.json.encode(_Packed(runs, *counts, problems))

    def unpack(self, data: bytes, scored: Scored, problems: list[Problem]) -> None:
        """Adds it to these two."""
        packed, plain = self._decode(data), self._plain
        for run, verdicts in packed.runs:
            run.verdicts = [plain[each] if isinstance(each, int) else each for each in verdicts]
            scored.runs.append(run)
        scored.spans += packed.spans
        scored.other_traces += packed.other_traces
        scored.rows_matched |= packed.rows_matched
        scored.notices += packed.notices
        problems += packed.problems
        if packed.losses:
            scored.losses.update(packed.losses)
