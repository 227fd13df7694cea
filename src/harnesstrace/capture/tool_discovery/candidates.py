"""Keeps the functions that may have been a call's tool, and picks the one whose result the model is shown."""

from types import FrameType
from typing import Final

from harnesstrace.capture.tool_discovery.arguments import Match, Parameters, texts_given
from harnesstrace.capture.tool_discovery.execution import Execution, OpenCall
from harnesstrace.capture.tool_discovery.names import Claim
from harnesstrace.wire import quoting
from harnesstrace.wire.jsontext import strings_in

_MOST_CANDIDATES: Final = 32
"""For each call, and as many general ones: validators, hooks and loggers get the arguments too."""
_MOST_TRIED: Final = 256
"""With those that returned nothing."""


def candidate_for(
    call: OpenCall, frame: FrameType, claim: Claim, given: Parameters, match: Match | None, elsewhere: bool
) -> Execution | None:
    """Return an execution if the function's result is worth keeping until the next request shows whose it was."""
    if elsewhere and (claim is Claim.NONE or match is None):
        return None
    if claim is Claim.NONE and (match is None or call.asked.is_empty or call.tool.name.declared):
        return None
    is_given_the_name = any(type(each) is str and each == call.name for each in given.named.values())
    is_general = claim is Claim.NONE and match is not None and (is_given_the_name or not match.is_declared)
    kept = sum(each.is_general == is_general and not each.is_ruled_out for each in call.executions)
    if kept >= _MOST_CANDIDATES or len(call.executions) >= _MOST_TRIED:
        return None
    arguments = match.arguments if match else call.asked.select(given)
    execution = Execution(call, frame, claim, arguments)
    execution.is_elsewhere, execution.is_general, execution.is_matched = elsewhere, is_general, match is not None
    execution.around = next((each for each in reversed(call.executions) if each.frame is not None), None)
    texts = texts_given(given) if is_general else [each for each in given.loose.values() if type(each) is str]
    execution.is_given_the_name = is_general and call.name in texts
    own = {call.name, call.id, call.asked.raw, *strings_in(call.asked.value)}
    own.update(each for each in arguments.values() if type(each) is str)
    execution.other_texts = [each for each in texts if each not in own]
    return execution


def source_of(shown: str, candidates: list[Execution]) -> Execution | None:
    """Return the candidate whose result the model is shown: the best claim wins, and then the first to start."""
    ranked = sorted(candidates, key=lambda each: (each.is_general, each.is_elsewhere, -each.claim))
    fitting = [each for each in ranked if _is_the_source(each, shown)]
    if not fitting:
        return None
    best = fitting[0]
    for inner in fitting[1:]:
        if best in inner.lineage() and inner.claim == best.claim and _only_passes_on(best, inner):
            best = inner
    return None if best.is_general and _may_be_the_harness(best, candidates) else best


def _is_the_source(candidate: Execution, shown: str) -> bool:
    # With other arguments it may have served another user, whose result opens with the same words.
    if not candidate.is_matched and not quoting.quotes_at_length(shown, candidate.outcome or ""):
        return False
    return candidate.is_shown_in(shown)


def _only_passes_on(outer: Execution, inner: Execution) -> bool:
    """Say whether a function only hands on, cuts or wraps what a function inside it gave."""
    if outer.is_general:
        return outer.is_given_the_name or not inner.is_given_the_name
    return not inner.is_general and len(inner.outcome or "") >= len(outer.outcome or "")


def _may_be_the_harness(general: Execution, candidates: list[Execution]) -> bool:
    """Say whether the real tool may have run unseen, so that to compare this function's result would prove nothing.

    A function that is given the tool's name counts only if a dispatcher in another module routed the call to it.
    """
    others = (each for each in candidates if not each.is_general and general in each.lineage())
    if any(each.is_matched and not each.is_ruled_out for each in others):
        return True
    routers = (each for each in general.lineage() if each.is_given_the_name)
    return general.is_given_the_name and all(each.module == general.module for each in routers)
