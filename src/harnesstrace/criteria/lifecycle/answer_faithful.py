from harnesstrace.criteria.accounting import verdicts_on
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import stopped_short
from harnesstrace.criteria.requirements import readable_text, seen
from harnesstrace.criteria.verdicts import Finding, passed
from harnesstrace.provenance import ledger
from harnesstrace.provenance.answers import trace_answer
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent
from harnesstrace.semconv import Status, ValueType


def _owes_an_answer(agent: Agent) -> bool:
    returned, last = agent.returned, agent.last_turn
    if last is None or stopped_short(agent) or (last.calls and not any(map(has_failed, last.calls))):
        return False
    if returned is None or agent.run.source:
        is_the_speaker = agent.leads and last.agent is agent
        return is_the_speaker and agent.status in (Status.OK, None) and bool(last.text) and not last.calls
    if returned.type is ValueType.NONE and not agent.framework:
        return False  # A function of the application's may have sent the answer in another way.
    return agent.ended_quietly


def _was_worked_on(agent: Agent) -> bool:
    """Return whether the agent made several requests, or returned something other than its last reply."""
    returned, last = agent.returned, seen(agent.last_turn, View.ASKED)
    return len(agent.requests) > 1 or (returned is not None and returned.content != last.text)


@criterion(
    "lifecycle/answer-faithful",
    Severity.HIGH,
    on=lambda run: filter(_owes_an_answer, run.agents),
    when=_was_worked_on,
    invariant=True,
    needs=View.RETURNED,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/loop-advances", "lifecycle/child-failure-shown"),
)
def answer_faithful(agent: Agent) -> Finding | list[Finding]:
    """A successful run returns the model's whole answer to this turn's question, and nothing else in its place.

    Parsing the output, stripping thinking or code fences, and a guardrail's rewrite are allowed.

    Fix: return the whole text of the last reply, and report a failure with an error status.
    """
    last, returned = seen(agent.last_turn, View.ASKED), seen(agent.returned, View.RETURNED).content
    if returned == last.text and not (last.previous and last.previous.cut_off):
        return passed()
    answer = trace_answer(agent, last, readable_text(returned, agent))
    return verdicts_on(ledger.of_the_answer(answer)) or passed()
