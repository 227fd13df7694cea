"""What a rule needs to see. Where the recording lacks it, the verdict on that subject is unknown."""

from typing import Final, TypeVar

from msgspec.structs import replace

from harnesstrace.criteria.verdicts import Finding, missing, no_content
from harnesstrace.runs.model.evidence import Citable, View
from harnesstrace.runs.model.run import Agent, Asked, ModelCall, Run, ToolCall
from harnesstrace.wire.messages import Content

T = TypeVar("T")
_RETURNED, _SHOWN = View.RETURNED, View.SHOWN
_OF_A_CALL: Final = {View.ASKED: "asked", View.RAN: "watched", View.RECORDED: "records", View.SHOWN: "shown"}
_PARTIAL: Final = "the dump does not hold whole requests: call harnesstrace.instrument() in the agent's process"


class MissingEvidence(Exception):
    """Ends a rule. The engine gives the finding."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def seen(thing: T | None, view: View) -> T:
    """Return a view such as `call.shown`, or raise `MissingEvidence` if it is None."""
    if thing is None:
        raise MissingEvidence(missing(view))
    return thing


def readable_text(content: Content, *sources: Citable | None) -> str:
    if not isinstance(content, str):
        raise MissingEvidence(no_content(*sources))
    return content


def text_shown(call: ToolCall) -> str:
    """Return the text that the model was told about a call, or raise `MissingEvidence`."""
    shown = seen(call.shown, View.SHOWN)
    return readable_text(shown.content, shown)


def asked_of(call: ToolCall) -> Asked:
    return seen(call.asked, View.ASKED)


def is_unwatched(call: ToolCall) -> bool:
    """Return whether the call was answered, but nothing shows whether a tool ran for it."""
    if call.shown is None or call.watched or call.children or call.denial:
        return False
    return not (call.asked and call.asked.bad)


def has_view(subject: object, view: View) -> bool:
    if isinstance(subject, ToolCall):
        if view is _RETURNED:
            return has_view(subject.agent, view)
        return bool(getattr(subject, _OF_A_CALL[view]))
    if isinstance(subject, ModelCall):
        if view is _SHOWN:
            return not (subject.partial or (subject.previous and subject.previous.partial))
        return subject.finished if view is View.ASKED else has_view(subject.agent, view)
    if isinstance(subject, Run):
        return view in subject.views
    if isinstance(subject, Agent):
        return subject.ended and not subject.run.source if view is View.RETURNED else view in subject.run.views
    return has_view(subject.call, view) if hasattr(subject, "call") else True


def partial_requests() -> Finding:
    return replace(missing(View.SHOWN), message=_PARTIAL)


def require(subject: object, view: View) -> None:
    if has_view(subject, view):
        return
    subject = subject if isinstance(subject, Agent) else getattr(subject, "call", subject)
    if isinstance(subject, ModelCall) and view is View.SHOWN:
        raise MissingEvidence(partial_requests())
    raise MissingEvidence(missing(view, subject if isinstance(subject, ToolCall | ModelCall | Agent) else None))
