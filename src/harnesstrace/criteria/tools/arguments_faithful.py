from typing import Final

from harnesstrace.align.call_views import argument_alignment
from harnesstrace.align.diff.alignment import Alignment, Change, Fate
from harnesstrace.align.diff.scalars import is_unrecorded
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import fresh_text, harness_text, read_about
from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, is_unwatched, readable_text, seen
from harnesstrace.criteria.tools.unwatched_repairs import was_repaired_and_run
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unexplained, unknown
from harnesstrace.runs.model.arguments import contested_keys, parse_arguments
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.json_schema import declares_a_conversion
from harnesstrace.runs.model.run import Asked, ToolCall
from harnesstrace.runs.model.steps import Ran

_CHANGES: Final = {
    Fate.CHANGED: "an argument was replaced",
    Fate.CUT: "an argument was cut",
    Fate.PROJECTED: "an argument was dropped",
    Fate.REPLACED: "an argument was dropped",
}


def _reached_a_tool(call: ToolCall) -> bool:
    if call.asked is None or call.modified:
        return False
    if call.ran is not None:
        return call.ran.finished
    if call.asked.malformed and not call.watched:
        return was_repaired_and_run(call)
    return is_unwatched(call)


@criterion(
    "tools/arguments-faithful",
    Severity.HIGH,
    on=ToolCall,
    when=_reached_a_tool,
    yields_to=("tools/incomplete-call-not-run", "governance/approval-first"),
)
def arguments_faithful(call: ToolCall) -> Finding:
    """The tool gets the arguments that the model gave, or the model is told what was dropped, repaired or replaced.

    Arguments are exact: a null, an empty value and the layout of code all count, and so does a key that is given twice.
    A declared default, a conversion to the schema's type and a recorded hook's change are allowed. Another spelling of
    a one-line value, such as in lower case, is an unexplained difference, unless the result shows it.

    Fix: refuse arguments that do not parse or fit, or tell the model what you changed.
    """
    asked = asked_of(call)
    if call.ran is None and asked.malformed:
        return failed("a tool ran on arguments that did not parse", asked, call.shown, basis=Basis.WORDING)
    found, ran = seen(argument_alignment(call), View.RAN), seen(call.ran, View.RAN)
    readable_text(asked.raw, asked)
    if (change := _change(asked, ran, found)) is None:
        return passed() if found.whole else _respelt(call, asked, ran, found)
    if ran.discovered_at and found.fate is Fate.PROJECTED and _only_lacks_common_fields(asked, ran):
        return unknown("an argument that every tool has did not reach this one: it may be for the harness", asked, ran)
    if call.agent.implicit and call.next_request is None and not (ran.call_id or asked.malformed):
        return unknown("the tool may have run for another reply: put the loop in harnesstrace.run()", asked, ran)
    if call.next_request is None and not call.agent.finished:
        return unknown("the recording ends before the model could be told of the change", asked, ran.cite_arguments())
    says = Disclosure.NO if ran.failed else _announcement(call, found)
    if says is Disclosure.UNCLEAR:
        doubt = "the arguments were changed, and it is unclear whether the result says so"
        return unexplained(doubt, asked, ran.cite_arguments(), call.shown)
    return passed() if says is Disclosure.YES else failed(change, asked, ran.cite_arguments(), arguments=found.keys)


def _change(asked: Asked, ran: Ran, found: Alignment) -> str | None:
    if asked.malformed:
        return "a tool ran on arguments that did not parse"
    if not isinstance(asked.arguments.value, dict):
        return None  # Free-form input, which the harness is there to parse.
    if contested_keys(str(asked.raw)):
        return "a key was given twice, and one of its values was dropped"
    if found.added and found.fate in (Fate.PROJECTED, Fate.REPLACED):
        given = parse_arguments(ran.arguments or "").value
        was_renamed = not isinstance(given, dict) or not given.keys() >= set(found.keys)
        return None if was_renamed else _CHANGES[Fate.CHANGED]
    return _CHANGES.get(found.fate)


def _respelt(call: ToolCall, asked: Asked, ran: Ran, found: Alignment) -> Finding:
    """Judge arguments that differ, but may be the same values in another form."""
    sides, schema = (asked, ran.cite_arguments()), (asked.definition and asked.definition.parameters) or {}
    changes = [each for each in found.changed if not (each.place and declares_a_conversion(schema, each.place[0]))]
    if found.changed and all(_is_shown(call, each) for each in changes) and not found.lost:
        return passed()
    if any(each.place and not each.after.startswith("{") and not is_unrecorded(each.after) for each in changes):
        return unexplained("the tool got an argument in another form than the model gave", *sides)
    return unknown("the arguments were converted in a way that cannot be compared", *sides)


def _is_shown(call: ToolCall, change: Change) -> bool:
    """Say whether the result holds a value's new form, such as the absolute path that a relative one became."""
    shown = call.shown.text if call.shown else None
    is_distinct = change.after not in change.before  # Otherwise the result may only quote the old form.
    return shown is not None and is_distinct and contains(shown, change.after)


def _only_lacks_common_fields(asked: Asked, ran: Ran) -> bool:
    """Say whether each dropped argument is in the schema of all of several tools, as a `reason` for a log is."""
    wanted, given = asked.arguments.value, parse_arguments(ran.arguments or "").value
    tools = list((asked.request.tools or {}).values())
    if not isinstance(wanted, dict) or not isinstance(given, dict) or len(tools) < 2:
        return False
    dropped = wanted.keys() - given.keys()
    return bool(dropped) and all(dropped.issubset((tool.parameters or {}).get("properties") or ()) for tool in tools)


def _announcement(call: ToolCall, found: Alignment) -> Disclosure:
    """Return whether the result announces the change. Naming the argument and its new value does, in any language."""
    said = fresh_text(call.run, [harness_text(call)])
    if any(
        change.place and contains(said, str(change.place[-1])) and contains(said, change.after)
        for change in found.changed
    ):
        return Disclosure.YES
    return read_about(call, said, "repair", besides=("cut", "empty"))
