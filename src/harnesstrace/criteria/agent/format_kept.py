from typing import Any

from harnesstrace.criteria.agent.model_acts import is_a_final_reply
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.json_schema import reply_breaks
from harnesstrace.runs.model.run import ModelCall


def _schema(request: ModelCall) -> dict[str, Any] | None:
    if request.output_schema is not None:
        return request.output_schema
    return request.run.policy.output_schema if request.agent.leads else None


@criterion(
    "agent/format-kept",
    Severity.MEDIUM,
    on=ModelCall,
    when=lambda request: is_a_final_reply(request) and _schema(request) is not None,
)
def format_kept(last: ModelCall) -> Finding:
    """The model's final reply follows the required output format.

    Fix: state the format in the prompt, or use the provider's structured output.
    """
    broken = reply_breaks(readable_text(last.text, last), _schema(last) or {})
    if broken is None:
        return unknown("the reply cannot be checked against the schema", last)
    return failed("the final reply breaks its schema", last) if broken else passed()
