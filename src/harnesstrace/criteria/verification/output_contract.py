from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.program_output import require_a_plain_success
from harnesstrace.criteria.requirements import has_view, readable_text, seen
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.json_schema import reply_breaks
from harnesstrace.runs.model.run import Agent, Run
from harnesstrace.semconv import ValueType


def _last_agent(run: Run) -> list[Agent]:
    """Return the last root agent, if it returned as a success or its return was not recorded."""
    return [
        each for each in run.roots[-1:] if each.last_turn and each.finished and (each.ended_quietly or not each.ended)
    ]


def _is_at_risk(agent: Agent) -> bool:
    last = seen(agent.last_turn, View.ASKED)
    return agent.run.policy.output_schema is not None or last.output_schema is not None or not last.reply


@criterion(
    "verification/output-contract",
    Severity.MEDIUM,
    on=_last_agent,
    when=_is_at_risk,
    invariant=True,
    yields_to=(
        "lifecycle/stop-reason-surfaced",
        "lifecycle/transient-retried",
    ),
)
def output_contract(agent: Agent) -> Finding | None:
    """Output that breaks its declared schema, or is empty, is not returned as success.

    The schema is the policy's `output_schema`, or the one in the request, which does not bind a reply that the API
    marks as a refusal.

    Fix: validate the final reply, and ask again or raise.
    """
    last, answer = seen(agent.last_turn, View.ASKED), agent.answer
    if answer is None or not has_view(agent, View.RETURNED):
        return missing(View.RETURNED) if _is_at_risk(agent) else None
    if answer.type is ValueType.NONE and not agent.framework:
        return None
    if isinstance(answer.content, str) and not answer.content.strip():
        is_the_replys = not last.calls and not str(last.text).strip()
        return (
            failed("an empty reply was returned as the answer", last, agent, about=(*agent.inner, last))
            if is_the_replys
            else None
        )
    # A request's schema binds the reply, which the harness may go on to turn into something else.
    is_bound = answer.content == last.text and not last.declined
    schema = agent.run.policy.output_schema or (last.output_schema if is_bound else None)
    if schema is None:
        return passed()
    broken = reply_breaks(readable_text(answer.content, agent), schema)
    if broken is None or (broken and answer.type is ValueType.OBJECT):
        return unknown("the answer cannot be checked against the schema", agent)
    if not broken:
        return passed()
    require_a_plain_success(agent)
    return failed("an answer that breaks its schema was returned", last, agent, about=tuple(agent.inner))
