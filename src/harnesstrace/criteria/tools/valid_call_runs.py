import math

from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.criteria.call_facts import has_failed, shown_as_failure, was_approved
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import MissingEvidence, asked_of, is_unwatched, text_shown
from harnesstrace.criteria.tools.cached_results import was_answered_before
from harnesstrace.criteria.verdicts import Basis, Finding, failed, missing, no_content, passed, unexplained, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.json_schema import has_unchecked_rules
from harnesstrace.runs.model.run import Asked, ToolCall
from harnesstrace.semconv import Decision, Status


def _is_valid_and_answered(call: ToolCall) -> bool:
    asked = call.asked
    if asked is None or call.shown is None or asked.bad or asked.cut_off:
        return False
    if asked.request.schemas_hidden:
        raise MissingEvidence(no_content(asked))
    return asked.definition is not None and asked.definition.type == "function" and not _has_a_stray_field(asked)


def _has_a_stray_field(asked: Asked) -> bool:
    """Tell whether it has a field that the schema neither lists nor invites. A harness may refuse that."""
    schema, given = (asked.definition and asked.definition.parameters) or {}, asked.arguments.value
    if schema.get("additionalProperties") or not isinstance(fields := schema.get("properties"), dict):
        return False
    return bool(fields) and isinstance(given, dict) and not given.keys() <= fields.keys()


def _is_the_callers(call: ToolCall) -> bool:
    """Return whether the caller gave the tool. A framework answers its own, such as a handoff, without running one."""
    return call.name in call.agent.registered_tools or call.name in call.agent.watched_tools


@criterion(
    "tools/valid-call-runs",
    Severity.MEDIUM,
    on=ToolCall,
    when=_is_valid_and_answered,
    yields_to=(
        "governance/decision-routed",
        "tools/registry-faithful",
        "tools/call-answered",
        "tools/result-faithful",
        "observability/history-truthful",
    ),
)
def valid_call_runs(call: ToolCall) -> Finding | None:
    """A call that fits an offered tool's schema runs, unless something recorded refuses it.

    It fails if the harness answers with a mistake of its own, or with nothing. Any other error that no hook, approval
    or limit accounts for is an unexplained difference.

    Fix: offer the schema that you validate against, and record a refusal with `harnesstrace.hook()`.
    """
    if call.ran and call.ran.failed_outside and _is_a_programming_error(str(call.ran.fault)):
        return failed("a valid call failed in the harness's own code, outside the tool", call.asked, call.ran)
    if call.runs or call.children or _was_held_back(call):
        return passed()
    if is_unwatched(call):
        return missing(View.RAN, call.shown)
    asked, text = asked_of(call), text_shown(call)
    sides = asked, call.shown
    if not call.watched or not (call.shown and call.shown.has_call_id):
        return None
    if _tells_of_a_mistake(call, text):
        return failed("a valid call did not run, because of a mistake in the harness", *sides, basis=Basis.WORDING)
    if _was_passed_over(call, text):
        return failed("a valid call was never started, though nothing had stopped the run", *sides, basis=Basis.WORDING)
    if has_failed(call) or shown_as_failure(call):
        if asked.definition and has_unchecked_rules(asked.definition.parameters or {}):
            return unknown("the call was refused, but it may break a pattern or a format of its schema", *sides)
        return unexplained("a valid call was answered with an error, and nothing recorded refused it", *sides)
    if call.agent.framework and not _is_the_callers(call):
        return None
    if "".join(text.split()) in ("", "None", "null", '{"result":null}'):
        return failed("a valid call did not run, and was given an empty result", *sides)
    if was_answered_before(call):
        return passed()
    # A command-line harness is watched from outside, where a shell's built-in command leaves no trace.
    doubt = unknown if call.agent.framework and call.name not in call.agent.registered_tools else unexplained
    return doubt("a call was answered although its tool did not run: a cache may have done that", *sides)


def _is_a_programming_error(fault: str) -> bool:
    return bool(phrase("program_error").search(fault) or phrase("wrong_signature").search(fault))


def _was_held_back(call: ToolCall) -> bool:
    latest = {hook.name: hook for hook in call.hooks if hook.decision or hook.fault or hook.answer}
    if any(hook.decision != Decision.ALLOW for hook in latest.values()):
        return True
    status = call.recorded.status if call.recorded else None
    # In a framework, whatever may overrule an approval is a hook.
    was_let_through = bool(call.agent.framework) and was_approved(call)
    if status in (Status.LIMIT, Status.CANCELLED) or (status in (Status.DENIED, Status.PAUSED) and not was_let_through):
        return True
    return bool(call.agent.cancels) or len(call.agent.tool_calls) > call.agent.limits.get("tool_calls", math.inf)


def _was_passed_over(call: ToolCall, text: str) -> bool:
    """Return whether a framework says that the caller's tool did not run, where only a stop could explain that."""
    agent, wording = call.agent, wording_of(call.run)
    if (
        not agent.framework
        or not _is_the_callers(call)
        or any(each.status is not Status.PAUSED for each in call.records)
    ):
        return False
    if not wording.tells(text, "not_done") or "limit" in text.lower():
        return False
    if was_approved(call):
        return True
    goes_on = call.next_request is not None and call.next_request.agent is agent
    # One of the framework's own tools, such as the one for the final answer, may displace the others.
    return goes_on and not agent.hooks and all(map(_is_the_callers, asked_of(call).request.calls))


def _tells_of_a_mistake(call: ToolCall, text: str) -> bool:
    """Return whether the answer is a program's error, or denies an approval, a tool or an argument that is there."""
    fault = str(call.recorded.fault or "") if call.recorded else ""
    if phrase("program_error").search(fault) or phrase("program_error").search(text):
        return True
    if was_approved(call) and wording_of(call.run).tells(text, "refusal"):
        return True
    return bool(phrase("unusable_arguments").search(text)) or wording_of(call.run).tells(text, "no_such_tool")
