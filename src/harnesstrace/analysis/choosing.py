"""The runs that a user names on the command line."""

from collections.abc import Sequence
from typing import TypeVar

from harnesstrace.ingest import DumpError
from harnesstrace.scoring.conversations import Threaded, threads_of

Named = TypeVar("Named", bound=Threaded)


def runs_named(name: str, runs: Sequence[Named]) -> list[Named]:
    """By a run's or a trace's id, the start of one, a conversation's id, or `last`. Raises `DumpError`."""
    if name == "last" and runs:
        return [runs[-1]]
    whole = [run for run in runs if run.id == name] or [run for run in runs if name in (run.conversation, run.trace_id)]
    if whole:
        return whole
    found = [run for run in runs if run.id.startswith(name)] or [run for run in runs if run.trace_id.startswith(name)]
    if not found:
        raise DumpError(
            f"no run, trace or conversation has an id that starts with {name!r}; `harnesstrace view` lists them"
        )
    if len({run.trace_id for run in found}) > 1:
        raise DumpError(f"{len(found)} runs have an id that starts with {name!r}, such as {found[0].id}")
    return found


def with_earlier_turns(chosen: Sequence[Named], runs: Sequence[Named]) -> list[Named]:
    """`runs` are in order of start."""
    threads = threads_of(runs)
    last = {threads[run.id]: run.start for run in chosen}
    return [run for run in runs if run.start <= last.get(threads[run.id], -1)]
