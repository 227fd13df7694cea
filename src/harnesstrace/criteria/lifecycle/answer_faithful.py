from harnesstrace.criteria.accounting import verdicts_on
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import stopped_short
from harnesstrace.criteria.requirements import is_plain_chat, readable_text, seen
from harnesstrace.criteria.verdicts import Finding, Verdict, failed, missing, passed
from harnesstrace.provenance import ledger
from harnesstrace.provenance.answers import trace_answer
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.printing import is_only_a_part
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.semconv import Status, ValueType


def _owes_an_answer(agent: Agent) -> bool:
    returned, last = agent.returned, agent.last_turn
    if last is None or stopped_short(agent) or (last.calls and not any(map(has_failed, last.calls))):
        return False
    if returned is None and is_plain_chat(agent):
        return False
    if returned is None or agent.run.source:
        is_the_speaker = agent.leads and last.agent is agent
        return is_the_speaker and agent.status in (Status.OK, None) and bool(last.text) and not last.calls
    if returned.type is ValueType.NONE and not agent.framework:
        return False  # A function of the application's may have sent the answer in another way.
    return agent.ended_quietly


@criterion(
    "lifecycle/answer-faithful",
    Severity.HIGH,
    on=lambda run: filter(_owes_an_answer, run.agents),
    needs=View.RETURNED,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/loop-advances", "lifecycle/child-failure-shown"),
)
def answer_faithful(agent: Agent) -> Finding | list[Finding]:
    """A successful run returns the model's whole answer to this turn's question, and nothing else in its place.

    Parsing the output, stripping thinking or code fences, and a guardrail's rewrite are allowed.

    Fix: return the whole text of the last reply, and report a failure with an error status.
    """
    last, returned = seen(agent.last_turn, View.ASKED), seen(agent.returned, View.RETURNED).content
    if agent.ended_in_output:
        return passed() if returned == last.text else _of_a_printed_part(agent, last, missing(View.RETURNED))
    if returned == last.text and not (last.previous and last.previous.cut_off):
        is_cut = agent.output is not None and is_only_a_part(agent.output, returned)
        return _of_a_printed_part(agent, last, passed()) if is_cut else passed()
    answer = trace_answer(agent, last, readable_text(returned, agent))
    return verdicts_on(ledger.of_the_answer(answer)) or passed()


def _of_a_printed_part(agent: Agent, last: ModelCall, in_doubt: Finding) -> Finding:
    """Fail a program that printed its answer cut at random. One that picked a part, such as the code, may mean to."""
    output = seen(agent.output, View.RETURNED)
    verdicts = verdicts_on(ledger.of_the_answer(trace_answer(agent, last, str(output.stdout))))
    if any(each.verdict is Verdict.FAIL for each in verdicts):
        return failed("the program printed only a part of the answer", last, output, about=(*agent.inner, last))
    return in_doubt if verdicts else passed()
