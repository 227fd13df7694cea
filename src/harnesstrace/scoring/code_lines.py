"""Reads from a run's spans which lines of the harness its steps came from."""

from typing import Any, NamedTuple

from harnesstrace import semconv
from harnesstrace.capture.spans.code_owners import Owner, owner_of_installed
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.model.caching import once
from harnesstrace.runs.model.run import Run
from harnesstrace.runs.model.steps import Step


class Line(NamedTuple):
    file: str
    line: int | None
    function: str | None
    release: str | None = None

    @property
    def owner(self) -> Owner:
        if self.file.startswith(semconv.LIBRARY_PREFIX):
            return owner_of_installed(self.file.removeprefix(semconv.LIBRARY_PREFIX))
        return Owner.PROJECT

    @property
    def is_the_programs(self) -> bool:
        return self.owner in (Owner.PROJECT, Owner.APPLICATION)

    @property
    def scope(self) -> tuple[str, str]:
        """Its file and function. A comprehension or a lambda counts as a part of the function around it."""
        return self.file, (self.function or "").partition(".<locals>.<")[0]


class Suspect(NamedTuple):
    """A line that may be a finding's cause, if it was recorded, and what it does."""

    line: Line | None
    does: str


def code_of(step: Step, run: Run) -> Line | None:
    """Return a step's function, or for other steps the program's nearest line. None if that is a library's."""
    attributes = _attributes(step, run)
    if not (file := read_steps.text(attributes, semconv.CODE_FILE)):
        return None
    number = read_steps.number(attributes, semconv.CODE_LINE)
    line = Line(file, number, read_steps.text(attributes, semconv.CODE_FUNCTION))
    return line if line.is_the_programs else None


def caller_of(step: Step, run: Run) -> Line | None:
    """Return the line that gave a run's result. Older journals also have it for the line that called a tool."""
    return _parsed(read_steps.text(_attributes(step, run), semconv.CODE_CALLER) or "")


def stack_of(step: Step, run: Run) -> list[Line]:
    """Return the harness's lines that led to a step, innermost first."""
    entries = read_steps.items(_stack_holders(run).get(step.span_id, {}), semconv.CODE_STACK)
    return [line for entry in entries if (line := _parsed(str(entry)))]


def relays_of(request: Step, run: Run) -> int:
    """Count the first lines of a request's stack whose functions were given its messages."""
    return read_steps.number(_stack_holders(run).get(request.span_id, {}), semconv.CODE_RELAYS) or 0


def release_near(line: Line, run: Run) -> str | None:
    """Return the release of an installed line, or else of another line of its package in the run's stacks."""
    if line.release or line.owner is Owner.PROJECT:
        return line.release
    package = "/".join(line.file.split("/")[:2]) + "/"
    entries = (
        str(each) for span in run.spans.values() for each in read_steps.items(span.attributes, semconv.CODE_STACK)
    )
    return next((each.partition(semconv.RELEASE_MARK)[2] or None for each in entries if each.startswith(package)), None)


@once
def _stack_holders(run: Run) -> dict[str, dict[str, Any]]:
    """For each span, find the attributes that hold its stack: its own, or those of an earlier span of its kind."""
    latest: dict[str | None, dict[str, Any]] = {}
    found = {}
    for span in sorted(run.spans.values(), key=lambda span: read_steps.number(span.attributes, semconv.SEQUENCE) or 0):
        kind = read_steps.text(span.attributes, semconv.KIND)
        if semconv.CODE_STACK in span.attributes:
            latest[kind] = span.attributes
        if kind in latest:
            found[span.span_id] = latest[kind]
    return found


def _attributes(step: Step, run: Run) -> dict[str, Any]:
    return run.spans[step.span_id].attributes if step.span_id in run.spans else {}


def _parsed(entry: str) -> Line | None:
    place, _, release = entry.partition(semconv.RELEASE_MARK)
    pieces = place.rsplit(":", 2)
    if len(pieces) < 3 or not pieces[1].isdecimal() or len(pieces[1]) > 9:
        return None
    return Line(pieces[0], int(pieces[1]), pieces[2], release or None)
