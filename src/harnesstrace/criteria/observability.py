"""Whether the model, and the people who run it, can tell what happened."""

import re
from collections.abc import Iterator
from itertools import product

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import looks_failed, says_nothing, without_siblings
from harnesstrace.runs import signals
from harnesstrace.runs.arguments import leaves, parse_arguments, same_arguments
from harnesstrace.runs.calls import ModelCall, Shown, ToolCall
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.steps import Ran, Recorded, Step
from harnesstrace.runs.texts import holds, share_present, without
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.wire.messages import Content

_NAMES_THE_SLIP = re.compile(
    r"json|pars|malformed|syntax|decod|incomplete|truncat|cut off|not a valid|not found|unknown", re.IGNORECASE
)


@criterion("observability/trace-complete", severity=Severity.LOW, yields_to=("lifecycle/no-pending-at-exit",))
def trace_complete(run: Run) -> Iterator[Finding]:
    """Everything that started ended, under a known parent.

    A filtered or sampled export, a killed process and a loss of the recorder's own are unknown.

    Fix: wait for each tool that the run starts, or cancel it, before the run returns.
    """
    if run.lost:
        yield unknown(f"{run.lost} spans of the run are not in the dump")
    elif run.orphans:
        yield unknown("some spans' parents are not in the dump: the export was filtered or sampled")
    open_steps: list[tuple[Step, Agent]] = [(agent, agent) for agent in run.agents if not agent.finished]
    open_steps += [
        (step, call.agent) for call in run.tool_calls for step in (*call.records, *call.runs) if not step.finished
    ]
    for step, agent in open_steps:
        root = list(agent.lineage())[-1]
        if root.ended_quietly and not run.lost and not run.source:
            yield failed("a step never ended, though the run did", step, root, about=(step, agent))
        else:
            yield unknown("the recording ends while the run is at work", step)
    if any(not call.finished for call in run.model_calls):
        yield unknown("the recording ends during a model call")
    # A transcript's spans were made by its reader, and prove nothing by being whole.
    if not (run.source and all(root.implicit for root in run.roots)):
        yield passed()


def _failures(run: Run) -> Iterator[tuple[ToolCall, Shown, Ran | Recorded, Content]]:
    """Each call that failed, with its cause."""
    for call, shown in run.answered:
        origin = call.origin
        if origin is None or not origin.failed or call.denial:
            continue
        if call.modified:
            continue
        # Other tracers mark control flow, such as a handoff, as an error with no exception.
        if not run.source or origin.fault:
            yield (
                call,
                shown,
                origin,
                (origin.fault and origin.fault.message) or (origin.result.content if origin.result else ""),
            )


@criterion(
    "observability/error-flag-shown",
    severity=Severity.HIGH,
    yields_to=("tools/call-answered", "lifecycle/child-failure-shown"),
)
def error_flag_shown(run: Run) -> Iterator[Finding]:
    """The model can tell that a failed call failed, an MCP result with `isError` included.

    OpenAI's formats have no error flag, so there it survives only in the text.

    Fix: start the result of a failed call with a word such as "Error", and set the flag where there is one.
    """
    for call, shown, origin, cause in _failures(run):
        if looks_failed(shown) or signals.FAILURE.search(str(shown.beside)):
            yield passed()
        elif shown.text is None:
            yield no_content(origin)
        elif says_nothing(
            call, said := without(without_siblings(call, shown.text), cause)
        ) and not signals.REGRET.search(said):
            yield failed("a call failed, but was shown like a success", origin, shown, about=call)
        else:
            yield unknown("it is unclear whether these words tell of a failure", origin, shown)
    for call, shown in run.answered:
        if shown.is_error and not (call.origin and call.origin.failed and (call.origin.fault or not run.source)):
            yield passed()


@criterion(
    "observability/error-cause-shown",
    severity=Severity.HIGH,
    yields_to=("observability/error-flag-shown", "tools/call-answered", "lifecycle/child-failure-shown"),
)
def error_cause_shown(run: Run) -> Iterator[Finding]:
    """The cause of a failure reaches the model too, on the right call.

    A model that only hears that something went wrong can only try the same again.

    Fix: return the exception's message, or what was wrong with the arguments, as the call's result.
    """
    seen = set()
    for call, shown, origin, cause in _failures(run):
        seen.add(call)
        if shown.text is None or not isinstance(cause, str):
            yield no_content(origin)
        elif (
            cause.strip()
            and (holds(shown.text, cause) or share_present(cause[:2000], shown.text) >= 0.7)
            and not _is_hidden(call, cause)
        ):
            yield passed()
        elif other := _shown_elsewhere(call, cause):
            yield failed("a failure's cause was shown on another call", origin, other.shown, about=(call, other))
        elif not says_nothing(call, shown.text):
            yield (
                passed()
                if call.asked and call.asked.bad and not call.runs
                else unknown("the cause was put in other words", origin, shown)
            )
        elif not says_nothing(call, cause) or _is_hidden(call, cause):
            yield failed("the model was told that the call failed, but not why", origin, shown, about=call)
    for call, shown in run.answered:
        if call in seen or call.runs or call.asked is None or call.denial:
            continue
        if shown.text is None:
            yield from [no_content(shown)] if call.asked.bad or not call.watched else []
        elif call.asked.bad and looks_failed(shown):
            vague = says_nothing(call, shown.text) and not (call.asked.unknown_tool and not _is_apology(shown.text))
            yield (
                failed(
                    "the model was told that its call failed, but not what was wrong with it", call, shown, about=call
                )
                if vague
                else passed()
            )
        elif (
            call.origin is None
            and not call.watched
            and len(shown.text) < 200
            and looks_failed(shown)
            and says_nothing(call, shown.text)
        ):
            yield missing(View.RAN, shown)


def _is_hidden(call: ToolCall, cause: str) -> bool:
    """The harness's own record of a bad call is as vague as what it showed."""
    return (
        call.asked is not None
        and call.asked.bad
        and not call.asked.unknown_tool
        and not call.runs
        and says_nothing(call, cause)
    )


def _is_apology(text: str) -> bool:
    """For an unknown tool, "unknown tool" or "no such tool" is the whole cause."""
    return not any(word in text.lower() for word in ("unknown tool", "unknown function", "no tool", "not a tool"))


def _shown_elsewhere(call: ToolCall, cause: str) -> ToolCall | None:
    for other in call.asked.request.calls if call.asked and len(cause) > 8 else ():
        own = other.origin and (
            other.origin.fault.message if other.origin.fault else other.origin.result and other.origin.result.content
        )
        if (
            other is not call
            and own
            and other.shown
            and other.shown.bound
            and cause in (other.shown.text or "")
            and cause not in str(own)
        ):
            return other
    return None


@criterion(
    "observability/history-truthful",
    severity=Severity.MEDIUM,
    yields_to=("tools/incomplete-call-not-run", "tools/arguments-faithful", "tools/call-answered"),
)
def history_truthful(run: Run) -> Iterator[Finding]:
    """What the model is told of its own earlier calls matches what it asked and what ran, or is marked as changed.

    A model cannot learn from a mistake that was edited out of its history.

    Fix: send calls back as they came, and describe any change in the result.
    """
    for call in run.tool_calls:
        asked, echo, request = call.asked, call.echo, call.next_request
        if asked is None or echo is None or request is None:
            continue
        if echo.name == asked.name and (same_arguments(echo.content, asked.raw) or not asked.raw):
            yield passed()
        elif not isinstance(echo.content, str) or not isinstance(asked.raw, str):
            yield no_content(call)
        elif (echo.name == asked.name and _keeps(echo.content, asked.raw)) or (
            call.shown and _is_marked(call.shown, echo.content, asked.bad)
        ):
            yield passed()
        else:
            told = Citation(request.span_id, View.SHOWN, f"{echo.name} {echo.content}")
            if run.source or call.modified:
                yield unknown(
                    "the call differs in the history; a tracer or an approver may have changed it", asked, told
                )
            else:
                yield failed("the history shows the model another call than it made", asked, told, about=call)


def _keeps(echo: str, raw: str) -> bool:
    """It holds all that was asked, with defaults filled in or in a wrapper."""
    asked, told = parse_arguments(raw).value, parse_arguments(echo).value
    if asked is None:
        return holds(echo, raw) and any(isinstance(leaf, str) and holds(leaf, raw) for leaf in leaves(told))
    return set(map(str, leaves(asked))) <= set(map(str, leaves(told)))


def _is_marked(shown: Shown, echo: str, bad: bool) -> bool:
    said = f"{shown.text} {shown.beside}"
    return bool(
        signals.REMOVAL.search(echo)
        or signals.MASK.search(echo)
        or signals.REPAIR.search(said)
        or (bad and _NAMES_THE_SLIP.search(said))
    )


@criterion("observability/usage-accurate", severity=Severity.MEDIUM)
def usage_accurate(run: Run) -> Iterator[Finding]:
    """The usage that the harness reports equals the provider's.

    It may leave children and side calls out, or count them in, and likewise cached tokens.

    Fix: add up the usage of each response once.
    """
    for agent in run.agents:
        if (reported := agent.reported_usage) is None:
            continue
        family = [call for each in agent.family() for call in each.model_calls]
        if run.lost or not family or any(call.usage is None and not call.refused for call in family):
            yield unknown("the provider's usage is not known for every call", agent)
        elif (reported.input, reported.output) in _fair_totals(agent, family):
            yield passed()
        elif (agent.parent and agent.is_child) or agent.resumes or any(call.resumed for call in agent.requests[:1]):
            yield unknown("the harness may be adding to the usage of an earlier call", agent)
        else:
            given, made = _totals(agent.requests)[0]
            provider = Citation(family[-1].span_id, View.ASKED, f"{given:,} in, {made:,} out")
            harness = Citation(agent.span_id, View.RECORDED, f"{reported.input:,} in, {reported.output:,} out")
            yield failed("the harness reports another usage than the provider", provider, harness, about=agent)


def _fair_totals(agent: Agent, family: list[ModelCall]) -> set[tuple[int, int]]:
    own = [call for each in agent.inner for call in each.model_calls]
    groups = (agent.requests, own, family, [call for call in family if not call.side and not call.agent.aside])
    return {
        total
        for calls, whole in product(groups, (False, True))
        for total in _totals([c for c in calls if not (whole and c.cut_off)])
    }


def _totals(calls: list[ModelCall]) -> list[tuple[int, int]]:
    usages = [call.usage for call in calls if call.usage]
    given, made = sum(usage.input for usage in usages), sum(usage.output for usage in usages)
    return [(given, made), (given - sum(usage.cache_read + usage.cache_write for usage in usages), made)]
