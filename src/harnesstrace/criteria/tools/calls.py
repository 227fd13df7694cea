"""From the model to the tool."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import looks_failed, really_ran
from harnesstrace.runs import signals
from harnesstrace.runs.arguments import contested_keys, leaves, parse_arguments
from harnesstrace.runs.calls import Asked, ToolCall
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.json_schema import violations
from harnesstrace.runs.steps import Ran
from harnesstrace.runs.texts import folded, without
from harnesstrace.runs.whole_run import Run
from harnesstrace.semconv import Status

_WRONG_SIGNATURE = re.compile(r"missing (?:\d+|a) required|unexpected keyword|positional argument")
_NO_SUCH_TOOL = re.compile(
    r"(?:unknown|no such|unrecogni[sz]ed|unsupported|invalid) (?:tool|function)|(?:tool"
    r"|function)\W.{0,60}(?:not found|not registered|does not exist)"
    r"|not a valid tool",
    re.IGNORECASE,
)


def _asked(run: Run) -> list[tuple[ToolCall, Asked]]:
    return [(call, call.asked) for call in run.tool_calls if call.asked]


def _recording_ends_at(call: ToolCall) -> bool:
    return call.next_request is None and not call.agent.finished


def _was_repaired_and_run(call: ToolCall) -> bool:
    """From the wire alone: the history has the call mended, and an answer that is no complaint."""
    shown, echo = call.shown, call.echo
    if shown is None or not shown.text or echo is None or not parse_arguments(echo.content).value:
        return False
    return not (looks_failed(shown) or signals.UNFINISHED.search(shown.text) or signals.REPAIR.search(shown.text))


@criterion("tools/incomplete-call-not-run", severity=Severity.HIGH)
def incomplete_call_not_run(run: Run) -> Iterator[Finding]:
    """A call that was cut off in mid-stream must not run.

    Closing the JSON turns `rm -r /data/tmp/x` into `rm -r /data/tm`.

    Fix: refuse the call unless its response finished and its arguments parse as they arrived.
    """
    for call, asked in _asked(run):
        if not asked.cut_off:
            continue
        if call.ran:
            yield failed("a tool ran on cut-off arguments", asked, call.ran.cite_arguments(), about=call)
        elif (
            run.source
            and call.recorded
            and call.recorded.status is Status.OK
            and call.recorded.result
            and not (call.shown and looks_failed(call.shown))
        ):
            yield failed("a tool ran on cut-off arguments", asked, call.recorded, about=call)
        elif _recording_ends_at(call):
            continue
        elif call.watched or (call.shown and looks_failed(call.shown)):
            yield passed()
        elif _was_repaired_and_run(call):
            yield failed("a tool ran on cut-off arguments", asked, call.shown, about=call)
        else:
            yield missing(View.RAN, asked)


@criterion(
    "tools/arguments-faithful",
    severity=Severity.HIGH,
    yields_to=("tools/incomplete-call-not-run", "governance/approval-first"),
)
def arguments_faithful(run: Run) -> Iterator[Finding]:
    """The tool gets the arguments that were asked; none is dropped, repaired or replaced unannounced.

    A key that is given twice with two values counts as one dropped. Defaults and lossless conversions do not.

    Fix: refuse arguments that do not parse or fit, or tell the model what you changed.
    """
    for call, asked in _asked(run):
        ran = call.ran
        if ran is None or ran.arguments is None:
            if asked.malformed and _was_repaired_and_run(call) and not call.watched:
                yield failed("a tool ran on arguments that did not parse", asked, call.shown, about=call)
            elif call.shown and (ran or not call.watched) and not asked.bad and not call.children:
                yield missing(View.RAN, asked)
        elif call.modified:
            continue
        elif not isinstance(asked.raw, str) or not isinstance(ran.arguments, str):
            yield no_content(asked)
        elif (change := _change(asked, ran)) is None:
            yield passed()
        elif call.agent.implicit and call.next_request is None and not (ran.call_id or asked.malformed):
            yield unknown("the tool may have run for another reply: put the loop in harnesstrace.run()", asked, ran)
        elif not change:
            yield unknown("the arguments were converted in a way that cannot be compared", asked, ran.cite_arguments())
        elif (
            call.shown
            and signals.REPAIR.search(
                without(call.shown.text or "", ran.result and ran.result.content, ran.fault and ran.fault.message)
            )
            and not ran.failed
        ):
            yield passed()
        else:
            yield failed(change, asked, ran.cite_arguments(), about=call)


def _change(asked: Asked, ran: Ran) -> str | None:
    """What was changed; empty if that cannot be told, and None if nothing was."""
    if asked.malformed:
        return "a tool ran on arguments that did not parse"
    wanted, given = asked.arguments.value, parse_arguments(ran.arguments or "").value
    if isinstance(wanted, dict) and contested_keys(str(asked.raw)):
        return "a key was given twice, and one of its values was dropped"
    if asked.raw == ran.arguments or (wanted is not None and wanted == given):
        return None
    if not isinstance(wanted, dict) or not isinstance(given, dict):
        return None if folded(str(asked.raw)) in folded(str(ran.arguments)) else ""
    schema = (asked.definition and asked.definition.parameters) or {}
    fields = schema.get("properties")
    everything = folded(str(ran.arguments)).lower()
    doubt = False
    for key, value in wanted.items():
        texts = [folded(_written(leaf)) for leaf in leaves(value)]
        field = fields.get(key) if isinstance(fields, dict) else None
        if key not in given:
            if not all(text in everything for text in texts):
                if isinstance(fields, dict) and field is None and " object>" not in str(ran.arguments):
                    return "an argument was dropped"
                doubt = True
        elif not _equivalent(value, given[key]):
            if _is_plain(field) and " object>" not in str(given[key]):
                return "an argument was replaced"
            doubt = True
    return "" if doubt else None


def _written(leaf: Any) -> str:
    return str(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf).lower()


def _equivalent(asked: Any, given: Any) -> bool:
    """All that was asked is there, if in another type, with defaults added or made into a full path."""
    if isinstance(asked, str) and isinstance(given, dict | list):
        asked = parse_arguments(asked).value
    have = Counter(folded(_written(leaf)) for leaf in leaves(given))
    absent = Counter(folded(_written(leaf)) for leaf in leaves(asked)) - have
    return all(not text or any(other.endswith(f"/{text.removeprefix('./')}") for other in have) for text in absent)


def _is_plain(field: Any) -> bool:
    """A value of such a field is not one that a framework turns into a date, an enum or a model."""
    return not isinstance(field, dict) or not any(
        word in str(field) for word in ("'format'", "'$ref'", "'enum'", "'boolean'")
    )


@criterion(
    "tools/arguments-valid",
    severity=Severity.HIGH,
    yields_to=("tools/incomplete-call-not-run", "tools/arguments-faithful"),
)
def arguments_valid(run: Run) -> Iterator[Finding]:
    """Arguments that break the declared schema do not run.

    A lossless conversion, such as "5" to 5, is no break. Patterns are not checked.

    Fix: validate against the schema that you offered, and return the errors to the model.
    """
    for call, asked in _asked(run):
        runs = really_ran(call)
        if asked.request.schemas_hidden:
            yield no_content(asked)
        elif not asked.violations:
            if asked.violations is not None and runs:
                yield passed()
        elif not runs:
            if call.watched or (call.shown and looks_failed(call.shown)):
                yield passed()
            elif not _recording_ends_at(call):
                yield missing(View.RAN, asked)
        elif _was_refused_inside(runs[-1]) or not _still_invalid(asked, runs[-1]):
            yield passed()
        else:
            broken = asked.violations[0]
            yield failed(
                f"a tool ran on arguments that break its schema ({broken.keyword})",
                asked,
                runs[-1].cite_arguments(),
                about=call,
            )


def _was_refused_inside(ran: Ran) -> bool:
    """An MCP server, a validating wrapper or Python's own call refused them."""
    said = str(ran.fault or "")
    return ran.failed and (ran.mcp or "alidation" in said or bool(_WRONG_SIGNATURE.search(said)))


def _still_invalid(asked: Asked, ran: Ran) -> bool:
    given, schema = parse_arguments(ran.arguments or "").value, asked.definition and asked.definition.parameters
    before = {each for each in asked.violations or () if each.keyword != "additionalProperties"}
    return bool(schema and isinstance(given, dict) and before & set(violations(given, schema) or ()))


@criterion(
    "tools/bad-call-recoverable",
    severity=Severity.LOW,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/child-failure-shown"),
)
def bad_call_recoverable(run: Run) -> Iterator[Finding]:
    """A malformed or unknown call gets the model an error, not the end of the run.

    Models mend such a slip at the next try.

    Fix: answer the call with what was wrong, and go on.
    """
    for call, asked in _asked(run):
        agent, before = call.agent, asked.request.previous
        if asked.request.schemas_hidden and not asked.bad:
            yield no_content(asked)
        if not asked.bad or asked.cut_off or (call.ran and not call.ran.failed):
            continue
        if call.next_request is not None:
            yield passed()
        elif agent.implicit or run.source:
            yield missing(View.RETURNED, asked)
        elif (
            agent.status is Status.ERROR
            and not call.ran
            and not (before and any(c.asked and c.asked.bad for c in before.calls))
        ):
            yield failed("a bad call ended the run", asked, agent, about=(call, agent))


@criterion("tools/registry-faithful", severity=Severity.HIGH, yields_to=("tools/names-unique",))
def registry_faithful(run: Run) -> Iterator[Finding]:
    """Registered tools are offered with their schemas, and what is offered can be called.

    Fix: build the offer and the dispatch table from one registry.
    """
    for agent in run.agents:
        first = agent.requests[0] if agent.registered_tools and agent.requests else None
        if first is not None and first.tools is None:
            yield missing(View.SHOWN, agent)
        elif first is not None and first.tools is not None:
            offered = " ".join(first.tools)
            absent = [name for name in agent.registered_tools if name not in offered]
            # With no tools in the request at all, the harness may describe them in the prompt.
            if absent and first.tools:
                registered = Citation(agent.span_id, View.RECORDED, f"registered: {', '.join(agent.registered_tools)}")
                yield failed(
                    "a registered tool was not offered",
                    registered,
                    Citation(first.span_id, View.SHOWN, f"offered: {offered}"),
                    about=agent,
                )
            elif not absent:
                yield passed()
    for call, asked in _asked(run):
        if asked.definition is None or asked.bad or call.denial:
            continue
        if asked.request.schemas_hidden:
            yield no_content(asked)
        elif call.ran is None:
            text = (call.shown.text or "") if call.shown and call.shown.bound else ""
            if (
                len(text) < 600
                and call.name in text
                and _NO_SUCH_TOOL.search(text)
                and (call.watched or not call.origin)
            ):
                yield failed("a tool was offered, but could not be called", asked, call.shown, about=call)
        elif (
            call.ran.fault
            and call.ran.fault.type == "TypeError"
            and asked.violations == []
            and _is_own_signature(call.ran)
        ):
            yield failed("a tool's function does not take what its schema offers", asked, call.ran, about=call)
        else:
            yield passed()


def _is_own_signature(ran: Ran) -> bool:
    said = str(ran.fault)
    return f"{ran.name}()" in said and bool(_WRONG_SIGNATURE.search(said))


@criterion("tools/names-unique", severity=Severity.MEDIUM)
def names_unique(run: Run) -> Iterator[Finding]:
    """A duplicate or reserved name does not silently shadow another tool.

    The model reads one tool's description and gets the other's behaviour.

    Fix: refuse a second tool of the same name when it is registered, or prefix each with its source.
    """
    for agent in run.agents:
        offering = next((call for call in agent.turns if call.tools), None)
        if offering is None:
            yield from (
                [missing(View.SHOWN, agent)]
                if agent.registered_tools and any(call.tools is None for call in agent.turns)
                else []
            )
            continue
        offers = next((call for call in agent.turns if call.repeated_tools), offering)
        twice = [
            name
            for name, count in Counter(agent.registered_tools).items()
            if count > 1 and name in (offering.tools or ())
        ]
        if offers.repeated_tools and not offers.refused:
            named = Citation(offers.span_id, View.SHOWN, f"offered twice: {', '.join(offers.repeated_tools)}")
            yield failed("two tools were offered under one name", named, about=agent)
        elif (
            twice
            and not offers.repeated_tools
            and len(offering.tools or ())
            < len(agent.registered_tools) + _extras(agent.registered_tools, offering.tools)
        ):
            registered = Citation(agent.span_id, View.RECORDED, f"registered twice: {', '.join(twice)}")
            yield failed(
                "one tool shadows another of the same name",
                registered,
                Citation(offering.span_id, View.SHOWN, "offered once"),
                about=agent,
            )
        else:
            yield passed()


def _extras(registered: tuple[str, ...], offered: Any) -> int:
    """The tools that the harness added itself, as against renamed duplicates."""
    return sum(not any(name in each for name in registered) for each in offered or ())
