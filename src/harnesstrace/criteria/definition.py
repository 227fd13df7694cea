"""What a criterion declares: its subject, its challenge, and the views that it needs."""

import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from operator import attrgetter
from typing import Any, Final, TypeAlias

from harnesstrace.criteria.verdicts import Finding
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall

RuleResult: TypeAlias = Finding | Iterable[Finding] | None


class Severity(StrEnum):
    HIGH = "high"
    """A silent wrong, a wrong action or a leak."""
    MEDIUM = "medium"
    """The model or the caller is left without something, but is not misled."""
    LOW = "low"
    """It fails loudly, or costs only a little work."""


class Layer(StrEnum):
    HARNESS = "harness"
    AGENT = "agent"
    ADVICE = "advice"


_SUBJECTS: Final[dict[object, Callable[[Run], Iterable[Any]]]] = {
    Run: lambda run: (run,),
    Agent: attrgetter("agents"),
    ModelCall: attrgetter("model_calls"),
    ToolCall: attrgetter("tool_calls"),
}


@dataclass(frozen=True)
class Criterion:
    id: str
    severity: Severity
    rule: Callable[[Any], RuleResult]
    on: Any = Run
    when: Callable[[Any], object] | None = None
    needs: tuple[View, ...] = ()
    invariant: bool = False
    advice: bool = False
    yields_to: tuple[str, ...] = ()
    judged: bool = False

    def __call__(self, subject: Any) -> RuleResult:
        return self.rule(subject)

    @cached_property
    def subjects(self) -> Callable[[Run], Iterable[Any]]:
        return _SUBJECTS.get(self.on, self.on)

    @cached_property
    def component(self) -> str:
        return self.id.partition("/")[0]

    @cached_property
    def layer(self) -> Layer:
        if self.component == Layer.AGENT:
            return Layer.AGENT
        return Layer.ADVICE if self.advice else Layer.HARNESS

    def layer_under(self, enforced: Collection[str]) -> Layer:
        """Return its layer under a policy: advice that is enforced counts against the harness."""
        return Layer.HARNESS if self.id in enforced and self.layer is Layer.ADVICE else self.layer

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
    id: str,
    severity: Severity | str = Severity.MEDIUM,
    *,
    on: type | Callable[[Run], Iterable[object]] = Run,
    when: Callable[[Any], object] | None = None,
    needs: View | Iterable[View] = (),
    invariant: bool = False,
    advice: bool = False,
    yields_to: Iterable[str] = (),
) -> Callable[[Callable[[Any], RuleResult]], Criterion]:
    """Make a criterion of a function that gives a finding, several, or None, for one subject.

    Args:
        on: `ToolCall`, `ModelCall`, `Agent` or `Run`; or a function that gives a run's subjects, and an unknown for
            each that it could not see.
        when: whether the subject challenges the criterion: its hazard arose there. By default every subject does.
        needs: the views without which the verdict on a subject is unknown.
        invariant: it can fail on any subject, but a pass is only a challenge where `when` says so.
        advice: all that it finds is advice.
        yields_to: more specific criteria. Where one of them fails on the same incident, this one stays silent.
    """
    views = (needs,) if isinstance(needs, View) else tuple(needs)
    return lambda rule: Criterion(id, Severity(severity), rule, on, when, views, invariant, advice, tuple(yields_to))
