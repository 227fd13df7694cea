"""Matches findings against the policy's `accept` entries."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.verdicts import Finding
from harnesstrace.runs.model.run import Agent, Run, ToolCall
from harnesstrace.scoring.locations import locate, subject_of
from harnesstrace.settings.policy import Accepted


def accepting_entries(run: Run, criterion: Criterion, finding: Finding) -> list[int]:
    """Return the positions of the entries that accept a finding. Entries that name arguments must cover all of its."""
    entries = {
        position: entry
        for position, entry in enumerate(run.policy.accept)
        if entry.criterion == criterion.id and not entry.has_expired and _fits(entry, run, criterion, finding)
    }
    patterns = [entry.argument for entry in entries.values() if entry.argument]
    if all(any(fnmatchcase(name, pattern) for pattern in patterns) for name in finding.arguments):
        return list(entries)
    return [position for position, entry in entries.items() if entry.argument is None]


def tool_of(finding: Finding) -> str | None:
    return next((thing.name for thing in finding.about if isinstance(thing, ToolCall)), None)


def _fits(entry: Accepted, run: Run, criterion: Criterion, finding: Finding) -> bool:
    conditions = (
        (entry.tool, [tool_of(finding) or ""]),
        (entry.argument, finding.arguments),
        (entry.agent, _agent_names(finding)),
        (entry.at, _places(run, criterion, finding)),
    )
    return all(any(fnmatchcase(name, pattern) for name in names) for pattern, names in conditions if pattern)


def _agent_names(finding: Finding) -> Iterator[str]:
    """Yield the name of the agent at work, and those of the runs and the dispatch around it, but not a parent's."""
    subject = subject_of(finding)
    owner = subject.inner[-1] if isinstance(subject, Agent) else getattr(subject, "agent", None)
    if subject is None or owner is None:
        return
    time = subject.end if isinstance(subject, Agent) else subject.start
    for agent in owner.lineage():
        receivers = [handoff.name for handoff in agent.handoffs if handoff.start < time]
        yield receivers[-1] if receivers else agent.name
        if agent.is_child or agent.aside:
            return


def _places(run: Run, criterion: Criterion, finding: Finding) -> Iterator[str]:
    """Yield the ways to write a finding's place in the code: its file, alone or with the line or the function."""
    location = locate(run, criterion, finding)
    for place in location.places() if location else ():
        if place.file:
            yield place.file
            yield from (f"{place.file}:{detail}" for detail in (place.line, place.function) if detail)
