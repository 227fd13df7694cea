"""Which runs of a report read as one conversation."""

from collections.abc import Iterable
from typing import Protocol


class Threaded(Protocol):
    """A run's report, or as much of it as this."""

    @property
    def id(self) -> str: ...
    @property
    def trace_id(self) -> str: ...
    @property
    def conversation(self) -> str | None: ...
    @property
    def continues(self) -> str | None: ...
    @property
    def start(self) -> int: ...


def threads_of(runs: Iterable[Threaded]) -> dict[str, str]:
    """Map each run's id to that of its conversation's first run. The runs must be in order of start."""
    firsts: dict[str, str] = {}
    named: dict[str, str] = {}
    for run in runs:
        if run.conversation:
            firsts[run.id] = named.setdefault(run.conversation, run.id)
        else:
            firsts[run.id] = firsts.get(run.continues or "", run.id)
    return firsts
