"""What a criterion may say of one place in a run."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.runs.model.evidence import Citable, View


class Verdict(StrEnum):
    """In order of precedence: a run's verdict is the first that occurs."""

    FAIL = "fail"
    UNKNOWN = "unknown"
    PASS = "pass"
    NOT_APPLICABLE = "n/a"


class Basis(StrEnum):
    """What a finding rests on."""

    STRUCTURE = "structure"
    """Ids, order, statuses and the alignment of two views. It holds in any language."""
    WORDING = "wording"
    """A reading of the words that the harness or the model wrote."""
    JUDGE = "judge"


class Finding(Struct, frozen=True):
    """A criterion's verdict on one place."""

    verdict: Verdict
    message: str = ""
    sources: tuple[Citable, ...] = ()
    about: tuple[object, ...] = ()
    """The incident: the tool calls, model calls or agents that went wrong."""
    basis: Basis = Basis.STRUCTURE
    is_advice: bool = False
    lacks_evidence: bool = False
    """Of an unknown: not even a judge could decide it."""
    is_unexplained: bool = False
    """Of an unknown: both sides were seen and they differ, but nothing shows whether that is meant."""
    arguments: tuple[str, ...] = ()
    """The names of the tool's arguments that it is about, by which a policy can accept it."""


PASSED: Final = Finding(Verdict.PASS)
NO_CONTENT: Final = "the text is not in the dump: analyze the journal, or export with content on"
PARTIAL_REQUESTS: Final = "the dump does not hold whole requests: call harnesstrace.instrument() in the agent's process"
_HOW_TO_GET: Final = {
    View.ASKED: "call harnesstrace.instrument() in the agent's process",
    View.SHOWN: "call harnesstrace.instrument() in the agent's process",
    View.RAN: "call harnesstrace.instrument(), and put @harnesstrace.tool on hand-written tools",
    View.RECORDED: "call harnesstrace.instrument() with a supported framework",
    View.RETURNED: "put @harnesstrace.run on the function that returns the agent's answer",
}
MISSING_VIEW: Final = {view: f"the {view} view is missing: {advice}" for view, advice in _HOW_TO_GET.items()}


def passed(*_sources: Citable | None) -> Finding:
    """Report that the criterion applied here, and held."""
    return PASSED


def failed(
    message: str,
    *sources: Citable | None,
    about: object = (),
    basis: Basis = Basis.STRUCTURE,
    arguments: Iterable[str] = (),
) -> Finding:
    """Report a defect. Cite both sides as `sources`, and keep recorded text out of the message.

    `about` names the incident, by default the criterion's subject. Baselines and SARIF recognise a finding by its
    message, apart from the numbers in it, so a reworded message counts as a new finding.
    """
    incident = tuple(filter(None, about if isinstance(about, tuple) else (about,)))
    return Finding(Verdict.FAIL, message, tuple(filter(None, sources)), incident, basis, arguments=tuple(arguments))


def advised(message: str, *sources: Citable | None, about: object = (), basis: Basis = Basis.STRUCTURE) -> Finding:
    """Report a choice that a team may make on purpose. It affects no score or gate unless the policy enforces it."""
    return replace(failed(message, *sources, about=about, basis=basis), is_advice=True)


def unknown(message: str, *sources: Citable | None) -> Finding:
    """Report that the evidence does not decide the criterion here. The message should say what would."""
    return Finding(Verdict.UNKNOWN, message, tuple(filter(None, sources)))


def unexplained(message: str, *sources: Citable | None, about: object = (), arguments: Iterable[str] = ()) -> Finding:
    """Report that two views differ, and that nothing shows whether this is meant. Cite both sides as `sources`."""
    finding = failed(message, *sources, about=about, arguments=arguments)
    return replace(finding, verdict=Verdict.UNKNOWN, is_unexplained=True)


def missing(view: View, *sources: Citable | None) -> Finding:
    return _lacking(MISSING_VIEW[view], sources)


def no_content(*sources: Citable | None) -> Finding:
    return _lacking(NO_CONTENT, sources)


def by_wording(says: Disclosure, failure: str, doubt: str, *sources: Citable | None, about: object = ()) -> Finding:
    """Pass if the harness disclosed something, fail if it said nothing, and give unknown if its words are unclear."""
    if says is Disclosure.YES:
        return PASSED
    if says is Disclosure.UNCLEAR:
        return unknown(doubt, *sources)
    return failed(failure, *sources, about=about, basis=Basis.WORDING)


def _lacking(message: str, sources: tuple[Citable | None, ...]) -> Finding:
    return Finding(Verdict.UNKNOWN, message, tuple(filter(None, sources)), lacks_evidence=True)
