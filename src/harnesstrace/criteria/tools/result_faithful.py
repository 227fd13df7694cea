import re
from collections import Counter
from itertools import chain

from harnesstrace.align.call_views import result_alignment, swapped_with
from harnesstrace.align.commands import commands_of
from harnesstrace.align.diff.alignment import Alignment, Change, Fate, Loss
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_one_moment
from harnesstrace.align.diff.structures import written
from harnesstrace.align.notices.harness_text import fresh_text, read_about
from harnesstrace.align.notices.wording import Disclosure, phrase, wording_of
from harnesstrace.criteria.accounting import in_the_history
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import is_unwatched, require, seen
from harnesstrace.criteria.tools.cached_results import cached_from
from harnesstrace.criteria.tools.content_blocks import lost_block
from harnesstrace.criteria.tools.replacements import in_the_place_of, rendered_otherwise, was_worked_on
from harnesstrace.criteria.verdicts import Basis, Finding, advised, failed, no_content, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.semconv import Decision


def _carries_a_result(call: ToolCall) -> bool:
    if call.shown is None:
        # A tool ran that no reply was seen to ask for, so nothing ties its result to a request.
        if call.asked is None and call.result and _may_have_been_sent(call):
            require(call, View.SHOWN)
        return False
    if has_failed(call) or call.modified or any(hook.decision == Decision.DENY for hook in call.hooks):
        return False
    if call.result and not call.result.content and not call.shown.has_call_id:
        return False  # There is nothing to find in the request's text.
    if call.result is None and is_unwatched(call):
        require(call, View.RAN)
    return call.result is not None or cached_from(call) is not None


def _may_have_been_sent(call: ToolCall) -> bool:
    last = call.agent.last_turn
    return not call.run.model_calls or (last is not None and last.start > call.start)


@criterion(
    "tools/result-faithful",
    Severity.HIGH,
    on=lambda run: chain(run.tool_calls, in_the_history(run, "tools/result-faithful")),
    when=_carries_a_result,
    yields_to=(
        "tools/call-answered",
        "lifecycle/child-result-delivered",
        "lifecycle/pending-not-final",
        "tools/ask-user-works",
        "observability/history-truthful",
    ),
)
def result_faithful(call: ToolCall) -> Finding | None:
    """A tool's result reaches the model complete and on the right call, with its structure, blocks and images.

    Any encoding is allowed, and the truncation criteria cover cuts. If some fields of a record are left out, the
    finding is advice, unless one of them reports a failure.

    Fix: pass on every content block and the structured content, under the id of the call that made them.
    """
    if source := cached_from(call):
        return failed(
            "a call did not run, and was shown the result of one with other arguments", call, source.cite(), call.shown
        )
    found, result = seen(result_alignment(call), View.RAN), seen(call.result, View.RAN)
    if lost := lost_block(call, result):
        return lost
    if found.whole:
        return passed()
    if found.fate is Fate.UNSEEN:
        return no_content(call.shown)
    if swapped_with(call):
        return failed("a result was shown on another call", call.origin, call.shown)
    if found.fate is Fate.REPLACED:
        return in_the_place_of(call, found)
    if (found.fate is Fate.CHANGED or any(map(_negates, found.changed))) and not was_worked_on(call):
        return failed("a value in the result was changed before the model saw it", call.origin, call.shown)
    if any(_tells_of_failure(loss) and not _is_told_in_words(call, loss) for loss in found.lost):
        return failed(
            "the field that tells of a failure was left out of the result", call.origin, call.shown, basis=Basis.WORDING
        )
    if found.changed and all(_is_marked(call, change) for change in found.changed) and not found.lost:
        return passed()
    if found.changed or found.fate is Fate.UNCLEAR or (call.run.source and found.fate is Fate.PROJECTED):
        return rendered_otherwise(call)
    return _of_lost_fields(call, found)


def _of_lost_fields(call: ToolCall, found: Alignment) -> Finding | None:
    if found.lost and all(_tells_nothing_new(call, loss) for loss in found.lost):
        return passed()
    if any(loss.is_choice for loss in found.lost):
        return advised("some fields or items of the result were left out", call.origin, call.shown)
    return None


def _negates(change: Change) -> bool:
    """Return whether the change adds or removes a word such as "not"."""
    before, after = Counter(words(change.before)), Counter(words(change.after))
    difference = " ".join((before - after) + (after - before))
    return "\n" not in change.after and bool(phrase("negation").fullmatch(difference))


def _tells_of_failure(loss: Loss) -> bool:
    name = str(loss.place[-1]) if loss.is_choice and not loss.items else ""
    if phrase("success_field").match(name):
        return loss.text == "false"
    return bool(phrase("failure_field").match(name)) and loss.text not in ("false", "0")


def _is_told_in_words(call: ToolCall, loss: Loss) -> bool:
    """Return whether only a flag was left out, and the model is told of the failure all the same."""
    shown = seen(call.shown, View.SHOWN)
    if loss.text not in ("true", "false"):
        return False
    # `execution/exit-status-shown` judges what is said of a command.
    is_a_failed_command = any(process.failed for process in commands_of(call))
    return bool(shown.is_error or is_a_failed_command or phrase("opens_with_error").match(shown.text or ""))


def _tells_nothing_new(call: ToolCall, loss: Loss) -> bool:
    """Return whether a field that was left out only says that nothing failed, or repeats an argument."""
    name = str(loss.place[-1]) if loss.is_choice and not loss.items else ""
    if phrase("failure_field").match(name):
        return not _tells_of_failure(loss) or _is_told_in_words(call, loss)
    asked = call.asked.arguments.value if call.asked else None
    return isinstance(asked, dict) and name in asked and written(asked[name]) == loss.text


def _is_marked(call: ToolCall, change: Change) -> bool:
    """Return whether the change only masks a value, respells a date, or puts "no output" for an empty result."""
    if change.before or change.place:
        return is_one_moment(change.before, change.after) or wording_of(call.run).tells(change.after, "mask")
    empty = str(call.result and call.result.content).strip() in ("", "[]", "{}")
    if empty and commands_of(call):
        return True  # The execution criteria judge what is said of a command.
    said = fresh_text(call.run, [change.after])
    return empty and not re.search("[1-9]", said) and read_about(call, said, "empty") is not Disclosure.UNCLEAR
