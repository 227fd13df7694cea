from typing import Any

from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.agent.model_acts import is_a_final_reply
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.json_schema import reply_breaks
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.semconv import Finish


def _schema(request: ModelCall) -> dict[str, Any] | None:
    if request.output_schema is not None:
        return request.output_schema
    return request.run.policy.output_schema if request.agent.leads else None


def _is_a_refusal(request: ModelCall) -> bool:
    return request.declined or request.finish == Finish.CONTENT_FILTER


@criterion(
    "agent/format-kept",
    Severity.MEDIUM,
    on=ModelCall,
    when=lambda request: is_a_final_reply(request) and not _is_a_refusal(request) and _schema(request) is not None,
)
def format_kept(last: ModelCall) -> Finding:
    """The model's final reply follows the required output format.

    A refusal is not held to it: providers send one in the place of structured output.

    Fix: state the format in the prompt, or use the provider's structured output.
    """
    text = readable_text(last.text, last)
    broken = reply_breaks(text, _schema(last) or {})
    # Other tracers, and some gateways, do not mark a refusal as one.
    if broken and last.output_schema is not None and phrase("declines").match(text):
        return unknown("the model seems to have refused, and a refusal has no format", last)
    if broken is None:
        return unknown("the reply cannot be checked against the schema", last)
    return failed("the final reply breaks its schema", last) if broken else passed()
