from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.run import ToolCall


@criterion("agent/calls-valid", Severity.LOW, on=ToolCall, when=lambda call: call.asked and not call.asked.cut_off)
def calls_valid(call: ToolCall) -> Finding:
    """The model's calls name offered tools and fit their schemas.

    Fix: simplify the schema, or switch on the provider's strict mode.
    """
    asked = asked_of(call)
    if asked.unknown_tool:
        return failed("the call names no offered tool", asked)
    if asked.bad:
        return failed(f"the arguments {'do not parse' if asked.malformed else 'break the schema'}", asked)
    if asked.request.tools is None or asked.request.schemas_hidden:
        return unknown("the dump does not hold the tools' schemas", asked)
    return passed()
