"""What a criterion is, and what it may say."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from harnesstrace.runs.evidence import Citable, View
from harnesstrace.runs.whole_run import Run


class Verdict(StrEnum):
    """In order of precedence: a run's verdict is the first that occurs."""

    FAIL = "fail"
    UNKNOWN = "unknown"
    PASS = "pass"
    NOT_APPLICABLE = "n/a"


class Severity(StrEnum):
    HIGH = "high"
    """A silent loss or a wrong action."""
    MEDIUM = "medium"
    LOW = "low"
    """A loud one."""


class Layer(StrEnum):
    HARNESS = "harness"
    AGENT = "agent"


@dataclass(frozen=True, slots=True)
class Finding:
    """A criterion's verdict on one place."""

    verdict: Verdict
    message: str = ""
    sources: tuple[Citable, ...] = ()
    about: tuple[object, ...] = ()
    """The incident: the tool calls, model calls or agents that went wrong."""
    lacks_evidence: bool = False
    """Of an unknown: not even a judge could decide it."""


PASSED = Finding(Verdict.PASS)
NO_CONTENT = "the text is not in the dump: analyze the journal, or export with content on"


def passed(*_sources: Citable | None) -> Finding:
    """The criterion applied here, and held."""
    return PASSED


def failed(message: str, *sources: Citable | None, about: object = ()) -> Finding:
    """The evidence shows the defect. Cite both sides; keep recorded text out of the message."""
    incident = tuple(filter(None, about if isinstance(about, tuple) else (about,)))
    return Finding(Verdict.FAIL, message, tuple(filter(None, sources)), incident)


def unknown(message: str, *sources: Citable | None) -> Finding:
    """The criterion applied here, but the evidence does not decide it. Say what would."""
    return Finding(Verdict.UNKNOWN, message, tuple(filter(None, sources)))


_HOW_TO_GET = {
    View.ASKED: "call harnesstrace.instrument() in the agent's process",
    View.SHOWN: "call harnesstrace.instrument() in the agent's process",
    View.RAN: "call harnesstrace.instrument(), and put @harnesstrace.tool on hand-written tools",
    View.RECORDED: "call harnesstrace.instrument() with a supported framework",
    View.RETURNED: "put @harnesstrace.run on the function that returns the agent's answer",
}


def missing(view: View, *sources: Citable | None) -> Finding:
    return _lacking(f"the {view} view is missing: {_HOW_TO_GET[view]}", sources)


def no_content(*sources: Citable | None) -> Finding:
    return _lacking(NO_CONTENT, sources)


def _lacking(message: str, sources: tuple[Citable | None, ...]) -> Finding:
    return Finding(Verdict.UNKNOWN, message, tuple(filter(None, sources)), lacks_evidence=True)


Rule = Callable[[Run], Iterable[Finding]]


@dataclass(frozen=True)
class Criterion:
    id: str
    severity: Severity
    rule: Rule
    yields_to: tuple[str, ...] = ()
    """More specific criteria. Where one of them fails on the same incident, this one stays silent."""
    judged: bool = False

    def __call__(self, run: Run) -> Iterable[Finding]:
        return self.rule(run)

    @cached_property
    def component(self) -> str:
        return self.id.partition("/")[0]

    @cached_property
    def layer(self) -> Layer:
        return Layer.AGENT if self.component == Layer.AGENT else Layer.HARNESS

    @property
    def summary(self) -> str:
        """The docstring's first paragraph."""
        return next(iter(self._paragraphs()), "")

    @property
    def reason(self) -> str:
        """The paragraphs between the summary and the fix."""
        return "\n\n".join(text for text in self._paragraphs()[1:] if not text.startswith("Fix:"))

    @property
    def fix(self) -> str:
        fixes = (text.removeprefix("Fix:").strip() for text in self._paragraphs() if text.startswith("Fix:"))
        return next(fixes, "")

    def _paragraphs(self) -> list[str]:
        return [" ".join(text.split()) for text in (inspect.getdoc(self.rule) or "").split("\n\n") if text]


def criterion(
    id: str, *, severity: Severity | str = Severity.MEDIUM, yields_to: Iterable[str] = ()
) -> Callable[[Rule], Criterion]:
    """Make a criterion of a function that yields a finding for each place where it applies."""
    return lambda rule: Criterion(id, Severity(severity), rule, tuple(yields_to))
