import re

from harnesstrace.align.diff.decode import plain
from harnesstrace.align.notices.harness_text import harness_text, says_nothing
from harnesstrace.align.notices.wording import is_english, wording_of
from harnesstrace.criteria.call_facts import shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text, require, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run, ToolCall


def _has_a_pending_state(run: Run, text: str) -> bool:
    states = "|".join(map(re.escape, run.policy.pending_states))
    return bool(re.search(rf"(?<![^\W_])(?:{states})(?![^\W_])", plain(text), re.IGNORECASE))


def _is_pending(call: ToolCall) -> bool:
    if not call.run.policy.pending_states or call.shown is None:
        return False
    if call.result is None:
        require(call, View.RAN)
        return False
    return _has_a_pending_state(call.run, readable_text(call.result.content, call.shown))


@criterion("lifecycle/pending-not-final", Severity.HIGH, on=ToolCall, when=_is_pending)
def pending_not_final(call: ToolCall) -> Finding | None:
    """An operation that is still pending is not shown to the model as done.

    The pending states are the policy's `pending_states`, such as `queued`.

    Fix: pass the operation's own state on to the model, or poll until it is final.
    """
    if _has_a_pending_state(call.run, text_shown(call)) or shown_as_failure(call):
        return passed()
    said = harness_text(call)
    if wording_of(call.run).tells(said, "cut"):
        return None
    if not is_english(said) and not says_nothing(call, said):
        return unknown("the pending state may have been put into other words", call.origin, call.shown)
    return failed("an operation that was still pending was shown without that state", call.origin, call.shown)
