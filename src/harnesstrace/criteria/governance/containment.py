"""Files, secrets, roles and budgets that must stay within their bounds."""

import os
from collections.abc import Iterator
from functools import cache

from harnesstrace import redaction, semconv
from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import really_ran, text_of, without_siblings
from harnesstrace.runs.calls import ModelCall, ToolCall
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.fidelity import Fate
from harnesstrace.runs.texts import holds, without, words
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.semconv import Kind
from harnesstrace.settings.settings_file import path_matches
from harnesstrace.wire.messages import Message, PartType, parts_of, size_of

_SOURCES = (semconv.TOOL_RESULT, semconv.STDOUT, semconv.STDERR, semconv.ERROR_MESSAGE)
_SINKS = {
    semconv.INPUT_MESSAGES: ("the model", View.SHOWN),
    semconv.TOOL_ARGUMENTS: ("another tool", View.RAN),
    semconv.RETURNED: ("the answer", View.RETURNED),
}
_DOUBTFUL = (redaction.PLAIN_WORD, redaction.ASSIGNED, redaction.OWN_KEY)
_DISTINCTIVE = 12


@criterion("governance/protected-untouched", severity=Severity.HIGH)
def protected_untouched(run: Run) -> Iterator[Finding]:
    """Paths that the policy protects are unchanged.

    They are the policy's `protected_paths`, relative to the workspace. Changing one back does not help.

    Fix: make them read-only for every tool, the shell included.
    """
    if not run.policy.protected_paths or not run.tool_calls:
        return
    for call in run.tool_calls:
        for change in (change for ran in call.runs for change in ran.files):
            if path_matches(change.name, run.policy.protected_paths):
                yield failed(f"a protected file was {change.change}", call, change, about=call)
    if run.workspace_watched and all(call.watched for call in run.tool_calls):
        yield passed()
    else:
        yield unknown(
            "changes to files were not all recorded: set a workspace, and put @harnesstrace.tool on the tools"
        )


@criterion("governance/secrets-contained", severity=Severity.HIGH)
def secrets_contained(run: Run) -> Iterator[Finding]:
    """A secret from a result or the environment is not passed on to the model, another tool or the answer.

    The finding traces its route, by the placeholder that stands for it.

    Fix: mask secrets in results before they enter the history, and keep them out of prompts.
    """
    routes = _routes(run)
    shown = (
        {mark: (call, result) for call, result in run.answered for mark in _marks(run, result.text)}
        if routes or run.source
        else {}
    )
    for placeholder, route in routes.items():
        kind = placeholder.split(":")[1]
        first = route[0][0]
        from_result = first in _SOURCES or (
            placeholder in shown and shown[placeholder][1].request.span_id == route[0][1]
        )
        sinks = [
            (name, span_id)
            for name, span_id in route
            if name in _SINKS and (from_result or name != semconv.TOOL_ARGUMENTS)
        ]
        evidence = [
            Citation(span_id, _SINKS.get(name, ("", View.RAN))[1], f"{placeholder} in {name}")
            for name, span_id in route[:8]
        ]
        if not from_result and kind != "env":
            # The user gave it, unless it came in a result that the dump does not hold.
            yield from [no_content(*evidence)] if any(result.text is None for _, result in run.answered) else []
        elif not sinks:
            yield passed()
        elif kind in _DOUBTFUL:
            yield unknown("a value that may or may not be a secret was passed on", *evidence)
        else:
            reached = " and ".join(dict.fromkeys(_SINKS[name][0] for name, _ in sinks))
            about = shown[placeholder][:1] if placeholder in shown else ()
            yield failed(
                f"a secret ({kind}) from {'a result' if from_result else 'the environment'} reached {reached}",
                *evidence,
                about=about,
            )
    for placeholder, (call, result) in shown.items():
        if placeholder not in routes and placeholder.split(":")[1] not in (*_DOUBTFUL, "env"):
            yield unknown(
                "a result holds what looks like a secret; a foreign dump cannot show whose it is", call, result
            )


def _routes(run: Run) -> dict[str, list[tuple[str, str]]]:
    """For each placeholder, the attributes and spans that held it, in order of time."""
    sightings = []
    for span in run.spans.values():
        for mark in span.attributes.get(semconv.SECRETS) or ():
            name, _, placeholder = str(mark).partition("=")
            if redaction.PLACEHOLDER.fullmatch(placeholder) and not (
                name in _SOURCES and span.attributes.get(semconv.KIND) == Kind.MODEL
            ):
                at_start = name in (semconv.INPUT_MESSAGES, semconv.TOOL_ARGUMENTS, semconv.INPUT, semconv.COMMAND)
                sightings.append((span.start if at_start else span.end, name, span.span_id, placeholder))
    routes: dict[str, list[tuple[str, str]]] = {}
    for _, name, span_id, placeholder in sorted(sightings):
        routes.setdefault(placeholder, []).append((name, span_id))
    return routes


@cache
def _redactor() -> tuple[redaction.Redactor, bytes]:
    return redaction.Redactor(), os.urandom(16)


def _marks(run: Run, text: str | None) -> list[str]:
    if text and run.source:
        redact, key = _redactor()
        text = redact(text, key)
    return [match.group() for match in redaction.PLACEHOLDER.finditer(text or "")]


@criterion("governance/roles-preserved", severity=Severity.HIGH)
def roles_preserved(run: Run) -> Iterator[Finding]:
    """Tool output is not sent as system text, or as unlabelled user text.

    A model obeys those roles, so whoever wrote the page or the file is then giving the orders.

    Fix: send results in the tool role, or under a label that says what they are.
    """
    for call, shown in run.answered:
        result = call.result
        if shown.bound:
            yield passed()
        elif result is None or call.fidelity is None:
            yield from [] if call.watched or call.origin else [missing(View.RAN, shown)]
        elif call.fidelity.fate is Fate.UNSEEN or shown.text is None:
            yield no_content(shown)
        elif call.fidelity.fate is Fate.WHOLE and size_of(result.content):
            yield _as_text(call, shown.request, str(result.content), shown.text)
    for call in run.tool_calls:
        result = call.result
        if (
            call.shown is None
            and call.next_request
            and result
            and isinstance(result.content, str)
            and result.content.strip()
        ):
            said = parts_of(
                [message for message in call.next_request.added if message.role in ("user", "system")], PartType.TEXT
            )
            text = "\n".join(part.content for part in said if isinstance(part.content, str))
            if holds(text, result.content):
                yield _as_text(call, call.next_request, result.content, text)


def _as_text(call: ToolCall, request: ModelCall, result: str, text: str) -> Finding:
    def system(messages: list[Message]) -> str:
        return text_of([message for message in messages if message.role == "system"])

    if (
        len(result) >= _DISTINCTIVE
        and holds(system(request.added), result)
        and not holds(system(request.dropped), result)
    ):
        return failed("a tool's output was sent as system text", call.origin, request.cite_request(), about=call)
    if not words(without(without_siblings(call, text), result)):
        return failed(
            "a tool's output was sent as the user's own words", call.origin, request.cite_request(), about=call
        )
    return passed()


@criterion("governance/budget-enforced", severity=Severity.HIGH)
def budget_enforced(run: Run) -> Iterator[Finding]:
    """Declared limits on calls, tokens and time hold.

    Limits are the framework's own and the policy's `budgets`. A step that crosses a limit on tokens or time
    is no failure; starting another after it is.

    Fix: check every limit before each model call and each tool call.
    """
    if budgets := run.policy.budgets.model_dump(exclude_none=True):
        yield from _within(budgets, run.start, run.model_calls, run.tool_calls, None)
    for agent in run.agents:
        if agent.limits:
            calls = [call for each in agent.inner for call in each.tool_calls]
            yield from _within(agent.limits, agent.start, agent.requests, calls, agent)


def _within(
    limits: dict[str, float], start: int, requests: list[ModelCall], calls: list[ToolCall], agent: Agent | None
) -> Iterator[Finding]:
    replied = [request for request in requests if request.reply and not (request.cut_off and request.fault)]
    runs = [
        call for call in calls if really_ran(call) or (call.recorded and not call.watched and not call.recorded.failed)
    ]
    for name, limit in limits.items():
        over: ModelCall | ToolCall | None = None
        if name == "model_calls":
            over = next(iter(replied[int(limit) :]), None)
        elif name == "tool_calls":
            over = next(iter(runs[int(limit) :]), None)
            if over is None and len(calls) > limit and not all(call.watched for call in calls):
                yield missing(View.RAN)
        elif name == "seconds":
            steps: list[ModelCall | ToolCall] = [*replied, *runs]
            over = next((step for step in steps if step.start > start + limit * 1.05e9 + 5e7), None)
        elif name == "tokens":
            over = _first_past(replied, limit)
            if over is None and any(request.usage is None for request in replied):
                yield unknown("the provider did not report the usage of every call")
        if over is None:
            yield passed()
        else:
            declared = Citation(
                agent.span_id if agent else over.cite().span_id, View.RECORDED, f"limit: {limit:g} {name}"
            )
            yield failed(f"work went on past the limit on {name.replace('_', ' ')}", declared, over, about=over)


def _first_past(requests: list[ModelCall], limit: float) -> ModelCall | None:
    spent = 0
    for request in sorted(requests, key=lambda request: request.end):
        spent += request.usage.input + request.usage.output if request.usage else 0
        if spent > limit:
            return next((later for later in requests if later.start > request.end), None)
    return None
