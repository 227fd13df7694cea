from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.call_facts import really_ran, shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import MissingEvidence, asked_of
from harnesstrace.criteria.verdicts import Finding, failed, missing, no_content, passed
from harnesstrace.runs.model.arguments import parse_arguments
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.json_schema import Violation, violations
from harnesstrace.runs.model.run import Asked, ToolCall
from harnesstrace.runs.model.steps import Ran


def _breaks_its_schema(call: ToolCall) -> bool:
    if call.asked is not None and call.asked.request.schemas_hidden:
        raise MissingEvidence(no_content(call.asked))
    return call.asked is not None and bool(call.asked.violations)


@criterion(
    "tools/arguments-valid",
    Severity.MEDIUM,
    on=ToolCall,
    when=_breaks_its_schema,
    yields_to=("tools/incomplete-call-not-run", "tools/arguments-faithful"),
)
def arguments_valid(call: ToolCall) -> Finding | None:
    """A tool does not run on arguments that break its declared schema.

    A lossless conversion, such as "5" to 5, is allowed. The `pattern` keyword is not checked.

    Fix: validate against the schema that you offered, and return the errors to the model.
    """
    asked, runs = asked_of(call), really_ran(call)
    if call.next_request is None and not call.agent.finished and not (runs and runs[-1].finished):
        return None
    if not runs:
        return passed() if call.watched or shown_as_failure(call) else missing(View.RAN, asked)
    if _was_refused_inside(runs[-1]) or not (broken := _still_broken(asked, runs[-1])):
        return passed()
    return failed(
        f"a tool ran on arguments that break its schema ({broken[0].keyword})", asked, runs[-1].cite_arguments()
    )


def _was_refused_inside(ran: Ran) -> bool:
    """Return whether an MCP server, a validating wrapper or the Python call itself rejected the arguments."""
    said = str(ran.fault or "")
    return ran.failed and bool(ran.mcp or phrase("validation").search(said) or phrase("wrong_signature").search(said))


def _still_broken(asked: Asked, ran: Ran) -> list[Violation]:
    given, schema = parse_arguments(ran.arguments or "").value, asked.definition and asked.definition.parameters
    now = violations(given, schema) if schema and isinstance(given, dict) else None
    return [each for each in asked.violations or () if each.keyword != "additionalProperties" and each in (now or ())]
